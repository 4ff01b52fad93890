"""Runs trials.

A `suite` runs `cases` side by side at one `door`. Each is a `trial_run`, the one lifecycle from a new world to a signed
bundle. It has two seams: a `WorldLauncher` of `worlds` provides the world, and an `AgentDriver` of `agents` runs the
agent. Both may start `processes`, in the sandboxes of `isolation`. `recording` keeps what was seen, and grades it.

A driver that talks over several turns holds a `conversation` with one of the `users`.
"""
