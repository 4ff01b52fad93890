"""Keeps a client that follows links behind the door: `links` in headers and requests, `rewriting` in bodies."""
