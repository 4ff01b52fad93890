"""Lets workers that share one httpx client each call on their own channel. This is cooperative attribution."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

import httpx

from door.redaction import TOKEN
from sealing.errors import InputError

C = TypeVar("C", httpx.Client, httpx.AsyncClient)

_AGENT_ENV = "TOOLS_API_URL"
_CHANNEL = re.compile(f"^(.*?)/w/{TOKEN.pattern}")


@dataclass(frozen=True, slots=True)
class Channels:
    """The addresses of one trial."""

    agent: str
    workers: Mapping[str, str]


channels: ContextVar[Channels | None] = ContextVar("worlddoor.channels", default=None)
"""Set inside `worlddoor.trial`. Anywhere else the addresses are in the environment."""

_address: ContextVar[str | None] = ContextVar("worlddoor.acting_as", default=None)


def variable_name(worker_id: str) -> str:
    """An id as it is spelled inside the name of an environment variable."""
    return re.sub(r"[^A-Z0-9]", "_", worker_id.upper())


@contextmanager
def acting_as(worker_id: str, *, address_env: str | None = None) -> Iterator[str]:
    """Send the calls of attached clients on this worker's channel, in this task or thread. Yields that address.

    Outside `worlddoor.trial` it is read from `address_env`, by default `<ID>_API_URL`.
    """
    variable = address_env or f"{variable_name(worker_id)}_API_URL"
    known = channels.get()
    address = known.workers.get(worker_id) if known else os.environ.get(variable)
    if not address:
        cause = f"the separate workers are {', '.join(known.workers) or 'none'}" if known else f"{variable} is not set"
        raise InputError(f'cannot act as "{worker_id}": {cause}')
    token = _address.set(address)
    try:
        yield address
    finally:
        _address.reset(token)


def attach(client: C) -> C:
    """Make a client follow `acting_as` and the current trial, for requests to its `base_url` or the agent's address."""

    def redirect(request: httpx.Request) -> None:
        known = channels.get()
        agent = known.agent if known else os.environ.get(_AGENT_ENV)
        if address := _address.get() or agent:
            _move(request, [agent or "", str(client.base_url)], address)

    async def redirect_async(request: httpx.Request) -> None:
        redirect(request)

    client.event_hooks["request"].insert(0, redirect_async if isinstance(client, httpx.AsyncClient) else redirect)
    return client


def _move(request: httpx.Request, bases: list[str], address: str) -> None:
    url, address = str(request.url), address.rstrip("/")
    for base in filter(None, (base.rstrip("/") for base in bases)):
        if re.match(re.escape(base) + r"($|[/?])", url):
            rest = url.removeprefix(base)
            # A redirect that is being followed names its channel already.
            if not _CHANNEL.match(rest):
                request.url = httpx.URL(address + rest)
                request.headers["Host"] = request.url.netloc.decode()
            return
