"""What serves a call. `base` has the `Upstream` protocol, `http` and `fake` are its kinds, and `choosing` picks one."""
