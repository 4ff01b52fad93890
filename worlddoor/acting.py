"""Which channel a call of this process goes to, by a shared httpx client or a bound function. Workers are trusted."""

import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

from door.tokens import TOKEN
from sealing.errors import InputError

if TYPE_CHECKING:
    import httpx

C = TypeVar("C")

AGENT_ENV = "TOOLS_API_URL"
_CHANNEL = re.compile(f"/w/{TOKEN.pattern}")
# httpx2 is the fork that the OpenAI and MCP SDKs have moved to.
_LIBRARIES = ("httpx", "httpx2")


@dataclass(frozen=True, slots=True)
class Channels:
    """The addresses of one trial."""

    agent: str
    workers: Mapping[str, str]
    env: Mapping[str, str] = field(default_factory=dict)
    """By variable. The middleware knows no workers' ids."""
    failures: list[str] = field(default_factory=list)
    """Mistakes in the set-up that came to light only during the trial."""


@dataclass(slots=True)
class _Worker:
    address: str
    has_called: bool = False


channels: ContextVar[Channels | None] = ContextVar("worlddoor.channels", default=None)
"""Set inside `worlddoor.trial`, and by the middleware. Anywhere else the addresses are in the environment."""

_worker: ContextVar[_Worker | None] = ContextVar("worlddoor.acting_as", default=None)
_attached: WeakSet[Any] = WeakSet()
_wrapped: set[type] = set()
_wrapping = threading.Lock()


def variable_name(worker_id: str) -> str:
    """An id as it is spelled inside the name of an environment variable."""
    return re.sub(r"[^A-Z0-9]", "_", worker_id.upper())


@contextmanager
def acting_as(worker_id: str, *, address_env: str | None = None) -> Iterator[None]:
    """In this task or thread, calls of bound functions, and httpx requests for the agent's address, are this worker's.

    Outside `worlddoor.trial` the channel is read from `address_env`, by default `<ID>_API_URL`.
    """
    worker = _Worker(_address_of(worker_id, address_env or f"{variable_name(worker_id)}_API_URL"))
    _wrap_clients()
    token = _worker.set(worker)
    try:
        yield
    finally:
        _worker.reset(token)
    # A call that was not rerouted used the agent's permissions or bypassed the door, and nothing else reports that.
    if not worker.has_called:
        warnings.warn(
            f'acting_as("{worker_id}") moved no request to its channel. It moves only the calls of this thread and its '
            f"tasks: those of bound functions, and httpx requests to {AGENT_ENV} or to the base_url of a client given "
            "to worlddoor.attach.",
            RuntimeWarning,
            stacklevel=3,
        )


def attach(client: C) -> C:
    """Send this httpx client's requests for its `base_url` to the agent's address in the current trial instead."""
    _wrap_clients()
    if not isinstance(client, tuple(_wrapped)):
        raise InputError(f"attach takes an httpx Client or AsyncClient, not {type(client).__name__}")
    _attached.add(client)
    return client


def address(*, calling: bool = False) -> str:
    """The channel of the worker that is acting, or else the agent's. Empty outside a trial."""
    if worker := _worker.get():
        worker.has_called |= calling
    return worker.address if worker else _agent_address()


def _agent_address() -> str:
    return known.agent if (known := channels.get()) else os.environ.get(AGENT_ENV, "")


def _address_of(worker_id: str, variable: str) -> str:
    if known := channels.get():
        address = known.workers.get(worker_id) or known.env.get(variable)
        cause = f"the separate workers are {', '.join(known.workers) or 'none'}"
        if known.env and not known.workers:
            cause = f"the trial has no {variable} (address_env= names another variable)"
    else:
        address, cause = os.environ.get(variable), f"{variable} is not set (address_env= names another variable)"
    if not address:
        raise InputError(f'cannot act as "{worker_id}": {cause}')
    return address


def _wrap_clients() -> None:
    """Patch every client, and not only attached ones: a forgotten one would call with the agent's permissions."""
    import_module("httpx")  # not at the top, where it would slow the start of an agent that only binds its tools
    with _wrapping:
        for library in filter(None, map(sys.modules.get, _LIBRARIES)):
            if library.Client not in _wrapped:
                _wrap(library.Client, library.AsyncClient)
                _wrapped.update((library.Client, library.AsyncClient))


def _wrap(plain: Any, asynchronous: Any) -> None:
    """`send` comes before authentication and redirects. The door points a redirect at the caller's channel itself."""
    send, send_async = plain.send, asynchronous.send

    @wraps(send)
    def rerouted(client: Any, request: Any, **options: Any) -> Any:
        return send(client, _reroute(client, request), **options)

    @wraps(send_async)
    async def rerouted_async(client: Any, request: Any, **options: Any) -> Any:
        return await send_async(client, _reroute(client, request), **options)

    plain.send, asynchronous.send = rerouted, rerouted_async


def _reroute(client: Any, request: "httpx.Request") -> "httpx.Request":
    worker, attached = _worker.get(), client in _attached
    if not (worker or attached):
        return request
    agent = _agent_address()
    address = worker.address if worker else agent
    bases = [agent, str(client.base_url)] if attached else [agent]
    rest = next((rest for base in bases if (rest := _url_after(base, request)) is not None), None)
    if worker and (rest is not None or _url_after(address, request) is not None):
        worker.has_called = True
    return request if rest is None or not address else _with_url(request, address.rstrip("/") + rest)


def _url_after(base: str, request: "httpx.Request") -> str | None:
    """What follows `base` in the request's URL. None if it is elsewhere, or names a channel of its own."""
    base = str(type(request.url)(base)).rstrip("/")
    found = re.fullmatch(re.escape(base) + r"([/?#].*|)", str(request.url))
    return found[1] if base and found and not _CHANNEL.match(found[1]) else None


def _with_url(request: "httpx.Request", url: str) -> "httpx.Request":
    """A copy, so that the same request can be sent again as someone else. `copy.copy` would drop its body."""
    moved = object.__new__(type(request))
    vars(moved).update(vars(request), url=type(request.url)(url), headers=request.headers.copy())
    moved.headers["Host"] = moved.url.netloc.decode()
    return moved
