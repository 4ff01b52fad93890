"""A run's reports: the terminal output, `summary.json`, JUnit XML and the HTML page."""
