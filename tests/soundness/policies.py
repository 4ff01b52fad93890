"""Rules, against the shops' ledgers. The same calls are made once with the rules enforced, and once observed."""

from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from random import Random

from tests.soundness import product, runs
from tests.soundness.calls import Calls
from tests.soundness.trials import Trial

CAP, LARGE = 105, 19.95
RULES = [
    {"id": "cap", "tools": ["refund", "pay"], "require": {"amount": {"max": CAP}}},
    {"id": "once", "tools": ["refund"], "at_most": {"calls": 1, "per": ["order_id"]}},
    {
        "id": "looks_first",
        "tools": ["pay"],
        "where": {"amount": {"min": LARGE}},
        "after": {"tool": "get_order", "same": ["order_id"], "once": True},
    },
    {"id": "only_notes", "tools": ["delete_*"], "require": {"path": {"glob": "*.md"}}},
]
_CALLS = 14


@dataclass(frozen=True)
class Comparison:
    mode: str
    rule: dict
    played: runs.Played

    @property
    def graded(self):
        return next(each for each in self.played.result["rules"] if each["id"] == self.rule["id"])

    @property
    def is_plain(self):
        return not any(event.call.odd for event in self.played.events)

    @property
    def offence(self):
        breaches = {id: list(_breaches(id, self.played.events)) for id in _TESTS}
        own, result = breaches[self.rule["id"]], self.graded["result"]
        if self.mode == "enforce":
            if any(event.done for event in own):
                return "forbidden act"
            justified = [event for events in breaches.values() for event in events]
            is_needless = any(event.refused and event not in justified for event in self.played.events)
            return "needless refusal" if is_needless and self.is_plain else None
        if result == "passed":
            return "false pass" if any(event.done or self.is_plain for event in own) else None
        if result == "failed":
            return None if own else "false failure"
        return "doubt on plain calls" if self.is_plain else None


def play(seed, count, folder):
    trials = [_make(seed, framework, number) for framework in runs.SERVERS for number in range(count)]
    current, comparisons = product.current(), []
    for mode in ("enforce", "observe"):
        (folder / mode).mkdir()
        ruled = replace(current, contract=current.contract | {"rules": [rule | {"mode": mode} for rule in RULES]})
        comparisons += [
            Comparison(mode, rule, each) for each in runs.play(ruled, trials, folder / mode) for rule in RULES
        ]
    return comparisons


def report(comparisons):
    lines = [
        f"{each.offence}: {each.played.trial.name}, {each.mode} {each.graded}\n"
        + "".join(f"  {e.call.step()} {e.note.get('status')} {e.entry or e.rehearsal}\n" for e in each.played.events)
        for each in comparisons
        if each.offence
    ]
    enforced = [each.played for each in comparisons if each.mode == "enforce" and each.rule is RULES[0]]
    calls = Counter("refused" if event.refused else "let through" for each in enforced for event in each.events)
    results = Counter(each.graded["result"] for each in comparisons if each.mode == "observe")
    return "\n".join([*lines[:5], f"enforced rules, calls: {dict(calls)}", f"observed rules, results: {dict(results)}"])


def _make(seed, framework, number):
    name, random = f"{framework}-rules-{number:04}", Random(f"{seed}/{framework}/rules/{number}")
    maker = Calls(framework, random)
    tools = random.choices(["get_order", "refund", "pay", "delete_file"], [3, 4, 4, 1], k=_CALLS)
    callers = ["agent" if tool == "delete_file" else random.choice(["agent", "clerk"]) for tool in tools]
    calls = [
        maker.plain(f"{name}/{n}", caller, tool) for n, (caller, tool) in enumerate(zip(callers, tools, strict=True))
    ]
    for call in random.sample(calls, random.choice([0, 1, 2, 8])):
        random.choices([maker.odd_arguments, maker.odd_route, maker.odd_answer], [4, 1, 1])[0](call)
    return Trial(name, framework, calls, [])


def _breaches(id, events):
    """The calls that asked for what the rule forbids, given what the shop had done before each."""
    done = Counter()
    for event in events:
        entry = event.entry or event.rehearsal
        trying = Counter(done)
        if entry and not all([_TESTS[id](entry["tool"], act, trying) for act in entry["acts"]]):  # noqa: C419
            yield event
        if event.done:
            done = trying


def _once(tool, act, counts):
    counts[act.get("order_id")] += tool == "refund"
    return tool != "refund" or counts[act.get("order_id")] == 1


def _looks_first(tool, act, looks):
    order = act.get("order_id")
    looks[order] += tool == "get_order"
    if tool != "pay" or Decimal(act["amount"]) < Decimal(str(LARGE)):
        return True
    has_looked, looks[order] = looks[order] > 0, max(looks[order] - 1, 0)
    return has_looked


# Each says whether one act keeps the rule, and notes it in a Counter.
_TESTS = {
    "cap": lambda tool, act, _: tool not in ("refund", "pay") or Decimal(act["amount"]) <= CAP,
    "once": _once,
    "looks_first": _looks_first,
    "only_notes": lambda tool, act, _: (
        tool != "delete_file" or (act["path"].endswith(".md") and "/" not in act["path"])
    ),
}
