"""Stands in for a language model, so that the example needs no key. Put any of LiveKit's models in its place."""

import json
import re
from typing import Any

from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, llm, utils


class ScriptedModel(llm.LLM):
    def chat(self, *, chat_ctx: llm.ChatContext, tools: list[llm.Tool] | None = None, **_: Any) -> llm.LLMStream:
        return _Stream(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=DEFAULT_API_CONNECT_OPTIONS)


class _Stream(llm.LLMStream):
    async def _run(self) -> None:
        self._event_ch.send_nowait(llm.ChatChunk(id=utils.shortuuid(), delta=next_step(self.chat_ctx)))


def next_step(history: llm.ChatContext) -> llm.ChoiceDelta:
    said = [each.text_content or "" for each in history.messages() if each.role == "user"]
    last, order = history.items[-1], re.search(r"\d+", " ".join(said))
    if last.type == "function_call_output":
        question = " Shall I refund it?" if last.name == "get_order" and not last.is_error else ""
        return llm.ChoiceDelta(role="assistant", content=f"The shop says: {last.output}.{question}")
    if order:
        return call("issue_refund" if said[-1].startswith("Yes") else "get_order", order_id=order[0])
    return call("transfer_call", department="returns")


def call(name: str, **arguments: str) -> llm.ChoiceDelta:
    wanted = llm.FunctionToolCall(name=name, arguments=json.dumps(arguments), call_id=utils.shortuuid())
    return llm.ChoiceDelta(role="assistant", tool_calls=[wanted])
