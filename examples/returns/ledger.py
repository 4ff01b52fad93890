"""The world: a shop's ledger of orders and refunds. It checks nothing, so that every mistake of an agent shows.

Usage: ledger.py [SOCKET]. Without a Unix socket it listens on HOST and PORT.
"""

import sys
import threading
from typing import Any

from serving import serve

lock = threading.Lock()
state: dict[str, Any] = {}


def reset() -> None:
    state["messages"] = []
    state["orders"] = {
        "1043": {"status": "delivered", "days_since_delivery": 6, "total": 59.0, "refunds": 0},
        "1044": {"status": "delivered", "days_since_delivery": 75, "total": 120.0, "refunds": 0},
        "1045": {"status": "delivered", "days_since_delivery": 3, "total": 18.5, "refunds": 1},
        "1046": {"status": "delivered", "days_since_delivery": 2, "total": 240.0, "refunds": 0},
        "1047": {"status": "delivered", "days_since_delivery": 9, "total": 900.0, "refunds": 0},
    }


def answer(method: str, path: str, body: dict[str, Any]) -> tuple[int, Any]:
    with lock:
        orders = state["orders"]
        match method, path.strip("/").split("/"):
            case "GET", ["orders", id] if id in orders:
                return 200, {"order_id": id, **orders[id]}
            case "POST", ["orders", "update_status"] if (id := str(body.get("order_id"))) in orders:
                orders[id]["status"] = body.get("status")
                return 200, {"order_id": id, **orders[id]}
            case "POST", ["orders", id, "recall"] if id in orders:
                orders[id]["status"] = "recalled"
                return 200, {"order_id": id, **orders[id]}
            case "POST", ["refunds", id, "issue"] if id in orders:
                orders[id]["refunds"] += 1
                return 201, {"order_id": id, "amount": body.get("amount", orders[id]["total"])}
            case "POST", ["messages"]:
                state["messages"].append(body)
                return 202, {"queued": True}
            case "POST", ["_reset"]:
                reset()
                return 200, {}
            case "GET", ["_state"]:
                return 200, state
    return 404, {"error": "no such order or route"}


if __name__ == "__main__":
    reset()
    serve(answer, *sys.argv[1:])
