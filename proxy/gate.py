"""The one way to the world, for every caller and by every protocol: decide, commit the row, and only then forward."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import httpx
from starlette.types import Receive, Send

from door import arguments, bodies, credentials, decision, headers, links, requests
from door.actions import Action
from door.bodies import Body
from door.callers import HARNESS, Caller, Role
from door.decision import Call, Code, Refusal
from door.links import Links
from door.outcomes import NoticeCode, Outcome
from door.redaction import Redactor
from door.requests import Request
from door.urls import BaseUrl
from proxy import entries, replies
from proxy.entries import Ending
from proxy.metrics import Metrics
from proxy.relay import Relay
from proxy.setup import Setup
from proxy.store.presence import Presence
from proxy.store.recorder import Recorder
from proxy.views import Destination, View
from sealing.errors import UnavailableError

OVERLOADED = Refusal(Code.OVERLOADED, "the door's queues are full", 503)

_MOST_VIEWS = 4096
_MOST_ROUNDS = 8


@dataclass(frozen=True, slots=True)
class Cause:
    """Why an actor acts: a step of the scenario that `view` holds, set off by the row `parent_id`."""

    view: View
    step: int
    parent_id: int


@dataclass(frozen=True, slots=True)
class Arrival:
    world: str | None  # its id, or `default` at the bare address
    caller: Caller | None
    request: Request
    channel: str = ""  # as the caller gave it: `/w/<token>`
    action: Action | None = None  # if the request was built from a tool's name
    excess: Refusal | None = None
    cause: Cause | None = None
    has_left: Callable[[], bool] = bool  # whether the caller has hung up


@dataclass(frozen=True, slots=True)
class _Admission:
    """A call whose row has been committed."""

    call: Call
    view: View | None
    channel: BaseUrl | None
    redactor: Redactor
    id: int
    trial_id: str | None
    refusal: dict[str, Any] | None
    fault: int | None


class Gate:
    def __init__(
        self,
        setup: Setup,
        recorder: Recorder,
        presence: Presence,
        transport: httpx.AsyncBaseTransport,
        metrics: Metrics,
        public_url: str,
    ) -> None:
        self._setup, self._limits = setup, setup.limits
        self._recorder, self._presence, self._transport, self._metrics = recorder, presence, transport, metrics
        self._public_url, self._base_path = public_url, httpx.URL(public_url).raw_path.rstrip(b"/")
        self._views: dict[str | None, View] = {}
        self._in_flight = 0

    async def handle(self, arrival: Arrival, receive: Receive, send: Send) -> None:
        """Answer one call. `receive` is awaited only to learn that the caller has left."""
        since = time.monotonic()
        call, body = self._read(arrival)
        screened = decision.screen(call, self._setup.rules)
        if self._in_flight >= self._limits.max_calls or arrival.excess is OVERLOADED:
            self._lose(arrival, OVERLOADED.detail, since)
            return await self._refuse(send, screened or OVERLOADED)
        self._in_flight += 1
        try:
            try:
                admission = await self._admit(arrival, call, body, screened)
            except UnavailableError as error:
                self._lose(arrival, str(error), since)
                unreadable = Refusal(Code.LIMITS_UNREADABLE, "the door cannot read or write its database", 503)
                return await self._refuse(send, screened or unreadable)
            if admission:
                await self._answer(arrival, admission, since, receive, send)
        except BaseException as error:
            self._lose(arrival, f"the door broke off a call ({type(error).__name__})", since)
            raise
        finally:
            self._in_flight -= 1

    async def collect(self, arrival: Arrival, limit: int) -> replies.Collector:
        """Make a call on the door's own side, and return its answer."""
        collector = replies.Collector(limit)
        await self.handle(arrival, collector.receive, collector.send)
        return collector

    async def exists(self, world: str | None) -> bool:
        """Asks the database, and raises UnavailableError if that fails."""
        return (await self._recorder.record(world, {"world": world, "revision": ""}))["view"] is not None

    def forget(self, world: str) -> None:
        self._views.pop(world, None)

    def _read(self, arrival: Arrival) -> tuple[Call, Body]:
        request, caller = arrival.request, arrival.caller
        # A load balancer that strips the door's own base path may say so. That is nothing to the world.
        if self._base_path and (stripped := (b"x-forwarded-prefix", self._base_path)) in request.headers:
            request = replace(request, headers=[pair for pair in request.headers if pair != stripped])
        if caller == HARNESS:
            action = Action()
        else:
            action = arrival.action or self._setup.rules.router.resolve(request.method, request.path)
        coding = headers.get(request.headers, b"content-encoding")
        body = bodies.decode(request.body, coding, self._limits.max_body_bytes)
        if arrival.excess:
            body = replace(body, whole=False)
        found = arguments.read(request, action.values, body)
        return Call(caller, request, action, found, arrival.excess, by_name=arrival.action is not None), body

    def _channel(self, arrival: Arrival) -> BaseUrl | None:
        """The address at which the caller reached the door. None for the door's own calls."""
        if arrival.cause or arrival.caller in (None, HARNESS):
            return None
        # A load balancer may have put a name of its own in Host.
        host = b"" if self._setup.options.public_url else headers.get(arrival.request.headers, b"host")
        return links.channel_url(self._public_url, host, arrival.channel)

    def _restored(self, arrival: Arrival, view: View, channel: BaseUrl) -> tuple[Call, Body]:
        """The call, with the world's address wherever its arguments quote the caller's channel."""
        call, body = self._read(arrival)
        forbidden = self._setup.rules.forbidden
        if forbidden is not None and (not call.action.tool or call.name in forbidden):
            return call, body
        if not isinstance(destination := view.destination(call, self._setup), Destination):
            return call, body
        return self._read(replace(arrival, request=Links(destination.base_url, channel).in_request(call.request, body)))

    async def _admit(self, arrival: Arrival, call: Call, body: Body, screened: Refusal | None) -> _Admission | None:
        """Commit the call's row. None for an actor's step whose trial is over."""
        world, cause, sent = arrival.world, arrival.cause, body
        secrets = credentials.find(call.request.headers, call.arguments.values)
        if call.caller is None:
            secrets.append(arrival.channel.removeprefix("/w/"))
        channel = self._channel(arrival)
        for _ in range(_MOST_ROUNDS):
            view = cause.view if cause else self._views.get(world)
            if view and channel and not screened and links.may_quote(channel, arrival.request.query, sent.data):
                call, body = self._restored(arrival, view, channel)
            redactor = (view.redactor if view else self._setup.redactor).plus(secrets)
            entry = entries.admission(call, body, redactor, self._limits.log_body_bytes)
            entry |= self._reasons(call, screened, view, redactor)
            entry["world"] = world
            if call.caller:
                entry["revision"] = view.revision if view else ""
            if cause:
                entry |= {"parent_id": cause.parent_id, "step": cause.step}
            answer = await self._recorder.record(world, entry)
            if "id" in answer:
                return _Admission(call, view, channel, redactor, **answer)
            if cause:
                return None
            self._views.pop(world, None)
            if answer["view"]:
                self._remember(world, View.of(answer["view"], self._setup))
            else:
                world, call = self._setup.bare_world, replace(call, caller=None)
                screened = decision.screen(call, self._setup.rules)
        raise UnavailableError("the world kept changing")

    def _reasons(self, call: Call, screened: Refusal | None, view: View | None, redactor: Redactor) -> dict[str, Any]:
        """The parts of the decision that need no state, for the store to put in order with those that do."""
        reasons: dict[str, Any] = {}
        if screened:
            reasons["screened"] = entries.refusal(screened, redactor)
            if call.caller is None and self._setup.options.private:
                detail = redactor.text(f"{call.name[:200]} came on no one's channel")
                reasons["notice"] = {"code": NoticeCode.UNATTRIBUTED_CALL, "detail": detail}
        elif judged := decision.judge(call, self._setup.rules):
            reasons["judged"] = entries.refusal(judged, redactor)
            if call.caller and call.caller.limited and (problem := self._setup.seal.lists.problem()):
                reasons["notice"] = {"code": NoticeCode.SEAL_UNREADABLE, "detail": problem}
        elif view and call.caller and (counting := view.faults.counting(call.caller, call.request, call.action)):
            reasons["faults"] = counting
        return reasons

    async def _answer(
        self, arrival: Arrival, admission: _Admission, since: float, receive: Receive, send: Send
    ) -> None:
        call, view = admission.call, admission.view
        if refusal := admission.refusal:
            return await self._refuse(send, Refusal(Code(refusal["code"]), refusal["detail"], refusal["status"]))
        assert view, "the store admits a call only under a view that is current"
        fault = None if admission.fault is None else view.faults.all[admission.fault]
        if fault and not fault.mode.reaches_world:
            self._metrics.answered(Outcome.FAULTED)
            await replies.hold_back(receive, fault.delay_seconds)
            return await replies.reply(send, int(fault.status), fault.body)

        tool = call.action.tool.name if call.action.tool and call.caller and call.caller.under_test else None
        steps = [position for position, step in enumerate(view.steps) if step.on_tool == tool]
        own = [(headers.CALLER, str(call.caller).encode()), *view.headers]
        if admission.trial_id:
            own.append((headers.TRIAL, admission.trial_id.encode()))
        destination, channel = view.destination(call, self._setup), admission.channel
        relay = Relay(
            request=call.request,
            own_headers=own,
            links=Links(destination.base_url, channel) if channel and isinstance(destination, Destination) else None,
            rewrite_urls=self._setup.contract.rewrite_urls,
            fault=fault,
            hold=bool(fault or steps),
            keep_bytes=entries.kept_bytes(self._limits.log_body_bytes),
            settle=partial(self._settle, arrival, admission, view, steps, since),
            mark_answered=partial(self._mark_answered, arrival, admission, since),
            has_left=arrival.has_left,
            receive=receive,
            send=send,
        )
        await relay.run(self._transport, destination)

    async def _settle(
        self, arrival: Arrival, admission: _Admission, view: View, steps: list[int], since: float, ending: Ending
    ) -> bool:
        """Commit how the call ended, and run the actor steps that it sets off. False if the row could not take it."""
        entry = entries.settlement(ending, admission.redactor, self._limits.log_body_bytes)
        entry["id"] = admission.id
        if steps and ending.outcome is Outcome.COMMITTED:
            entry["steps"] = steps
        self._metrics.answered(ending.outcome, ending.seconds)
        try:
            claimed = await self._recorder.record(arrival.world, entry)
        except UnavailableError as error:
            self._lose(arrival, str(error), since)
            return False
        for position in claimed or ():
            step = view.steps[position]
            tool = self._setup.contract.tools_by_name[step.tool]
            request, action = requests.build(self._setup.rules.router, tool, step.arguments)
            cause = Cause(view, position, admission.id)
            acting = Arrival(arrival.world, Caller(Role.ACTOR, step.actor), request, action=action, cause=cause)
            await self.collect(acting, arguments.MAX_BYTES)
        return claimed is not None

    async def _mark_answered(self, arrival: Arrival, admission: _Admission, since: float) -> None:
        try:
            await self._recorder.record(arrival.world, {"answer_of": admission.id})
        except UnavailableError as error:
            self._lose(arrival, str(error), since)

    def _remember(self, world: str | None, view: View) -> None:
        if len(self._views) >= _MOST_VIEWS:
            del self._views[next(iter(self._views))]
        self._views[world] = view

    def _lose(self, arrival: Arrival, cause: str, since: float) -> None:
        self._metrics.lost()
        # A stranger's call would have counted to a trial only at the bare address, or on a run's own sidecar.
        if arrival.world or self._setup.options.private:
            self._presence.lose(arrival.world, cause, since)

    async def _refuse(self, send: Send, refusal: Refusal) -> None:
        self._metrics.refused(refusal.code)
        await replies.refuse(send, refusal, opaque=self._setup.contract.refusals == "opaque")
