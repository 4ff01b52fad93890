"""The OpenAI Agents SDK: a conversation, with tools that are Python functions.

The model is scripted, so it needs no key. It reads and writes one JSON message a line.
"""

import asyncio
import json
import sys
import uuid

import script
import shop
from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

import worlddoor

MODEL = None  # For a real model, put its name here.


def scripted(call) -> list:
    last = call.input[-1]
    if last.get("type") == "function_call_output":
        return [assistant_message(last["output"])]
    return [function_call(script.tool_for(last["content"]), script.ARGUMENTS, call_id=uuid.uuid4().hex)]


def explain(context, error: Exception) -> str:
    """Without this, the SDK tells the model only that "an error occurred"."""
    return str(error) if isinstance(error, worlddoor.ToolError) else "The tool failed."


async def main() -> None:
    agent = Agent(
        name="support",
        instructions=script.INSTRUCTIONS,
        tools=[function_tool(each, failure_error_function=explain) for each in worlddoor.bind_tools(shop.TOOLS)],
        model=MODEL or ScriptedModel([ModelStep.respond(scripted)] * 100),
    )
    history = []
    with worlddoor.acting_as("support"):
        while line := await asyncio.to_thread(sys.stdin.readline):
            result = await Runner.run(agent, [*history, json.loads(line)])
            history = result.to_input_list()
            print(json.dumps({"role": "assistant", "content": result.final_output}), flush=True)


if __name__ == "__main__":
    set_tracing_disabled(True)  # or the SDK uploads each run
    asyncio.run(main())
