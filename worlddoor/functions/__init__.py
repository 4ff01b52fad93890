"""Tools that are Python functions. `binding` wraps them, and `calling` takes one call through the door.

Agents import this, so it uses nothing but the standard library.
"""
