"""Holds worlddoor's results against what small real services did: `python -m tests.soundness`.

A seed makes `trials`: `calls`, whose `values` and `payloads` vary, and `checks`. In `runs`, the `worlddoor` command has
the `agent` make those calls on one of the `worlds`. `truth` answers each check from that world's ledger, and `tally`
compares the two answers. `policies` does the same for the contract's rules. Nothing here imports the product.
"""
