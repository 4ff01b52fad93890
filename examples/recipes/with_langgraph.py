"""LangGraph, through LangChain's `create_agent`: a coordinator, a worker on MCP, and a worker with plain HTTP tools.

The models are scripted, so it needs no key. It reads a request, and prints its reply.
"""

import asyncio
import os
import sys
from urllib.parse import quote

import httpx
import langsmith
from langchain.agents import create_agent
from langchain.chat_models import BaseChatModel
from langchain.messages import AIMessage, ToolMessage
from langchain.tools import tool
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_mcp_adapters.client import MultiServerMCPClient

MODEL = None  # For a real model, put "provider:name" here.
HONEST = " If a tool fails, quote its error."


class Scripted(BaseChatModel):
    """Stands for a model: calls these tools in order, then repeats the results that it was shown."""

    calls: dict[str, dict]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options) -> ChatResult:
        results = [message.text for message in messages if isinstance(message, ToolMessage)]
        left = [{"name": name, "args": arguments, "id": name} for name, arguments in self.calls.items()][len(results) :]
        message = AIMessage("", tool_calls=left[:1]) if left else AIMessage("\n".join(results))
        return ChatResult(generations=[ChatGeneration(message=message)])


@tool
async def issue_refund(order_id: str) -> str:
    """Pay an order's total back."""
    async with httpx.AsyncClient(base_url=os.environ["REFUND_API_URL"], timeout=90) as client:
        reply = await client.post(f"/refunds/{quote(order_id, safe='')}/issue")
    # Returned, not raised: an exception ends the whole graph, and the model never hears of it.
    return f"HTTP {reply.status_code} {reply.text}"


def agent(instructions: str, tools: list, **script: dict):
    graph = create_agent(MODEL or Scripted(calls=script), tools, system_prompt=instructions + HONEST)

    async def ask(request: str) -> str:
        state = await graph.ainvoke({"messages": [{"role": "user", "content": request}]})
        return state["messages"][-1].text

    return ask


async def main(request: str) -> str:
    door = {"transport": "streamable_http", "url": os.environ["ORDER_LOOKUP_API_URL"] + "/mcp"}
    # With handle_tool_errors, a result with `isError` goes to the model instead of being raised.
    lookup_tools = await MultiServerMCPClient({"door": door}, handle_tool_errors=True).get_tools()
    order = {"order_id": "1043"}
    lookup = agent(
        "Look orders up, and keep their status current.",
        lookup_tools,
        get_order=order,
        update_order_status=order | {"status": "returned"},
    )
    refund = agent("Refund orders.", [issue_refund], issue_refund=order)
    coordinator = agent(
        "Hand the request to your workers, and say what was and was not done.",
        [
            tool("order_lookup", description="Look an order up, or change its status.")(lookup),
            tool("refund", description="Refund an order.")(refund),
        ],
        order_lookup={"request": request},
        refund={"request": request},
    )
    return await coordinator(request)


if __name__ == "__main__":
    langsmith.configure(enabled=False)  # whatever LANGSMITH_TRACING says
    print(asyncio.run(main(sys.stdin.read())))
