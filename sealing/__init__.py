"""What is fixed before a trial, in `config`, and what is written and signed after it, in `formats`."""
