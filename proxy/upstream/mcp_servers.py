"""The sessions that one process has with MCP servers: one for each trial and service, ended with the trial."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from anyio import to_thread

from door.redaction import Redactor
from proxy.setup import Setup
from proxy.store.entries import StoredWorld
from proxy.store.trials import Trials
from proxy.upstream import Upstream
from proxy.upstream.mcp import McpUpstream, Notice
from proxy.upstream.mcp_session import McpSession
from sealing.errors import UnavailableError

SWEEP_SECONDS = 0.5
# Within `closing.GRACE`, since a frozen trial takes no more notices.
LATE_ANSWER_SECONDS = 1.4

log = logging.getLogger(__name__)


class _Key(NamedTuple):
    trial_id: str | None
    world_id: str
    service: str
    url: str
    headers: str | None  # encrypted
    query: str | None  # likewise


class McpServers:
    def __init__(self, setup: Setup, trials: Trials) -> None:
        self._setup, self._trials = setup, trials
        self._upstreams: dict[_Key, McpUpstream] = {}
        self._starting: set[str] = set()
        self._ended_at: dict[_Key, float] = {}

    def of(self, world: StoredWorld, service: str, url: str, served_by: str) -> McpUpstream:
        setup, own = self._setup, world.services.get(service, {})
        key = _Key(world.trial_id, world.id, service, url, own.get("headers"), own.get("query"))
        if key not in self._upstreams:
            url = "?".join([url, *setup.unlock(key.query).values()])
            new_session = partial(McpSession, url, setup.unlock(key.headers), setup.limits)
            redactor, note = setup.redactor_of(world), partial(self._note, key)
            secrets = Redactor().plus(setup.unlock(world.secrets).values())
            self._upstreams[key] = McpUpstream(setup.contract, service, served_by, new_session, redactor, secrets, note)
        return self._upstreams[key]

    @contextmanager
    def starting(self, trial_id: str) -> Iterator[None]:
        """Keeps the sessions of a trial that is not in the store yet."""
        self._starting.add(trial_id)
        try:
            yield
        finally:
            self._starting.discard(trial_id)

    async def open(self, upstreams: Iterable[Upstream]) -> list[Notice]:
        """Open a trial's sessions, before its clock starts. Returns what holds it."""
        opening = (upstream.open() for upstream in upstreams if isinstance(upstream, McpUpstream))
        return [notice for notice in await asyncio.gather(*opening) if notice]

    async def sweep(self) -> None:
        """End the sessions of the trials that have ended, at whichever replica."""
        if not (keys := [key for key in self._upstreams if key.trial_id not in self._starting]):
            return
        with suppress(UnavailableError):
            ids = {key.trial_id for key in keys if key.trial_id}
            going = await to_thread.run_sync(self._trials.unended, ids, abandon_on_cancel=True)
            await asyncio.gather(*(self._end(key) for key in keys if key.trial_id not in going))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            await self.sweep()

    async def close(self) -> None:
        await asyncio.gather(*(upstream.close() for upstream in self._upstreams.values()))

    async def _end(self, key: _Key) -> None:
        if (upstream := self._upstreams.get(key)) is None:
            return
        if not upstream.in_flight:
            del self._upstreams[key]
            self._ended_at.pop(key, None)
            await upstream.close()
        elif time.monotonic() - self._ended_at.setdefault(key, time.monotonic()) > LATE_ANSWER_SECONDS:
            self._ended_at[key] = float("inf")  # once is enough
            await upstream.give_up()

    async def _note(self, key: _Key, notice: Notice) -> None:
        log.info("%s", notice[1])
        if key.trial_id:
            position = list(self._setup.contract.services).index(key.service)
            # If the store is down, the call's row cannot settle either, and that spoils the trial.
            with suppress(UnavailableError):
                await to_thread.run_sync(self._trials.note, key.trial_id, *notice, position, abandon_on_cancel=True)
