"""A LiveKit worker for evaluation: the agent's own tools and instructions, started by worlddoor."""

from livekit.agents import Agent, AgentServer, AgentSession, JobContext, cli
from model import ScriptedModel

import worlddoor.livekit


async def get_order(order_id: str) -> dict[str, object]:
    """Look up one order."""
    raise RuntimeError("this would read the real shop")


def issue_refund(order_id: str) -> dict[str, object]:
    """Pay an order's total back."""
    raise RuntimeError("this would move real money")


async def transfer_call(department: str) -> None:
    """Hand the caller to a person."""
    raise RuntimeError("this would ring a real phone")


TOOLS = worlddoor.livekit.bind_tools([get_order, issue_refund, transfer_call])

# By default a worker takes port 8081, as a sidecar does, and turns jobs down while its machine is busy.
server = AgentServer(host="127.0.0.1", port=0, load_fnc=lambda: 0.0)


@server.rtc_session(agent_name="returns")
async def entrypoint(ctx: JobContext) -> None:
    session = AgentSession(llm=ScriptedModel(), vad=None, turn_handling={"turn_detection": "manual"})
    agent = Agent(instructions="Help with returns. Ask before you refund.", tools=TOOLS)
    await worlddoor.livekit.start(ctx, session, agent)


if __name__ == "__main__":
    cli.run_app(server)
