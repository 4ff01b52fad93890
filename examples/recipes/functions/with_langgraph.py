"""LangGraph, through LangChain's `create_agent`: a conversation, with tools that are Python functions.

The model is scripted, so it needs no key. It reads and writes one JSON message a line.
"""

import asyncio
import json
import sys
import uuid

import langsmith
import script
import shop
from langchain.agents import create_agent
from langchain.agents.middleware import ToolErrorMiddleware
from langchain.chat_models import BaseChatModel
from langchain.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

import worlddoor

MODEL = None  # For a real model, put "provider:name" here.


class Scripted(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options) -> ChatResult:
        last = messages[-1]
        call = {"name": script.tool_for(last.text), "args": script.ARGUMENTS, "id": uuid.uuid4().hex}
        message = AIMessage(last.text) if isinstance(last, ToolMessage) else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=message)])


def explain(error: Exception, request) -> str | None:
    """Without this, an exception ends the whole graph, and the model never hears of it."""
    return str(error) if isinstance(error, worlddoor.ToolError) else None


async def main() -> None:
    graph = create_agent(
        MODEL or Scripted(),
        worlddoor.bind_tools(shop.TOOLS),
        system_prompt=script.INSTRUCTIONS,
        middleware=[ToolErrorMiddleware(explain)],
        checkpointer=InMemorySaver(),
    )
    with worlddoor.acting_as("support"):
        while line := await asyncio.to_thread(sys.stdin.readline):
            state = await graph.ainvoke({"messages": [json.loads(line)]}, {"configurable": {"thread_id": "only"}})
            print(json.dumps({"role": "assistant", "content": state["messages"][-1].text}), flush=True)


if __name__ == "__main__":
    langsmith.configure(enabled=False)  # whatever LANGSMITH_TRACING says
    asyncio.run(main())
