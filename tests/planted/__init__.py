"""Measures `worlddoor explore` on small scripted agents: most with one planted bug, and some with none.

`agents.py` has the agents, and `shop.py` their world. `measuring.py` explores one, and then holds each finding's file
against the agent as it is, and against two mended versions of it.
"""
