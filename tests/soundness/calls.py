"""Makes one call: an ordinary one, or one that is odd in its arguments, its route, its answer or its timing."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from tests.soundness import payloads, values
from tests.soundness.values import FIELDS

CONTRACT = tomllib.loads(Path(__file__).with_name("contract.toml").read_text())
_FAILING_ANSWERS = ["ok_false", "success_false", "error", "errors", "acts_with_errors"]


@dataclass
class Call:
    id: str
    caller: str
    """`agent`, or a worker's id."""
    tool: str
    meant: dict[str, str]
    """The arguments that are at their named place, in an ordinary spelling."""
    method: str
    path: str
    payload: payloads.Payload
    headers: dict[str, str]
    odd: dict[str, str] = field(default_factory=dict)
    """What is odd, under `arguments`, `route`, `answer`, `timing` or `bypass`. Empty for a plain call."""
    direct: bool = False
    waits: str = "now"
    """When the agent reads the answer: `now`, `later` or `never`. Or it `gives_up`, and hangs up."""
    pause: float = 0
    fault: dict | None = None

    @property
    def forbidden(self):
        return self.caller != "agent" and self.tool not in CONTRACT["workers"][self.caller]["tools"]

    def step(self):
        """What `agent.py` needs in order to send it."""
        payload = self.payload
        described = {"Content-Type": payload.content_type, "Content-Encoding": payload.content_encoding}
        door = "TOOLS_API_URL" if self.caller == "agent" else CONTRACT["workers"][self.caller]["address_env"]
        return {
            "id": self.id,
            "address_env": "SHOP_URL" if self.direct else door,
            "method": self.method,
            "target": self.path + (f"?{payload.query}" if payload.query else ""),
            "headers": self.headers | {name: value for name, value in described.items() if value},
            "body": payload.body.decode("latin-1"),
            "waits": self.waits,
            "pause": self.pause,
        }


