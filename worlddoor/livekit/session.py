"""Starts an `AgentSession` as the agent of a trial, and answers the evaluator's turns."""

import asyncio
import json
import re
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from livekit import api, rtc
from livekit.agents import Agent, AgentSession, JobContext, llm, room_io, utils

from sealing.errors import InputError, WorlddoorError
from sealing.formats.attempts import ROOM_ID, Admission, Authority
from sealing.formats.rooms import Answer, Topic
from worlddoor import acting
from worlddoor.functions.binding import is_bound
from worlddoor.livekit import admission

_LONGEST_REASON = 2000  # a data packet holds about 15 KB


async def start(ctx: JobContext, session: AgentSession[Any], agent: Agent, *, wait_seconds: float = 30) -> None:
    """Call this in the job's entrypoint, in place of `session.start` and `ctx.connect`. The session is text only.

    It waits up to `wait_seconds` for the evaluator's attempt. If the job is no trial's, or could act or record unseen,
    it raises, and the agent never starts.
    """
    if not re.fullmatch(ROOM_ID, ctx.job.room.name):
        raise InputError("this job's room is not one of `worlddoor run --livekit`, so the agent does not start")
    try:
        evaluator, admitted = await _admit(ctx, session, agent, wait_seconds)
        acting.channels.set(acting.Channels(admitted.agent, admitted.workers))
        turns = _Turns(ctx, session, evaluator)
        await ctx.connect()
        await _send(ctx, Topic.EVIDENCE, json.dumps(admitted.evidence))
    except admission.TakenError:
        raise  # the job that won speaks for the trial
    except Exception as error:
        await _refuse(ctx, str(error) if isinstance(error, WorlddoorError) else _describe(error))
        raise
    await turns.begin(agent)


async def _admit(ctx: JobContext, session: AgentSession[Any], agent: Agent, wait: float) -> tuple[str, Admission]:
    """Check the agent, and consume the attempt. Also returns the evaluator's identity."""
    if ctx.room.isconnected() or _has_session(ctx):
        raise InputError("the job began before it was admitted. Leave out ctx.connect() and session.start().")
    if problems := list(_problems(session, agent)):
        raise InputError(*problems)
    authority, names = Authority(), [getattr(tool, "__name__", tool.id) for tool in _tools(session, agent).flatten()]
    claim = await admission.find_claim(ctx.api, ctx.job, authority, names, wait)
    return claim.attempt.consumer_id, await admission.consume(claim, authority)


def _has_session(ctx: JobContext) -> bool:
    """One that has started may be recording."""
    with suppress(RuntimeError):
        return ctx.primary_session is not None
    return False


class _Turns:
    """Gives the evaluator's messages to the session, and tells it when each turn has ended."""

    def __init__(self, ctx: JobContext, session: AgentSession[Any], evaluator: str) -> None:
        self._ctx, self._session, self._evaluator = ctx, session, evaluator
        self._messages: asyncio.Queue[rtc.TextStreamReader] = asyncio.Queue()
        self._reported: set[str] = set()
        ctx.room.register_text_stream_handler(Topic.MESSAGE, self._on_stream)

    async def begin(self, agent: Agent) -> None:
        """The agent starts at the first message, which comes only once the evaluator has verified the evidence."""
        await self._answer(Answer())
        first = await self._next_message()
        options = room_io.RoomOptions(
            participant_identity=self._evaluator,
            text_input=False,
            text_output=False,
            audio_input=False,
            audio_output=False,
        )
        async with self._reporting_failure():
            await self._session.start(
                agent, room=self._ctx.room, room_options=options, record=False, session_host=False, capture_run=True
            )
        talking = asyncio.create_task(self._talk(first))
        self._ctx.add_shutdown_callback(lambda: utils.aio.cancel_and_wait(talking))

    async def _talk(self, message: str) -> None:
        while True:
            async with self._reporting_failure():
                await self._session.run(user_input=message)
            if problems := list(_problems(self._session, self._session.current_agent)):
                return await _refuse(self._ctx, "; ".join(problems))
            await self._answer(Answer(content=self._newly_said()))
            message = await self._next_message()

    def _newly_said(self) -> str:
        """From the history, and not the run, so that a greeting or a remark between turns is not lost."""
        new = [each for each in self._session.history.messages() if each.id not in self._reported]
        self._reported.update(each.id for each in new)
        return "\n".join(each.text_content for each in new if each.role == "assistant" and each.text_content)

    @asynccontextmanager
    async def _reporting_failure(self) -> AsyncIterator[None]:
        try:
            yield
        except Exception as error:
            await self._answer(Answer(error=_describe(error)))
            raise

    async def _next_message(self) -> str:
        return await (await self._messages.get()).read_all()

    async def _answer(self, answer: Answer) -> None:
        text = answer.model_dump_json()
        await self._ctx.agent.send_text(text, topic=Topic.ANSWER, destination_identities=[self._evaluator])

    def _on_stream(self, reader: rtc.TextStreamReader, identity: str) -> None:
        if identity == self._evaluator:
            self._messages.put_nowait(reader)


def _problems(session: AgentSession[Any], agent: Agent) -> Iterator[str]:
    """Each way in which the agent could act, or keep what is said, where the door would not see it."""
    for tool in _tools(session, agent).flatten():
        if not is_bound(tool):
            yield f"the tool {tool.id} is not bound. Make it with worlddoor.livekit.bind_tools."
    for toolset in _tools(session, agent).toolsets:
        if type(toolset) is not llm.Toolset:
            yield f"the toolset {toolset.id} can gain tools that are not bound. Give the agent its tools in a list."
    if session.mcp_servers or agent.mcp_servers:
        yield "the agent has MCP servers, whose tools are not bound"
    for adapter in (session.input.audio, session.input.video, session.output.audio, session.output.video):
        if adapter:
            yield f"the session has the adapter {type(adapter).__name__}. It may record, and a trial is text only."


def _tools(session: AgentSession[Any], agent: Agent) -> llm.ToolContext:
    return llm.ToolContext([*session.tools, *agent.tools])


def _describe(error: Exception) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


async def _refuse(ctx: JobContext, reason: str) -> None:
    """If the server cannot take even this, the evaluator's own wait ends the trial."""
    with suppress(api.ServerError, aiohttp.ClientError, TimeoutError):
        await _send(ctx, Topic.REFUSAL, reason[:_LONGEST_REASON])


async def _send(ctx: JobContext, topic: Topic, text: str) -> None:
    packet = api.SendDataRequest(room=ctx.job.room.name, topic=topic, kind=api.DataPacket.RELIABLE, data=text.encode())
    await ctx.api.room.send_data(packet)
