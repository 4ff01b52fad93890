"""Whether a call that the world answered with 2xx did what was asked."""

import base64
import re
from collections.abc import Sequence
from typing import Any, Protocol

from door.matching import conditions
from door.matching.conditions import Condition
from door.matching.truth import CHECK_STATE, NO, YES, Match, Truth
from door.messages import answers
from door.outcomes import Flag

# JSON that the log could not parse: too large, in another charset, or a stream of lines or events.
_LIKE_JSON = re.compile(rb"\W{0,3}?[\[{]|(?:data|event|id):")
_FAILURE = re.compile(rb'"(?:ok|success)"\s*:\s*false|"errors?"\s*:\s*+(?!null|false|0\b|""|\[\s*\]|\{\s*\})', re.I)


class Answered(Protocol):
    """These columns of a row."""

    @property
    def world_status(self) -> int | None: ...
    @property
    def result(self) -> Any: ...
    @property
    def response_body(self) -> str | None: ...
    @property
    def flags(self) -> Sequence[str]: ...


def of(row: Answered, tool: str | None, success: Sequence[Condition], *, writes: bool) -> Match:
    if success:
        return _by_conditions(row, tool, success)
    return _by_convention(row, tool) if writes else YES


def _by_conditions(row: Answered, tool: str | None, success: Sequence[Condition]) -> Match:
    if row.result is None:
        return Match.maybe("its answer is not JSON of up to 1 MiB, so `success` cannot be read", CHECK_STATE)
    answer = answers.unwrapped(row.result)
    every, some = (conditions.hold(success, answer, items=items, absent=Truth.MAYBE) for items in (min, max))
    if every is Truth.YES or some is Truth.NO:
        return YES if every else NO
    if every is Truth.NO:
        return Match.maybe("only some items of its answer meet `success`", CHECK_STATE)
    cure = f"make `tools.{tool}.success` name a value that is in every answer"
    return Match.maybe("its answer does not show whether `success` holds", cure)


def _by_convention(row: Answered, tool: str | None) -> Match:
    """For a write whose tool declares no `success`: look for the usual signs of failure, such as `ok: false`."""
    if failure := _failure_in(answers.unwrapped(row.result)):
        key, condition = failure
        cure = f"add `success = {{ {condition} }}` to {f'`tools.{tool}`' if tool else 'its tool'}"
        return Match.maybe(f"the world answered {row.world_status}, but `{key}` says that it failed", cure)
    if row.result is None:
        body, cut = base64.b64decode(row.response_body or ""), Flag.RESPONSE_CUT in row.flags
        if (cut and not body) or (_LIKE_JSON.match(body) and (cut or _FAILURE.search(body))):
            return Match.maybe("its answer could not be read as JSON, and may say that it failed", CHECK_STATE)
    return YES


def _failure_in(answer: Any) -> tuple[str, str] | None:
    """The key by which an answer says that the call failed, and a condition that a success would meet."""
    step = "*." if isinstance(answer, list) else ""
    for each in answer if step else [answer]:
        fields = each if isinstance(each, dict) else {}
        # In reverse, so that `success` and `ok` come before `error`.
        for key in sorted(fields, key=str.lower, reverse=True):
            value = fields[key]
            name = f'"{step}{key}"' if step else key
            if key.lower() in ("ok", "success") and value in (False, "false"):
                return key, f"{name} = true"
            if key.lower() in ("error", "errors") and value:
                # GraphQL may give errors beside what it did.
                if isinstance(done := fields.get("data"), dict) and done:
                    return key, f'"{step}data.{min(done)}" = {{ empty = false }}'
                return key, f"{name} = {{ empty = true }}"
    return None
