"""For an agent that is a service: each request's tools use the addresses in its `metadata`, so trials stay apart."""

import json
import os
from collections.abc import Awaitable, Callable, Collection, Iterator, MutableMapping
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from sealing.errors import InputError
from worlddoor import acting
from worlddoor.acting import AGENT_ENV

Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
App = Callable[[Event, Receive, Send], Awaitable[None]]

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def base_url(variable: str = AGENT_ENV) -> str:
    """The current trial's value of an address variable. Outside a trial, the environment's."""
    known = acting.channels.get()
    if not (url := (known.env if known else os.environ).get(variable)):
        raise InputError(f"the trial has no address named {variable}" if known else f"{variable} is not set")
    return url


@contextmanager
def addresses_from(metadata: object, *, door_hosts: Collection[str] = LOOPBACK) -> Iterator[None]:
    """In this block, tools use the trial's addresses, if `metadata` has any.

    Raises InputError if they lead to another host, where a stranger could collect the tools' credentials. It also does
    on leaving, if a bound function is not in the contract: a framework may have taken that for a tool's failure.
    """
    with _using(_channels(metadata, door_hosts)) as failures:
        yield
    if failures:
        raise InputError(failures[0])


class TrialMiddleware:
    """ASGI middleware that handles each POST of JSON inside `addresses_from` its `metadata`."""

    def __init__(self, app: App, *, door_hosts: Collection[str] = LOOPBACK) -> None:
        self._app, self._door_hosts = app, door_hosts

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or b"json" not in dict(scope["headers"]).get(b"content-type", b"").lower():
            return await self._app(scope, receive, send)
        events = [await receive()]
        while events[-1].get("more_body"):
            events.append(await receive())
        try:
            channels = _channels(_metadata(b"".join(event.get("body", b"") for event in events)), self._door_hosts)
        except InputError as error:
            return await _refuse(send, str(error))

        async def replay() -> Event:
            return events.pop(0) if events else await receive()

        with _using(channels) as failures:
            await _answer(partial(self._app, scope, replay), send, failures)


async def _answer(handle: Callable[[Send], Awaitable[None]], send: Send, failures: list[str]) -> None:
    """After a mistake in the set-up, calls went unlogged. So the runner gets that mistake, and no answer to grade."""
    has_begun = False

    async def send_unless_failed(event: Event) -> None:
        nonlocal has_begun
        if has_begun := has_begun or not failures:
            await send(event)

    try:
        await handle(send_unless_failed)
    except Exception:
        if has_begun or not failures:
            raise
    if failures and not has_begun:
        await _refuse(send, failures[0])


@contextmanager
def _using(channels: acting.Channels | None) -> Iterator[list[str]]:
    """Yields the list in which bound functions note a mistake in the set-up."""
    token = acting.channels.set(channels or acting.channels.get())
    try:
        yield channels.failures if channels else []
    finally:
        acting.channels.reset(token)


def _channels(metadata: object, door_hosts: Collection[str]) -> acting.Channels | None:
    if not isinstance(metadata, dict) or AGENT_ENV not in metadata:
        return None
    agent, hosts = str(metadata[AGENT_ENV]), [door_hosts] if isinstance(door_hosts, str) else door_hosts
    try:
        door = urlsplit(agent)
    except ValueError as error:
        raise InputError(f"metadata.{AGENT_ENV} is not a URL") from error
    # With a user name or a backslash, clients differ on which part is the host.
    if door.scheme not in ("http", "https") or door.hostname not in hosts or "@" in door.netloc:
        raise InputError(f"metadata.{AGENT_ENV} does not lead to a door. Add the door's host to `door_hosts`")
    origin = f"{door.scheme}://{door.netloc}/"
    env = {name: url for name, url in metadata.items() if isinstance(url, str) and f"{url}/".startswith(origin)}
    return acting.Channels(agent, {}, env)


def _metadata(body: bytes) -> object:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        return None  # the application says what is wrong with it
    return request.get("metadata") if isinstance(request, dict) else None


async def _refuse(send: Send, message: str) -> None:
    await send({"type": "http.response.start", "status": 400, "headers": [(b"content-type", b"application/json")]})
    error = {"message": message, "type": "invalid_request_error"}
    await send({"type": "http.response.body", "body": json.dumps({"error": error}).encode()})
