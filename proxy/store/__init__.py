"""PostgreSQL, the only store.

`recorder` is the hot path: it passes `entries` to the SQL functions in `functions.sql`, in shared commits. `worlds`,
`trials` and `actions` are the control side. `heartbeat` is how a trial learns that a call went unlogged. `database`
connects, and starts the `embedded` server where no other is named. The tables are in `schema.sql`.
"""
