"""Prometheus metrics. Labels hold only the door's own words, so their number is fixed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from door.decision import Code
from door.outcomes import Outcome

_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


@contextmanager
def kept(*, shared: bool) -> Iterator[None]:
    """Must come before the first `Metrics`, since prometheus_client reads the setting as it is imported."""
    # One that was meant for another program would mix its figures with ours.
    os.environ.pop(_FOLDER, None)
    with ExitStack() as stack:
        if shared:
            os.environ[_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory(prefix="worlddoor-metrics-"))
        yield


class Metrics:
    def __init__(self) -> None:
        from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, multiprocess

        # Several processes have no `_created` series, so one has none either.
        disable_created_metrics()  # type: ignore[no-untyped-call]
        own = self._registry = CollectorRegistry()
        calls = Counter("worlddoor_calls", "Calls answered.", ["outcome"], registry=own)
        refusals = Counter("worlddoor_refusals", "Calls refused.", ["code"], registry=own)
        self._calls = {outcome: calls.labels(outcome) for outcome in set(Outcome) - {Outcome.PENDING}}
        self._refusals = {code: refusals.labels(code) for code in Code}
        self.lost = Counter("worlddoor_unlogged_calls", "Calls with no row, or one never settled.", registry=own)
        self._world = Histogram("worlddoor_world_seconds", "The world's time.", buckets=_BUCKETS, registry=own)
        self.commits = Histogram("worlddoor_commit_seconds", "A shared commit's time.", buckets=_BUCKETS, registry=own)
        if _FOLDER in os.environ:
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

    def answered(self, outcome: Outcome, world_seconds: float | None = None) -> None:
        self._calls[outcome].inc()
        if world_seconds is not None:
            self._world.observe(world_seconds)

    def refused(self, code: Code) -> None:
        self._calls[Outcome.REFUSED].inc()
        self._refusals[code].inc()

    def exposition(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self._registry)
