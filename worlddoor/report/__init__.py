"""What a run tells people: the terminal's view, `summary.json`, JUnit XML and the HTML page."""
