"""The control port: the `api` for worlds and trials, and the `signer` of their evidence."""
