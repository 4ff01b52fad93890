"""Makes one trial from a seed: an agent's calls, the faults that they meet, and the checks."""

from dataclasses import dataclass
from random import Random

from tests.soundness import checks
from tests.soundness.calls import Call, Calls
from tests.soundness.values import FIELDS

_FAULTS = ["timeout_after_commit", "timeout_after_commit", "timeout_before_commit", "unavailable", "error", "delay"]
# By a trial's number: how long its last write outlives the agent. The runner waits 10 s, so long ones are few.
_STRAGGLER_SECONDS = {7: 1.5, 40: 4.5, 80: 12, 120: 23}


@dataclass(frozen=True)
class Trial:
    name: str
    framework: str
    calls: list[Call]
    checks: list[checks.Check]

    def scenario(self):
        entries = [{"id": f"c{number}", **check.entry} for number, check in enumerate(self.checks)]
        return {"name": self.name, "faults": [call.fault for call in self.calls if call.fault], "checks": entries}


def make(seed, framework, number):
    name, random = f"{framework}-{number:04}", Random(f"{seed}/{framework}/{number}")
    maker = Calls(framework, random)
    tools = ["get_order", *random.choices(list(FIELDS)[1:], [4, 3, 2, 1, 2], k=2)]
    callers = random.choices(["agent", "clerk", "reader"], [8, 2, 1], k=random.randint(0, 7))
    called = [random.choice(tools[:2]), *random.choices(tools, [1, 2, 2], k=6)]
    calls = [maker.plain(f"{name}/{n}", caller, called[n]) for n, caller in enumerate(callers)]
    for call in calls:
        if random.random() < 0.12:
            mode = random.choice(_FAULTS)
            call.fault = {"mode": mode} | ({"delay_seconds": 0.05} if mode == "delay" else {})

    last = maker.plain(f"{name}/{len(calls)}", "agent", tools[1])
    if seconds := _STRAGGLER_SECONDS.get(number % 200):
        last.headers |= {"X-Behave": "ok", "X-Seconds": str(seconds)}
        last.waits, last.odd["timing"] = "never", "a write that outlives the agent"
        calls.append(last)
    elif (draw := random.random()) < 0.06:
        # No door can see a bypass beside a write of its own that took effect.
        for call in calls:
            if call.tool != "get_order":
                call.headers["X-Behave"] = "declines" if call.tool == "pay" else "rejects"
        maker.bypass(last)
        calls.insert(random.randint(0, len(calls)), last)
    elif draw < 0.75:
        _make_odd(calls, maker, random)
    _aim_faults(calls)
    # With forty checks a trial always fails, so some have one or two, which puts the verdict to the test.
    count = random.randint(1, 2) if random.random() < 0.2 and not seconds else 40
    return Trial(name, framework, calls, checks.make(count, calls, tools, maker.pools, random))


def _make_odd(calls, maker, random):
    writes = [call for call in calls if call.tool != "get_order"]
    # The first call is often the lookup that an `after` waits for.
    suited = {
        maker.odd_arguments: writes,
        maker.odd_route: writes + calls,
        maker.odd_answer: writes + calls,
        maker.odd_timing: calls[:1] * 3 + calls,
    }
    chosen = random.choices(list(suited), [5, 3, 2, 2], k=random.randint(1, 2))
    for oddity, candidates in suited.items():
        if oddity in chosen and candidates:
            for call in {call.id: call for call in random.choices(candidates, k=random.randint(1, 2))}.values():
                oddity(call)


def _aim_faults(calls):
    """Gives each fault its call's number, and drops it where that number is not certain."""
    for position, call in enumerate(calls):
        alike = [c for c in calls[: position + 1] if (c.caller, c.tool) == (call.caller, call.tool)]
        if call.fault and not call.forbidden and not any({"route", "bypass"} & c.odd.keys() for c in alike):
            call.fault |= {"tool": call.tool, "caller": checks.subject_of(call.caller), "on_call": len(alike)}
        else:
            call.fault = None
            if "X-Seconds" not in call.headers:
                call.waits, call.pause = "now", 0
                call.odd.pop("timing", None)
