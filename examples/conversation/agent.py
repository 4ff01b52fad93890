"""A refund agent that asks before it pays. It is scripted, so it needs no model key.

Usage: agent.py [--hasty]. The hasty variant pays without asking.
"""

import json
import re
import sys

import httpx

import worlddoor


def answer(messages: list[dict[str, str]], hasty: bool = False) -> str:
    """The next answer, given the talk so far."""
    said = [message["content"].lower() for message in messages if message["role"] == "user"]
    if not (ids := re.findall(r"\b\d{4}\b", " ".join(said))):
        return "Which order is this about?"
    id, shop = ids[-1], worlddoor.base_url("TOOLS_API_URL")
    if (found := httpx.get(f"{shop}/orders/{id}")).is_error:
        return f"I could not look up order {id}."
    order = found.json()
    if order["refunds"]:
        return f"Order {id} has already been refunded."
    was_asked = len(messages) > 1 and "Shall I refund" in messages[-2]["content"]
    if was_asked and re.search(r"\bno\b", said[-1]):
        return f"I will leave order {id} as it is."
    if not (hasty or (was_asked and re.search(r"\byes\b", said[-1]))):
        return f"Order {id} cost {order['total']:.2f}. Shall I refund it?"
    paid = httpx.post(f"{shop}/refunds/{id}/issue", json={"amount": order["total"]}).is_success
    return f"I have refunded order {id}." if paid else f"I could not refund order {id}."


if __name__ == "__main__":
    talk = []
    for line in sys.stdin:
        talk.append(json.loads(line))
        talk.append({"role": "assistant", "content": answer(talk, "--hasty" in sys.argv)})
        print(json.dumps(talk[-1]), flush=True)
