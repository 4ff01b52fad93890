"""Whether a request meets some conditions.

1. It surely does if each named value is there and meets its condition, and nothing contradicts it.
2. It surely does not if a named value is there and plainly different, and no value elsewhere could stand in for it.
3. It surely does not if a named value is absent, and the wanted value is nowhere in the request.
4. In any other case the answer is maybe, with the reason.
"""

import math
from collections.abc import Sequence
from typing import Any

from door.matching import conditions, equality, misplaced, spelling, tree
from door.matching.conditions import Condition
from door.matching.misplaced import Search
from door.matching.tree import ANY_ITEM, Node, Tree
from door.matching.truth import CHECK_STATE, NO, YES, Doubt, Match, Truth
from door.matching.unlisted import UnlistedSearch
from door.redaction import MARK


def match(request: Tree, wanted: Sequence[Condition]) -> Match:
    """With `*`, some item must meet the conditions."""
    if not wanted:
        return YES
    if not request.readable:
        return Match.maybe("the door could not read all of its arguments", CHECK_STATE, math.inf)
    found, searches = YES, [(Search if each.wanted else UnlistedSearch)(request, each) for each in wanted]
    for search in searches:
        if not (found := found & _match_one(search)):
            return NO
    matching_items = [1]

    def some(items: list[Truth]) -> Truth:
        matching_items.append(sum(map(bool, items)))
        return max(items)

    # Each condition may be met by a different item, with no one item meeting them all.
    together = conditions.hold(wanted, request.root, items=some, absent=Truth.NO)
    if found.truth is Truth.YES and together is not Truth.YES:
        in_doubt = together or any(search.stand_ins() for search in searches)
        return Match.maybe("its items may be read together", CHECK_STATE) if in_doubt else NO
    most = max(matching_items) + _repeats(searches)
    if most > 1:
        found &= Match(Truth.YES, Doubt(f"it has these arguments {most} times, as a batch would", CHECK_STATE), most)
    return found


def _repeats(searches: list[Search]) -> int:
    """How many list items repeat the call's arguments. Repeating only a currency, say, is not a second action."""
    counts = {
        search: sum(any(isinstance(step, int) for step in node.place) for node in search.similarly_named_matches)
        * any(map(search.condition.test, search.placed.values()))
        for search in searches
    }
    of_ids = (count for search, count in counts.items() if any(map(misplaced.is_id, search.condition.wanted)))
    return max([min(counts.values()), *of_ids])


def _match_one(search: Search) -> Match:
    request, condition, name = search.request, search.condition, search.condition.name
    if any(MARK in other or spelling.same_name(other, condition.path[0]) for other in request.conflicts):
        cure = f"give the route's variable another name in the contract, or {CHECK_STATE}"
        return Match.maybe(f"it gives {name} twice, with different values", cure, math.inf)
    truth = conditions.hold([condition], request.root, items=max, absent=Truth.NO)
    if truth is Truth.YES:
        other = next((node for node in search.similarly_named if _contradicts(node, condition)), None)
        return Match.maybe(f"it also has {tree.show(other.place)}, with another value", CHECK_STATE) if other else YES
    if truth is Truth.MAYBE:
        sent = next((value for value in search.placed.values() if condition.test(value)), None)
        items = sent if isinstance(sent, list) and not search.wants_container else [sent]
        most = max(sum(bool(condition.test(item)) for item in items), 1)
        return Match(truth, _doubt_about_value(condition, sent), most)
    absent = all(value in (None, "") for value in search.placed.values())
    if found := search.stand_ins() or (search.occurrences() if absent else []):
        # Text that only holds the value may act on it any number of times.
        exact = [node for node in found if not isinstance(node.value, str) or condition.test(node.value) is Truth.YES]
        return Match(Truth.MAYBE, _doubt_about_place(condition, found[0]), len(found) if exact == found else math.inf)
    if absent and any(map(equality.is_default, condition.wanted)):
        cure = f"leave it out of the check, or {CHECK_STATE}"
        return Match.maybe(f"it has no {name}, and the wanted value may be the default", cure)
    if absent and request.has_unread_file:
        return Match.maybe(f"it has no {name}, but a file that could hold it", CHECK_STATE, math.inf)
    return NO


def _contradicts(node: Node, condition: Condition) -> bool:
    """Go, .NET and some middleware read `orderId` as `order_id`."""
    if node.packed or len(node.place) != len(condition.path) or ANY_ITEM in condition.path:
        return False
    alike = all(map(spelling.same_name, map(str, node.place), condition.path))
    return alike and condition.test(node.value) is not Truth.YES


def _doubt_about_value(condition: Condition, sent: Any) -> Doubt:
    name = condition.name
    if MARK in equality.text(sent):
        return Doubt(f"its {name} was redacted", "check an argument that is no credential or protected text")
    if isinstance(sent, dict):
        inner = f'"{name}.{min(sent, default="key")}"'
        return Doubt(f"its {name} is another table", f"name each key that matters by its path, as {inner}")
    if isinstance(sent, list):
        return Doubt(f"its {name} is another list", f'list the items as the agent does, or ask for one as "{name}.*"')
    cause = f'its {name} is "{equality.text(sent)[:60]}", which the world may read'
    if not condition.wanted:
        return Doubt(f"{cause} in more than one way", f"have the agent send a plain value, or {CHECK_STATE}")
    return Doubt(f"{cause} as the wanted value", f"spell the value in the check as the agent does, or {CHECK_STATE}")


def _doubt_about_place(condition: Condition, node: Node) -> Doubt:
    where = tree.show(node.place)[:100] or "the body or path"
    if node.packed or condition.test(node.value) is not Truth.YES:
        return Doubt(f"the wanted {condition.name} may be inside {where}", CHECK_STATE)
    cure = f'name "{where}" in the check if that is what you mean, or else use a `state` check'
    return Doubt(f"the wanted {condition.name} is at {where}", cure)
