"""The sidecar: all the I/O around the rules of `door`.

A call comes in at the `listener`, or through `mcp`, and passes the `gate`. The gate has the `store` decide it and
commit its row, then `relay`s it to the world over the `transport`. Trials are driven through `control`, on a port of
its own. `server` puts these together in one or more processes.
"""
