"""Spends a budget of trials on tasks, the lowest rank first.

A task is a generator: it yields the trials that it wants, and is sent their runs. A trial that was never played, for
want of budget or after an interruption, comes back as None. Runs are handed over in the order in which their trials
began, so what is found does not depend on which of them ends first.
"""

import heapq
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

Rank = tuple[int, ...]
URGENT: Rank = ()
"""The only rank that may spend the reserve while other trials are under way."""


@dataclass(order=True)
class _Task(Generic[T, R]):
    rank: Rank
    order: int
    steps: Generator[list[T], list[R | None], None] = field(compare=False)
    started: bool = field(default=False, compare=False)
    wanted: deque[T] = field(default_factory=deque, compare=False)
    runs: list[R | None] = field(default_factory=list, compare=False)
    expected: int = field(default=0, compare=False)


class Schedule(Generic[T, R]):
    def __init__(self, budget: int, reserve: int) -> None:
        """`reserve` trials are kept back while one that is under way could still give rise to an urgent task."""
        self.begun, self._budget, self._reserve = 0, budget, reserve
        self._ready: list[_Task[T, R]] = []
        self._order = count()
        self._under_way: dict[int, _Task[T, R]] = {}
        self._ended: dict[int, R | None] = {}

    @property
    def waiting(self) -> int:
        """About how many trials are wanted and have not begun."""
        return sum(len(task.wanted) or 1 for task in self._ready)

    def add(self, steps: Generator[list[T], list[R | None], None], rank: Rank) -> None:
        """The task does not start before its turn, so it can then decide that it is no longer needed."""
        heapq.heappush(self._ready, _Task(rank, next(self._order), steps))

    def next(self) -> tuple[int, T] | None:
        """A trial to begin now, and its number."""
        while self._ready and self._can_afford(self._ready[0].rank):
            task = heapq.heappop(self._ready)
            if not task.wanted:
                self._advance(task)
                continue
            trial = task.wanted.popleft()
            if task.wanted:
                heapq.heappush(self._ready, task)
            self.begun += 1
            self._under_way[self.begun] = task
            return self.begun, trial
        return None

    def record(self, number: int, run: R | None) -> None:
        self._ended[number] = run
        while (oldest := next(iter(self._under_way), None)) in self._ended:
            assert oldest is not None
            self._hand_over(self._under_way.pop(oldest), [self._ended.pop(oldest)])

    def close(self) -> None:
        """Let every task end without the trials that it still wants. Those under way count as unplayed."""
        for number in list(self._under_way):
            if number in self._under_way:
                self.record(number, self._ended.get(number))
        while self._ready:
            task = heapq.heappop(self._ready)
            unplayed: list[R | None] = [None] * len(task.wanted)
            task.wanted.clear()
            self._hand_over(task, unplayed)

    def _can_afford(self, rank: Rank) -> bool:
        kept = self._reserve if self._under_way and rank != URGENT else 0
        return self.begun + kept < self._budget

    def _hand_over(self, task: _Task[T, R], runs: list[R | None]) -> None:
        task.runs += runs
        if len(task.runs) == task.expected:
            self._advance(task)

    def _advance(self, task: _Task[T, R]) -> None:
        try:
            wanted = task.steps.send(task.runs) if task.started else next(task.steps)
        except StopIteration:
            return
        task.started, task.wanted, task.runs, task.expected = True, deque(wanted), [], len(wanted)
        heapq.heappush(self._ready, task)
