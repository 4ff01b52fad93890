"""For a LiveKit worker under evaluation. It needs the extra `worlddoor[livekit]`.

The evaluator's side is `worlddoor run --livekit`, in `worlddoor.running.livekit_agent`.
"""

try:
    import livekit.agents  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("worlddoor.livekit needs the extra worlddoor[livekit]", name=error.name) from error

from worlddoor.livekit.session import start
from worlddoor.livekit.tools import bind_tools

__all__ = ["bind_tools", "start"]
