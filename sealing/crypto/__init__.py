"""Canonical JSON and its digests, and the keys that derive from the one secret."""
