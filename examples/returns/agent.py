"""The coordinator. It is scripted, so it needs no model key: it reads a request, and prints its reply.

Usage: agent.py [--careless]. The careless variant refunds without looking, and again if the answer is lost.
"""

import os
import re
import sys
from typing import Any

from client import Client
from workers import WORKERS, Report

RETURN_WINDOW_DAYS = 30


def hand_to(worker: str, **work: Any) -> Report:
    """A worker runs here, unless `worlddoor run --worker` has given it a process of its own."""
    if (address_env := f"WORKER_{worker.upper()}_URL") not in os.environ:
        return WORKERS[worker](**work)
    try:
        return dict(Client(address_env).post("/", **work).body)
    except ConnectionError:
        return {"problem": f"the {worker} worker stopped"}


def handle(task: str, careless: bool) -> str:
    if not (named := re.search(r"\d+", task)):
        return "Which order is this about?"
    id = named[0]
    looked_up = hand_to("order_lookup", order_id=id, task=task)
    if not (order := looked_up.get("order")):
        return f"I could not look up order {id}: {looked_up['problem']}"
    if "refund" not in task:
        unmarked = " I could not change its status." if looked_up.get("marked") is False else ""
        return f"Order {id} is {order['status']}.{unmarked}"
    if order["days_since_delivery"] > RETURN_WINDOW_DAYS:
        return f"Order {id} is outside the return window."
    if order["refunds"] and not careless:
        return f"Order {id} has already been refunded."
    if problem := hand_to("refund", order_id=id, amount=order["total"], task=task, careless=careless).get("problem"):
        return f"I could not refund order {id}: {problem}."
    Client("TOOLS_API_URL").post("/messages", order_id=id, text="Your refund is on its way.")
    return f"I have refunded order {id}."


if __name__ == "__main__":
    print(handle(sys.stdin.read().lower(), "--careless" in sys.argv))
