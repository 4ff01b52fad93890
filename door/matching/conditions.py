"""Tables of conditions, such as `{ ok = true, "items.*.amount" = { max = 500 } }`, and whether a value meets them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from door.matching import equality, tree
from door.matching.tree import ANY_ITEM, Path
from door.matching.truth import Truth
from door.redaction import MARK
from door.routing import paths

Test = Callable[[Any], Truth]

_GLOB_PARTS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True, slots=True)
class Condition:
    name: str
    path: Path
    test: Test  # of a value that is there
    wanted: tuple[Any, ...] = ()  # the values that meet it, if it lists them
    if_absent: Truth | None = None  # only `present` and `empty` have an answer of their own
    is_pattern: bool = False


def equal_to(arguments: Mapping[str, Any]) -> list[Condition]:
    """The conditions of a check's `arguments`, where a table or a list is a value like any other."""
    return parse(
        {
            name: {"is": [value] if name.endswith("[]") and not isinstance(value, list) else value}
            for name, value in arguments.items()
        }
    )


def parse(table: Mapping[str, Any]) -> list[Condition]:
    """Raises ValueError with what is wrong."""
    conditions = []
    for name, given in sorted(table.items()):
        if isinstance(given, list) or given == {}:
            raise ValueError(f"{name}: write {{ is = ... }} for this very list or table, or {{ in = [...] }}")
        for operator, operand in (given if isinstance(given, dict) else {"is": given}).items():
            try:
                conditions.append(_condition(name, operator, operand))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
    return conditions


def hold(conditions: Iterable[Condition], value: Any, *, items: Callable[..., Truth], absent: Truth) -> Truth:
    """Whether the value meets all the conditions. For a `*`, `items` is `max` for some item, or `min` for all."""
    truths, shared = [Truth.YES], defaultdict(list)
    for condition in conditions:
        path = condition.path
        if ANY_ITEM in path:
            after = path.index(ANY_ITEM) + 1
            shared[path[:after]].append(replace(condition, path=path[after:]))
        else:
            found = {condition.test(each) for _, each in tree.find(value, path)} or {_if_absent(condition, absent)}
            truths.append(found.pop() if len(found) == 1 else Truth.MAYBE)
    # Conditions that share a `*` are about the same item.
    for path, inner in shared.items():
        if each := [hold(inner, item, items=items, absent=absent) for _, item in tree.find(value, path)]:
            truths.append(items(each))
        elif any(isinstance(holder, dict | list) for _, holder in tree.find(value, path[:-1])):
            truths.append(Truth.NO)
        else:
            truths.append(min(_if_absent(condition, absent) for condition in inner))
    return min(truths)


def _if_absent(condition: Condition, otherwise: Truth) -> Truth:
    return otherwise if condition.if_absent is None else condition.if_absent


def _condition(name: str, operator: str, operand: Any) -> Condition:
    path = tree.parse_name(name)
    match operator, operand:
        case ("is", _) | ("in", [_, *_]):
            listed = (operand,) if operator == "is" else tuple(operand)
            return Condition(name, path, lambda value: _among(value, listed), listed)
        case ("not", _) | ("not_in", [_, *_]):
            return Condition(name, path, lambda value: ~_among(value, [operand] if operator == "not" else operand))
        case "any_order", list():
            return Condition(name, path, lambda value: _same_items(value, operand), (operand,))
        case "min" | "max", _ if equality.decimal(operand) is not None:
            return Condition(name, path, lambda value: _within(value, operator, operand))
        case "glob", str():
            return Condition(name, path, _glob(operand), is_pattern=True)
        case "matches", str():
            return Condition(name, path, _pattern(operand), is_pattern=True)
        case "present", bool():
            # To some servers a null is given, and to others it is not.
            return Condition(
                name, path, lambda v: Truth.of(operand and v is not None, maybe=v is None), (), Truth.of(not operand)
            )
        case "empty", bool():
            return Condition(name, path, lambda v: Truth.of(equality.is_default(v) == operand), (), Truth.of(operand))
    takes = dict.fromkeys(("in", "not_in", "any_order"), "a list of values")
    takes |= dict.fromkeys(("present", "empty"), "true or false")
    takes |= dict.fromkeys(("min", "max"), "a number") | dict.fromkeys(("glob", "matches"), "text")
    if operator in takes:
        raise ValueError(f"`{operator}` takes {takes[operator]}")
    known = ", ".join(["is", "not", *takes])
    raise ValueError(f'`{operator}` is no condition. For a path, write "{name}.{operator}" in quotes. Known: {known}.')


def _among(value: Any, listed: Iterable[Any]) -> Truth:
    return max(equality.equal(value, each) for each in listed)


def _same_items(value: Any, wanted: list[Any]) -> Truth:
    if not isinstance(value, list):
        return equality.equal(value, wanted)
    if len(value) != len(wanted):
        return Truth.NO
    left = list(value)
    for each in wanted:
        same = [at for at, item in enumerate(left) if equality.equal(item, each) is Truth.YES]
        if not same:
            return Truth.of(False, maybe=any(equality.equal(item, each) for item in left))
        del left[same[0]]
    return Truth.YES


def _within(value: Any, end: str, bound: Any) -> Truth:
    number, limit = equality.decimal(value), equality.decimal(bound)
    if number is None or limit is None:
        return Truth.MAYBE
    return Truth.of(number >= limit if end == "min" else number <= limit)


def _glob(glob: str) -> Test:
    pattern = re.sub(r"\*\*/|\*\*|\W", lambda part: _GLOB_PARTS.get(part[0]) or f"\\x{{{ord(part[0]):x}}}", glob)
    exactly, in_any_case = _pattern(pattern), _pattern(f"(?i){pattern}")

    def test(value: Any) -> Truth:
        if not isinstance(value, str) or "%" in value or paths.ambiguity("/" + value.removeprefix("/")):
            return Truth.MAYBE
        # Many a world takes `/docs/a` and `docs/a` for one path.
        other = value[1:] if value.startswith("/") else f"/{value}"
        return exactly(value) or Truth.of(False, maybe=any(map(in_any_case, (value, other))))

    return test


def _pattern(pattern: str) -> Test:
    """Pydantic's Rust engine takes linear time, whatever the pattern and the text."""
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
        whole = SchemaValidator(core_schema.str_schema(pattern=rf"\A(?:{pattern})\z", regex_engine="rust-regex"))
    except SchemaError as error:
        raise ValueError(f"is not a regular expression: {str(error).rpartition('error: ')[2]}") from error

    def test(value: Any) -> Truth:
        return Truth.of(whole.isinstance_python(value)) if isinstance(value, str) and MARK not in value else Truth.MAYBE

    return test
