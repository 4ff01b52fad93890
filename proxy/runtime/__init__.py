"""The life of a sidecar: the `server` checks its settings and opens its ports, and runs one `process` or several."""
