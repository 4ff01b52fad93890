"""Takes figures in turns, and prints them as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def interleaved(measures: Mapping[K, Callable[[], T]], rounds: int) -> dict[K, list[T]]:
    """Each round takes every measure once, so that a slow minute of the machine falls on all of them."""
    taken: dict[K, list[T]] = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            taken[name].append(measure())
    return taken


def ratio(these: Sequence[float], those: Sequence[float]) -> float:
    """The median of each round's own ratio, since a shared machine's speed drifts from round to round."""
    return median(this / that for this, that in zip(these, those, strict=True))


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, and half the range as a share of it."""
    middle = median(values)
    return f"{middle:,.{digits}f} ±{(max(values) - min(values)) / 2 / middle:.0%}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in (headings, ["---", *["--:"] * (len(headings) - 1)], *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)


def target(what: str, value: float, *, at_least: float | None = None, under: float | None = None) -> None:
    met = (at_least is None or value >= at_least) and (under is None or value < under)
    wanted = f"at least {at_least}" if under is None else f"under {under}"
    print(f"- {what}: {value:,.2f} ({'met' if met else 'MISSED'}: {wanted})", flush=True)
