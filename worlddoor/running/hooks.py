"""The harness's own calls to a world, reset and snapshot, and the wait for writes that would spoil a snapshot."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from sealing.config.contract import Contract
from sealing.errors import WorlddoorError
from sealing.formats.records import HookAnswer, UnsettledWrite
from worlddoor.client import Client

# A write is waited for until it is this old, so one that never settles does not delay each trial that follows.
OWN_WRITE_SECONDS, EARLIER_WRITE_SECONDS = 10, 30

_POLL_SECONDS = 0.05
_SECONDS_AFTER_CANCEL = 5


class WorldError(WorlddoorError):
    """The world did not come up, or failed the harness."""


class Hooks:
    def __init__(self, client: Client, contract: Contract, world: str, cancelled: threading.Event) -> None:
        self._client, self._routes, self._world, self._cancelled = client, contract.hooks_of(None), world, cancelled

    def call(self, name: str) -> Any:
        """The hook's JSON answer. None if the contract has no such hook."""
        if not (route := self._routes.get(name)):
            return None
        answer = self._unless_cancelled(name)
        if not 200 <= answer.status < 300:
            cause = "got no answer" if answer.status in (502, 504) else "failed"
            raise WorldError(f"the {name} hook, {route}, {cause} (status {answer.status})")
        if name == "snapshot" and answer.result is None:
            raise WorldError(f"the snapshot hook, {route}, did not answer with JSON within the limit of a body")
        return answer.result

    def wait_for_earlier_writes(self) -> list[int]:
        """Returns the ids of those that are still unsettled."""
        return self._wait(lambda write: write.seconds < EARLIER_WRITE_SECONDS)

    def wait_for_writes_of(self, trial_id: str) -> None:
        self._wait(lambda write: write.trial_id == trial_id and write.seconds < OWN_WRITE_SECONDS)

    def _wait(self, is_worth_it: Callable[[UnsettledWrite], bool]) -> list[int]:
        writes = self._client.unsettled_writes(self._world)
        # Only for these, since a thread that the agent left behind may go on writing for ever.
        awaited = {write.id for write in writes}
        while any(w.id in awaited and is_worth_it(w) for w in writes) and not self._cancelled.wait(_POLL_SECONDS):
            writes = self._client.unsettled_writes(self._world)
        return [write.id for write in writes]

    def _unless_cancelled(self, name: str) -> HookAnswer:
        """On a thread that can be left behind, so that a world which hangs cannot outlast Ctrl-C."""
        answer: Future[HookAnswer] = Future()

        def ask() -> None:
            try:
                answer.set_result(self._client.call_hook(self._world, name))
            except Exception as error:  # noqa: BLE001 - `result` raises it again
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()
        while not wait([answer], _POLL_SECONDS).done:
            if self._cancelled.is_set() and not wait([answer], _SECONDS_AFTER_CANCEL).done:
                raise WorlddoorError(f"the run was interrupted while it waited for the {name} hook")
        return answer.result()
