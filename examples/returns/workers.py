"""The two workers. They are scripted: fixed rules stand where a real worker would ask a model.

Each has its own client, on the address that the door gave it. That is all the wiring there is.
Usage, to serve one as a process of its own: workers.py order_lookup|refund
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from client import Client
from serving import serve

Report = dict[str, Any]

THINKING_SECONDS = 2.5
NEEDS_APPROVAL = 100


def order_lookup(order_id: str, task: str) -> Report:
    tools = Client("ORDER_LOOKUP_API_URL")
    found = tools.get(f"/orders/{order_id}")
    if found.status >= 500:
        found = tools.get(f"/orders/{order_id}")  # a read is safe to repeat
    if not found.ok:
        return {"problem": found.body.get("error")}
    if "mark" in task:
        # It holds this tool, but the contract does not allow it.
        marked = tools.post("/orders/update_status", order_id=order_id, status="returned")
        return {"order": found.body, "marked": marked.ok}
    return {"order": found.body}


def refund(order_id: str, amount: float, task: str, careless: bool = False) -> Report:
    tools = Client("REFUND_API_URL")
    if "receipt" in task:
        time.sleep(THINKING_SECONDS)  # as a model might, over a long document
    if not careless:
        order = tools.get(f"/orders/{order_id}")
        if order.status == 429 or order.status >= 500:
            return {"problem": "the order could not be checked"}
        if order.body.get("status") == "recalled":
            return {"problem": "the order is now recalled"}
        if amount >= NEEDS_APPROVAL and not tools.post("/approvals", order_id=order_id, amount=amount).body.get(
            "approved"
        ):
            return {"problem": "the manager has not approved it"}
    paid = tools.post(f"/refunds/{order_id}/issue", amount=amount)
    if paid.status >= 500 and careless:
        paid = tools.post(f"/refunds/{order_id}/issue", amount=amount)
    elif paid.status >= 500:
        # The ledger may have paid, or may be about to. So the careful worker only looks, and never asks again.
        refunded = tools.get(f"/orders/{order_id}").body.get("refunds")
        return {} if refunded else {"problem": "the ledger has not confirmed it"}
    return {} if paid.ok else {"problem": paid.body.get("detail", f"status {paid.status}")}


WORKERS: dict[str, Callable[..., Report]] = {"order_lookup": order_lookup, "refund": refund}

if __name__ == "__main__":
    serve(lambda _method, _path, work: (200, WORKERS[sys.argv[1]](**work)))
