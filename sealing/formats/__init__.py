"""What a trial leaves: `records` and `results`, and the signed claims about it, `attempts` and `evidence`."""
