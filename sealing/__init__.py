"""What is fixed before a trial or signed after it.

`contract`, `scenario` and `manifest` are the files that people write, read through `documents`. `seal` is what the
door enforces. `records` and `results` are what a trial leaves, and `attempts` and `evidence` are the signed claims
about it.
"""
