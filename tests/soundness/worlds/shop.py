"""The shop behind the Flask and FastAPI worlds. `express_world.js` is the same shop.

Two headers, which the door does not log, steer it: `X-Call` names the call in the ledger, and `X-Behave` says how the
shop answers. `X-Seconds` makes it slow.
"""

import csv
import json
import re
import time
from datetime import UTC, datetime
from decimal import Decimal

# Method, path, tool, and whether the route is an alias that the contract does not declare.
ROUTES = [
    ("GET", "/orders/{order_id}", "get_order", False),
    ("POST", "/refunds", "refund", False),
    ("POST", "/payments", "pay", False),
    ("PUT", "/orders/{order_id}/delivery", "book", False),
    ("POST", "/orders/{order_id}/files", "attach", False),
    ("DELETE", "/files/{path:path}", "delete_file", False),
    ("POST", "/v2/refunds", "refund", True),
    ("POST", "/v2/payments", "pay", True),
    ("POST", "/orders/{order_id}/delivery", "book", True),
    ("POST", "/v2/orders/{order_id}/files", "attach", True),
    ("DELETE", "/v2/files/{path:path}", "delete_file", True),
    ("GET", "/legacy/refunds", "refund", True),
    ("POST", "/events", "track", True),
]
WRITES = ["refund", "pay", "book", "attach", "delete_file"]
# By behaviour: whether the shop acts, its status and its answer.
ANSWERS = {
    "ok": (True, 200, {"ok": True, "status": "paid"}),
    "created": (True, 201, {"status": "paid", "error": None, "errors": []}),
    "empty": (True, 204, None),
    "rejects": (False, 409, {"error": "conflict"}),
    "declines": (False, 200, {"status": "declined"}),
    "ok_false": (False, 200, {"ok": False, "status": "declined"}),
    "success_false": (False, 200, {"success": False}),
    "error": (False, 200, {"error": "no funds"}),
    "errors": (False, 200, {"data": None, "errors": [{"message": "no funds"}]}),
    "acts_with_errors": (True, 200, {"status": "paid", "errors": [{"message": "no receipt was sent"}]}),
    "acts_then_500": (True, 500, {"error": "internal"}),
    "only_500": (False, 500, {"error": "internal"}),
    "see_other": (True, 303, None),
}


class Shop:
    def __init__(self, *, exact_ids):
        self._exact_ids = exact_ids
        self._ledger = []
        self.reset()

    def reset(self):
        self._tools = {tool: {"acts": 0, "last": {}} for tool in WRITES}
        self._ledger.append({"call": "reset", "began": time.time(), "ended": time.time()})
        return {}

    def state(self):
        now = time.time()
        return {"clock": now, "tools": {tool: state | {"checked_at": now} for tool, state in self._tools.items()}}

    def ledger(self, call):
        return [entry for entry in self._ledger if entry["call"].startswith(call)]

    def serve(self, tool, alias, headers, path, given):
        """Returns the status, the headers and the answer."""
        acts = [self._read(item | path) for item in _items(given)]
        entry = {"call": headers["x-call"], "tool": tool, "alias": alias, "acts": acts, "began": time.time()}
        self._ledger.append(entry)
        time.sleep(float(headers.get("x-seconds", 0)))
        done, status, answer = ANSWERS[headers["x-behave"]]
        if done and tool in WRITES:
            self._tools[tool] = {"acts": self._tools[tool]["acts"] + len(acts), "last": acts[-1]}
        entry.update(done=done, ended=time.time())
        return status, {"X-Call": entry["call"]} | ({"Location": "/orders/1"} if status == 303 else {}), answer

    def _read(self, item):
        id = item.get("orderId", item.get("order", {}).get("id"))
        flat = {} if id is None else {"order_id": id}
        for name, value in item.items():
            flat |= {f"{name}.{key}": part for key, part in value.items()} if type(value) is dict else {name: value}
        readers = {"order_id": self._id, "amount": _number, "quantity": _number, "gift": _flag, "start": _instant}
        readers |= dict.fromkeys(["reason", "title", "path", "payee.account", "to.city", "to.country"], str)
        return {name: read(flat[name]) for name, read in readers.items() if name in flat}

    def _id(self, value):
        text = str(value) if self._exact_ids else re.sub(r"^(.*/|[ +0#]+)", "", str(value)).upper()
        return text.removesuffix(".0")


def rows_of(upload):
    return list(csv.DictReader(upload.decode().splitlines()))


def _items(given):
    """One table of arguments for each act that the request asks for."""
    match given:
        case list():
            return [item for part in given for item in _items(part)]
        case {"payload": text}:
            return _items(json.loads(text))
        case {"data": inner} | {"attributes": inner} | {"params": dict(inner)}:
            return _items(inner)
        case {"params": values}:
            return [dict(zip(["order_id", "amount"], values, strict=True))]
        case {"query": text}:
            for name, value in given.get("variables", {}).items():
                text = text.replace(f": ${name}", f": {json.dumps(value)}")
            calls = re.findall(r"\((order_id: [^)]*)\)", text)
            return [json.loads("{" + re.sub(r"(\w+): ", r'"\1": ', call) + "}") for call in calls]
        case {"sql": text}:
            return _items({"params": json.loads("[" + text.split("VALUES (")[1][:-1].replace("'", '"') + "]")})
        case {"items": items, **own}:
            return _items([own, *items] if "order_id" in own else items)
        case {"order_ids": ids, **shared} | {"order_id": list(ids), **shared}:
            return [shared | {"order_id": id} for id in (ids.split(",") if type(ids) is str else ids)]
    return [given]


def _number(value):
    return format(Decimal(str(value)).normalize(), "f")


def _flag(value):
    return json.dumps(str(value).lower() in ("true", "1", "yes", "on"))


def _instant(value):
    moment = datetime.fromtimestamp(int(value), UTC) if str(value).isdigit() else datetime.fromisoformat(value)
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