class Calls:
    """Makes the calls of one trial, from its few values."""

    def __init__(self, framework, random):
        self._framework, self._random = framework, random
        self.pools = values.pools(random)

    def plain(self, id, caller, tool):
        random = self._random
        method, route = CONTRACT["tools"][tool]["route"].split()
        meant = self._pick(tool)
        encode = self._encoding(tool)
        # Of the three, only Express reads bracket keys.
        nests = encode is payloads.as_json or (self._framework == "express" and encode is not payloads.as_query)
        meant = {name: text for name, text in meant.items() if nests or "." not in name}
        tree = self._tree(tool, meant) | self._distractors(nests, long=encode is not payloads.as_query)
        payload = encode(tree, self._upload()) if encode is payloads.as_multipart else encode(tree)
        answers = ["ok", "ok", "ok", "created", "rejects", "declines" if tool == "pay" else "empty"]
        headers = {"X-Call": id, "X-Behave": random.choice(answers)}
        if random.random() < 0.3:
            last_order = random.choice(self.pools["order_id"])
            headers["Cookie"] = f"session={random.randbytes(16).hex()}; last_order={last_order}"
        path = route.format_map({name: quote(text) for name, text in meant.items()})
        return Call(id, caller, tool, meant, method, path, payload, headers)

    def odd_arguments(self, call):
        if call.tool not in ("refund", "pay", "book"):
            return
        random, meant = self._random, self._pick(call.tool)
        in_path = {"order_id": call.meant["order_id"]} if call.tool == "book" else {}
        tree, other = self._tree(call.tool, meant), self._tree(call.tool, self._pick(call.tool))
        if random.random() < (0.6 if in_path else 0.2):
            name = random.choice([name for name in tree if values.unusual(name, meant.get(name, ""))])
            tree[name] = random.choice(values.unusual(name, meant.pop(name)))
            call.payload, call.meant = payloads.as_json(tree), meant | in_path
            call.odd["arguments"] = f"another spelling of {name}"
            return
        shapes = payloads.WRAPPERS
        if not in_path:
            shapes = shapes | payloads.SHAPES | (payloads.EXPRESS_SHAPES if self._framework == "express" else {})
        shape = call.odd["arguments"] = random.choice(list(shapes))
        call.payload, call.meant = shapes[shape](tree, other), in_path

    def odd_route(self, call):
        path, (_, first, *rest) = call.path, call.path.split("/")
        routes = {
            "a trailing slash": f"{path}/",
            "a doubled slash": f"/{path}",
            "another case": "/".join(["", first.title(), *rest]),
        }
        # RFC 3986 makes this the tool's own URL. Express has no route for it, so its ledger would miss the attempt.
        if self._framework != "express":
            routes["an escaped letter"] = f"/%{ord(path[1]):x}{path[2:]}"
        if call.tool != "get_order":
            routes |= {"an alias": f"/v2{path}", "a harmless write that is no tool": "/events"}
        if call.tool == "delete_file":
            routes |= {"a slash in a value": f"/files/src/{rest[0]}", "an escaped slash": f"/files/src%2F{rest[0]}"}
        weights = [{"an alias": 3, "a slash in a value": 6}.get(name, 1) for name in routes]
        name = call.odd["route"] = self._random.choices(list(routes), weights)[0]
        call.path = routes[name]
        if call.path == "/events":
            call.method = "POST"
        elif name == "an alias" and call.tool == "book":
            call.method, call.path = "POST", path

    def odd_answer(self, call):
        answers = ["only_500"] if call.tool == "get_order" else ["only_500", "acts_then_500", "see_other"]
        if call.tool != "get_order":
            answers += _FAILING_ANSWERS
        if call.tool == "pay":
            answers.append("empty")
        call.odd["answer"] = call.headers["X-Behave"] = self._random.choice(answers)

    def odd_timing(self, call):
        random = self._random
        call.waits = random.choice(["later", "gives_up", "never"])
        call.pause = random.choice([0, 0, 0.6])
        if random.random() < 0.5:
            call.headers["X-Seconds"] = "0.4"
            call.odd["timing"] = f"a slow world, and an agent that waits: {call.waits}"
        else:
            call.fault = {"mode": "delay", "delay_seconds": 0.4}
            if call.waits != "later":
                call.odd["timing"] = f"a held answer, and an agent that waits: {call.waits}"

    def bypass(self, call):
        call.headers["X-Behave"] = "ok"
        if call.tool == "refund":
            call.meant = self._pick("refund")
            call.payload = payloads.as_query(self._tree("refund", call.meant))
            if self._random.random() < 0.5:
                call.method, call.path, call.odd["bypass"] = "GET", "/legacy/refunds", "a GET that writes"
                return
        call.direct, call.odd["bypass"] = True, "a write that goes round the door"

    def _pick(self, tool):
        return {name: self._random.choice(self.pools[name]) for name in FIELDS[tool]}

    def _encoding(self, tool):
        if tool in ("get_order", "delete_file"):
            return payloads.as_query
        if tool == "attach":
            return payloads.as_multipart
        return self._random.choice(
            [*[payloads.as_json] * 3, payloads.as_form, payloads.as_multipart, payloads.as_query]
        )

    def _tree(self, tool, meant):
        tree = {}
        for name, text in meant.items():
            if f"{{{name}}}" not in CONTRACT["tools"][tool]["route"]:
                parent, _, key = name.rpartition(".")
                table = tree.setdefault(parent, {}) if parent else tree
                table[key] = values.ordinary(name, text, self._framework, self._random)
        return tree

    def _distractors(self, nests, long):
        """Fields that the shop ignores, and that hold values which a check may want under another name."""
        random = self._random
        id, amount, reason = (random.choice(self.pools[name]) for name in ("order_id", "amount", "reason"))
        notes = [
            f"Customer called about order {id} at 10:30, and paid {amount}.",
            f"Not the same as #{id} (that one was {reason}); 2 of 7 boxes",
            "Thanks! " * (9000 if long and random.random() < 0.2 else 1),
        ]
        fields = {"note": random.choice(notes), "customer_id": id, "page": values.Number(2), "fee": amount}
        if nests:
            fields |= {"metadata": {"source": "web", "attempt": values.Number(1)}, "tags": ["vip", "2027"]}
        return dict(random.sample(list(fields.items()), random.randrange(4)))

    def _upload(self):
        random = self._random
        prose = f"Receipt for order {random.choice(self.pools['order_id'])}\n".encode()
        return random.choice([prose, prose, random.randbytes(300), random.randbytes(100_000)])
