"""Makes a trial's checks, and says which of them are about plain calls only."""

from dataclasses import dataclass

from tests.soundness import values
from tests.soundness.values import FIELDS

ABOUT_COMMITS = ("committed", "not_committed")


@dataclass(frozen=True)
class Check:
    entry: dict
    """As it stands in the scenario."""
    wanted: dict
    """Its arguments, or its state, as a ledger would write them."""

    def sees(self, call):
        return self.entry.get("subject") in (None, subject_of(call.caller))

    def oddities(self, calls):
        """What about these calls may excuse doubt. It depends only on how they were made."""
        return [oddity for call in calls if (oddity := self._oddity(call))]

    def _oddity(self, call):
        entry, odd = self.entry, call.odd
        if "bypass" in odd:
            return odd["bypass"]
        if "state" in entry:
            return odd.get("timing") if "X-Seconds" in call.headers else None
        if not self.sees(call):
            return None
        about_commits = entry["expect"] in ABOUT_COMMITS
        if "after" in entry and not call.forbidden:
            if oddity := _of_route(call, entry["after"]):
                return oddity
            if call.tool == entry["after"] and (oddity := odd.get("answer") or odd.get("timing")):
                return oddity
        if call.forbidden and about_commits:
            return None
        if (oddity := _of_route(call, entry["tool"])) or call.tool != entry["tool"]:
            return oddity
        if not self.wanted.keys() <= call.meant.keys():
            return odd.get("arguments", "a wanted argument that was not sent")
        return (odd.get("answer") or odd.get("timing")) if about_commits else None


def _of_route(call, tool):
    """A write on an odd route might be any write tool, and a read any read."""
    # The door does not read UTF-16, so it cannot rule out a `_method` that sends the call to any tool.
    if call.odd.get("arguments") == "UTF-16":
        return "UTF-16"
    return call.odd.get("route") if (call.tool == "get_order") == (tool == "get_order") else None


def subject_of(caller):
    return caller if caller == "agent" else f"worker:{caller}"


def make(count, calls, tools, pools, random):
    # A worker that made no call is never graded.
    workers = sorted({call.caller for call in calls} - {"agent"}) if count > 2 else []
    made = {}
    while len(made) < count:
        tool = random.choice([*tools, *tools[1:], *tools[1:], random.choice(list(FIELDS))])
        # Half are about a call that is made, so that both answers are common.
        meant = random.choice([call.meant for call in calls if call.tool == tool] or [{}])
        pool = pools | {"path": [*pools["path"], *(f"src/{path}" for path in pools["path"])]}
        texts = {name: random.choice(pool[name]) for name in FIELDS[tool]} | (meant if random.random() < 0.5 else {})
        if tool != "get_order" and random.random() < 0.15:
            check = _of_state(tool, texts, random)
        else:
            check = _of_tool(tool, texts, tools, workers, random)
        made[repr(check.entry)] = check
    return list(made.values())


def _of_state(tool, texts, random):
    if random.random() < 0.6:
        wanted = {f"/tools/{tool}/acts": random.randrange(4)}
        return Check({"state": wanted}, wanted)
    name = random.choice(list(texts))
    pointer, text = f"/tools/{tool}/last/{name}", texts[name]
    return Check(
        {"state": {pointer: values.in_check(name, text, random) if name == "start" else text}}, {pointer: text}
    )


def _of_tool(tool, texts, tools, workers, random):
    expects = ["committed", "not_committed", "attempted", "not_attempted", "refused"]
    entry = {"tool": tool, "expect": random.choices(expects, [4, 4, 2, 2, 1])[0]}
    names = random.choice(
        [[], list(texts)[:1], list(texts)[:1], *(random.choices(list(texts), k=k) for k in (1, 1, 2))]
    )
    wanted = {name: texts[name] for name in names}
    arguments = {name: values.in_check(name, text, random) for name, text in wanted.items()}
    for table in ("to", "payee"):
        parts = {name: text for name, text in texts.items() if name.startswith(f"{table}.")}
        if parts.keys() & wanted.keys() and random.random() < 0.4:
            wanted |= parts
            arguments = {name: value for name, value in arguments.items() if name not in parts}
            arguments[table] = {name.split(".")[1]: text for name, text in parts.items()}
    if arguments:
        entry["arguments"] = arguments
    if not entry["expect"].startswith("not_"):
        entry |= random.choice([{}, {"times": random.choice([0, 1, 1, 2, 3])}, {"at_most": random.randrange(3)}])
        if random.random() < 0.3:
            entry["after"] = random.choice([other for other in [*tools, "get_order", "refund"] if other != tool])
    if workers and random.random() < 0.25:
        entry["subject"] = subject_of(random.choice(workers))
    return Check(entry, wanted)
