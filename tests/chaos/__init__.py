"""Breaks the door on purpose, under load, and checks that nothing was lost: `python -m tests.chaos --rounds 200`.

A round is one trial on a `rig` of its own making. While `callers` keep it busy, one of the `upsets` happens. Then the
`invariants` hold what the callers got and what the world received against the action log, and `coverage` counts how
often each had something to hold. `jobs` plays rounds side by side.
"""
