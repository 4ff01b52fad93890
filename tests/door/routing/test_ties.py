from random import Random

from door.routing.routes import Route
from door.routing.ties import Ties

SEGMENTS = [
    "a",
    "b",
    "{X}",
    "a{X}",
    "ab{X}",
    "b{X}",
    "{X}a",
    "{X}ba",
    "{X}b",
    "a{X}b",
    "{X}-{XX}",
    "a{X+}",
    "{X+}",
    "{X+}a",
]


def test_it_finds_the_ties_that_comparing_every_pair_does():
    dice, ties, earlier, found = Random(1), Ties(), {}, 0
    while len(earlier) < 300:
        parts = [dice.choice(SEGMENTS).replace("X", "xyz"[place]) for place in range(dice.randint(1, 3))]
        if "".join(parts).count("+") > 1:
            continue
        route = Route.parse(f"{dice.choice(['GET', 'POST'])} /{'/'.join(parts)}")

        expected = sorted(name for name, other in earlier.items() if route.ties(other))
        assert sorted(name for name, _ in ties.of(route)) == expected, route

        ties.add(name := str(len(earlier)), route)
        earlier[name], found = route, found + len(expected)
    assert found > 100


def test_routes_that_differ_in_a_verb_are_not_compared(monkeypatch):
    monkeypatch.delattr(Route, "ties")
    ties = Ties()

    for number in range(200):
        route = Route.parse(f"POST /v1/{{id}}:verb{number}")
        assert list(ties.of(route)) == []
        ties.add(str(number), route)
