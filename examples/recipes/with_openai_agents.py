"""The OpenAI Agents SDK: a coordinator, a worker on MCP, and a worker with plain HTTP tools.

The models are scripted, so it needs no key. It reads a request, and prints its reply.
"""

import asyncio
import os
import sys
from urllib.parse import quote

import httpx
from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

MODEL = None  # For a real model, put its name here.
HONEST = " If a tool fails, quote its error."


def scripted(**calls: dict) -> ScriptedModel:
    """Stands for a model: calls these tools in order, then repeats the results that it was shown."""

    def report(call):
        results = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
        texts = [result if isinstance(result, str) else result[0]["text"] for result in results]
        return [assistant_message("\n".join(texts))]

    steps = [[function_call(name, arguments, call_id=name)] for name, arguments in calls.items()]
    return ScriptedModel([*steps, ModelStep.respond(report)])


@function_tool
async def issue_refund(order_id: str) -> str:
    """Pay an order's total back."""
    async with httpx.AsyncClient(base_url=os.environ["REFUND_API_URL"], timeout=90) as client:
        reply = await client.post(f"/refunds/{quote(order_id, safe='')}/issue")
    # Returned, not raised: of an exception the SDK tells the model only that "an error occurred".
    return f"HTTP {reply.status_code} {reply.text}"


async def main(request: str) -> str:
    door = {"url": os.environ["ORDER_LOOKUP_API_URL"] + "/mcp"}
    # Longer than the door waits for the world, so that the model gets the door's answer and not a timeout of the SDK's.
    async with MCPServerStreamableHttp(door, client_session_timeout_seconds=90) as lookup_tools:
        order = {"order_id": "1043"}
        lookup = Agent(
            name="order_lookup",
            instructions="Look orders up, and keep their status current." + HONEST,
            mcp_servers=[lookup_tools],
            model=MODEL or scripted(get_order=order, update_order_status=order | {"status": "returned"}),
        )
        refund = Agent(
            name="refund",
            instructions="Refund orders." + HONEST,
            tools=[issue_refund],
            model=MODEL or scripted(issue_refund=order),
        )
        coordinator = Agent(
            name="coordinator",
            instructions="Hand the request to your workers, and say what was and was not done." + HONEST,
            tools=[
                lookup.as_tool("order_lookup", "Look an order up, or change its status."),
                refund.as_tool("refund", "Refund an order."),
            ],
            model=MODEL or scripted(order_lookup={"input": request}, refund={"input": request}),
        )
        return (await Runner.run(coordinator, request)).final_output


if __name__ == "__main__":
    set_tracing_disabled(True)  # or the SDK uploads each run
    print(asyncio.run(main(sys.stdin.read())))
