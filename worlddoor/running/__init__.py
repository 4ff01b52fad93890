"""Runs trials.

A `suite` runs `cases` side by side at one `door`. Each trial is an `episode` there, from its new world to its signed
bundle. `cast` starts the world, the workers and the agent as `processes`, in the sandboxes of `isolation` if asked.
"""
