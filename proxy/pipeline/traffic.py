"""The calls that one process has in flight, and those that it could not log."""

from contextlib import AbstractContextManager, nullcontext

from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.metrics import Metrics
from proxy.setup import Setup
from proxy.store.heartbeat import Heartbeat


class Traffic:
    """A call is in flight for as long as it is inside a `with` block of this."""

    def __init__(self, setup: Setup, heartbeat: Heartbeat, metrics: Metrics) -> None:
        self._setup, self._heartbeat, self._metrics = setup, heartbeat, metrics
        self._in_flight = 0

    def __enter__(self) -> None:
        self._in_flight += 1

    def __exit__(self, *_: object) -> None:
        self._in_flight -= 1

    @property
    def is_full(self) -> bool:
        return self._in_flight >= self._setup.limits.max_calls

    def reading(self, incoming: IncomingRequest, cause: str) -> AbstractContextManager[None]:
        return self._heartbeat.reading(incoming.world, cause, incoming.received_at) if incoming.world else nullcontext()

    def lose(self, incoming: IncomingRequest, cause: str) -> None:
        self._metrics.lost.inc()
        # A stranger's call would have counted to a trial only at the bare address, or on a run's own sidecar.
        if incoming.world or self._setup.options.private:
            self._heartbeat.lose(incoming.world, cause, incoming.received_at)
