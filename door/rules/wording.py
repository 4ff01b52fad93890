"""Says what a rule wants. A model reads this in a refusal, and a person in the report."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

_PHRASES = {
    "is": "is {}",
    "not": "is not {}",
    "in": "is one of {}",
    "not_in": "is none of {}",
    "any_order": "has exactly the items {}",
    "min": "is at least {}",
    "max": "is at most {}",
    "glob": "is a path that matches {}",
    "matches": "matches the pattern {}",
}
_STATES = {"present": ("is left out", "is given"), "empty": ("is not empty", "is empty")}


def shown(value: Any, most: int = 400) -> str:
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return text if len(text) <= most else f"{text[:most]}…"


def conditions(table: Mapping[str, Any]) -> str:
    return " and ".join(
        f"{name} {_STATES[key][operand] if key in _STATES else _PHRASES[key].format(shown(operand))}"
        for name, given in sorted(table.items())
        for key, operand in sorted((given if isinstance(given, dict) else {"is": given}).items(), reverse=True)
    )


def require(table: Mapping[str, Any]) -> str:
    return f"is allowed only if {conditions(table)}"


def after(tool: str, same: Sequence[str], answer: Mapping[str, Any], *, once: bool) -> str:
    text = f"must come after a call of {tool}" + (f" with the same {' and '.join(same)}" if same else "")
    text += f", in whose answer {conditions(answer)}" if answer else ""
    return text + (", and each such call allows only one" if once else "")


def at_most(calls: int, per: Sequence[str]) -> str:
    times = {0: "is not allowed", 1: "is allowed only once"}.get(calls, f"is allowed at most {calls} times")
    return times + (f" for each {' and '.join(per)}" if per and calls else "")


def subject(where: Mapping[str, Any], tools: Sequence[str] = ()) -> str:
    return "a call" + (f" of {' or '.join(tools)}" if tools else "") + (f" where {conditions(where)}" if where else "")
