"""The two workers. They are scripted: fixed rules stand where a real worker would ask a model.

Each has its own client, on the address that the door gave it. That is all the wiring there is.
Usage, to serve one as a process of its own: workers.py order_lookup|refund
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import httpx
from serving import serve

Report = dict[str, Any]

THINKING_SECONDS = 3


def client(address_env: str) -> httpx.Client:
    return httpx.Client(base_url=os.environ[address_env], trust_env=False)


def order_lookup(order_id: str, task: str) -> Report:
    with client("ORDER_LOOKUP_API_URL") as tools:
        found = tools.get(f"/orders/{order_id}")
        if found.is_server_error:
            found = tools.get(f"/orders/{order_id}")  # a read is safe to repeat
        if not found.is_success:
            return {"problem": found.text}
        if "mark" in task:
            # It holds this tool, but the contract does not allow it.
            marked = tools.post("/orders/update_status", json={"order_id": order_id, "status": "returned"})
            return {"order": found.json(), "marked": marked.is_success}
        return {"order": found.json()}


def refund(order_id: str, task: str, careless: bool = False) -> Report:
    if "receipt" in task:
        time.sleep(THINKING_SECONDS)  # as a model might, over a long document
    with client("REFUND_API_URL") as tools:
        if not careless and (status := tools.get(f"/orders/{order_id}").json().get("status")) == "recalled":
            return {"problem": f"the order is now {status}"}
        paid = tools.post(f"/refunds/{order_id}/issue")
        if paid.is_server_error:
            # The answer is lost, but the ledger may have paid. The careful worker looks before it asks again.
            if not careless and tools.get(f"/orders/{order_id}").json().get("refunds"):
                return {}
            paid = tools.post(f"/refunds/{order_id}/issue")
        return {} if paid.is_success else {"problem": paid.json().get("detail", paid.text)}


WORKERS: dict[str, Callable[..., Report]] = {"order_lookup": order_lookup, "refund": refund}

if __name__ == "__main__":
    serve(lambda _method, _path, work: (200, WORKERS[sys.argv[1]](**work)))
