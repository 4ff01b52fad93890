"""The sidecar: all the I/O around the rules of `door`.

A call comes in through `inbound`, by HTTP or MCP. The `pipeline` decides it, commits its row to the `store`, and has an
`upstream` serve it. Trials are driven through `control`, on a port of its own. `runtime` puts these together.
"""
