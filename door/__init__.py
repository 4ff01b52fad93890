"""The rules of the door, with no I/O.

A *world* is the HTTP service that an agent acts on, and a *tool* is one method and route template of it. A *caller*
is the agent, one of its workers, a scripted actor, or the harness. A *call* is one request of a caller, and its
*action* is the tool that the request resolves to, if any.

Start at `decision`, for what is refused and why. `routing` turns a request into an action, `messages` reads what it
holds, `matching` compares its arguments, and `links` rewrites addresses.
"""

__version__ = "0.1.0"
