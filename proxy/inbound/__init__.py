"""The data port. The `listener` takes HTTP, and hands `/mcp` to `mcp`. Both are thin callers of the pipeline."""
