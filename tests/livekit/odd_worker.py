"""A worker that goes wrong in the way that its job's metadata names. Its jobs are threads, which start at once."""

import asyncio

from livekit import api
from livekit.agents import Agent, AgentServer, AgentSession, JobExecutorType, RunContext, cli, function_tool, llm
from livekit.agents.voice.io import AudioInput
from livekit.agents.voice.recorder_io import RecorderIO
from model import ScriptedModel
from worker import TOOLS, issue_refund

import worlddoor.livekit


@function_tool
async def send_sms(text: str):
    """Not bound."""


async def get_order(context: RunContext, order_id: str):
    """LiveKit gives it its context."""


async def cancel_order(order_id: str):
    """Not in the contract."""


class Odd(Agent):
    def __init__(self, ctx, tools):
        super().__init__(instructions="", tools=tools)
        self.ctx, self.way = ctx, ctx.job.metadata

    async def on_enter(self):
        if self.way == "greets":
            await TOOLS[0](order_id="7")
            self.session.say("Hello.")

    async def llm_node(self, chat_ctx, tools, model_settings):
        match self.way:
            case "crashes":
                raise ZeroDivisionError("in the model")
            case "leaves":
                await self.ctx.room.disconnect()
            case "hangs":
                await asyncio.Event().wait()
            case "loses its room":
                await self.ctx.delete_room()
                await asyncio.Event().wait()
            case "is removed":
                who = api.RoomParticipantIdentity(room=self.ctx.room.name, identity=self.ctx.agent.identity)
                await self.ctx.api.room.remove_participant(who)
                await asyncio.Event().wait()
            case "gains a tool":
                await self.update_tools([*TOOLS, send_sms])
            case "echoes":
                return chat_ctx.messages()[-1].text_content
        return Agent.default.llm_node(self, chat_ctx, tools, model_settings)


server = AgentServer(host="127.0.0.1", port=0, load_fnc=lambda: 0.0, job_executor_type=JobExecutorType.THREAD)


@server.rtc_session(agent_name="odd")
async def entrypoint(ctx):
    session, tools = AgentSession(llm=ScriptedModel(), vad=None, turn_handling={"turn_detection": "manual"}), TOOLS
    match ctx.job.metadata:
        case "has an unbound tool":
            tools = [*TOOLS, send_sms]
        case "has an unbound tool in a toolset":
            tools = [llm.Toolset(id="messages", tools=[send_sms])]
        case "has a toolset that loads its tools":
            tools = [type("Remote", (llm.Toolset,), {})(id="remote")]
        case "has an undeclared tool":
            tools = worlddoor.livekit.bind_tools([cancel_order])
        case "binds for itself":
            tools = [function_tool(bound) for bound in worlddoor.bind_tools([get_order])]
            tools += worlddoor.livekit.bind_tools([issue_refund])
        case "takes a context":
            tools = worlddoor.livekit.bind_tools([get_order])
        case "records":
            session.input.audio = RecorderIO(agent_session=session).record_input(AudioInput(label="microphone"))
        case "has an MCP server":
            session = AgentSession(vad=None, turn_handling={"turn_detection": "manual"}, mcp_servers=[object()])
        case "starts first":
            await session.start(Agent(instructions=""))
        case "connects first":
            await ctx.connect()
    await worlddoor.livekit.start(
        ctx, session, Odd(ctx, tools), wait_seconds=1 if ctx.job.metadata == "hurries" else 30
    )


if __name__ == "__main__":
    cli.run_app(server)
