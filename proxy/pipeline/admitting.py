"""Steps 2 and 3: a call is decided, and its row is committed.

They go together, because the decision is finished in the statement that writes the row. It starts here from a cached
copy of the world, and starts again if the store finds that copy stale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from anyio import to_thread

from door import decision, stubs
from door.decision import Call, Code, Refusal
from door.faults import Fault
from door.links import links
from door.links.links import Links
from door.messages import credentials
from door.outcomes import NoticeCode
from door.redaction import Redactor
from door.rules.claims import Change, Claim
from door.values import clean_text
from proxy.pipeline import large_bodies, rows
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.large_bodies import LARGE_BYTES
from proxy.pipeline.parsing import Parser
from proxy.pipeline.world_cache import CachedWorld
from proxy.setup import Setup
from proxy.store.entries import Admit, Admitted
from proxy.store.recorder import Recorder
from proxy.upstream import Upstream
from proxy.upstream.choosing import Upstreams
from proxy.upstream.fake import StubUpstream
from sealing.errors import UnavailableError

_MOST_WORLDS = 4096
_MOST_ROUNDS = 8


@dataclass(slots=True)
class AdmittedCall:
    """A call whose row has been committed, and that may go on."""

    incoming: IncomingRequest
    call: Call
    row: Admitted
    world: CachedWorld
    redactor: Redactor
    upstream: Upstream
    links: Links | None  # None for the door's own calls, whose answers stay as they are
    idempotency_key: str | None
    claims: Sequence[Claim]  # those that it has made on the rules' counters
    fault: Fault | None
    approvals: Sequence[Change] = ()  # what it grants once its caller has the answer

    @property
    def steps(self) -> list[int]:
        """The actor steps that it may set off."""
        tool = self.call.action.tool if self.call.caller and self.call.caller.under_test else None
        return [position for position, step in enumerate(self.world.steps) if tool and step.on_tool == tool.name]

    @property
    def is_held(self) -> bool:
        """Whether the caller gets no byte before the row has settled."""
        return self.row.fault is not None or bool(self.world.steps and self.steps)


class Admitter:
    def __init__(self, setup: Setup, parser: Parser, recorder: Recorder, upstreams: Upstreams) -> None:
        self._setup, self._parser, self._recorder, self._upstreams = setup, parser, recorder, upstreams
        self._policy = setup.contract.policy
        self._worlds: dict[str | None, CachedWorld] = {}

    async def decide_and_record(self, incoming: IncomingRequest) -> AdmittedCall | Refusal:
        """Raises UnavailableError if the row could not be committed."""
        world_id, trigger, sent = incoming.world, incoming.trigger, await self._parser.parse(incoming, incoming.request)
        secrets = credentials.find(sent.request.headers, sent.arguments.values)
        if sent.caller is None:
            secrets.append(incoming.channel.removeprefix("/w/"))
        for _ in range(_MOST_ROUNDS):
            world = trigger.world if trigger else self._worlds.get(world_id)
            redactor = world.redactor if world else self._setup.redactor
            redactor = redactor.plus(secrets) if secrets else redactor
            refusal = decision.check_request(sent, self._setup.permissions)
            call, own_links = await self._relinked(incoming, sent, world) if world and not refusal else (sent, None)
            if len(call.body.data) < LARGE_BYTES:
                entry = self._decide(world_id, call, refusal, world, redactor)
            else:  # conditions may take seconds over it, in Python, which gives way to the event loop
                entry = await to_thread.run_sync(self._decide, world_id, call, refusal, world, redactor)
            if trigger:
                entry.step, entry.row.parent_id = trigger.step, trigger.parent_id
            answer = await self._recorder.admit(entry)
            if isinstance(answer, Admitted):
                if answer.refusal:
                    return answer.refusal
                assert world, "the store admits a call only under a copy of its world that is current"
                stub = None if answer.stub is None else world.stubs[answer.stub]
                upstream = StubUpstream(stub) if stub else self._upstreams.of(world.stored, call, incoming.process)
                claims = [entry.ruling.claims[at] for at in answer.claims] if entry.ruling and answer.claims else ()
                key, fault = entry.row.idempotency_key, None if answer.fault is None else world.faults.all[answer.fault]
                return AdmittedCall(incoming, call, answer, world, redactor, upstream, own_links, key, claims, fault)
            if trigger:
                return Refusal(Code.NO_ACTIVE_TRIAL, "the step's trial is over")
            self.forget(world_id)
            if len(self._worlds) >= _MOST_WORLDS:
                self.forget(next(iter(self._worlds)))
            if answer:
                self._worlds[world_id] = CachedWorld.of(answer, self._setup)
            else:
                world_id, sent = self._setup.bare_world, replace(sent, caller=None)
        raise UnavailableError("the world kept changing")

    def forget(self, world_id: str | None) -> None:
        self._worlds.pop(world_id, None)

    async def _relinked(self, incoming: IncomingRequest, call: Call, world: CachedWorld) -> tuple[Call, Links | None]:
        """The call, with a server's own address wherever its arguments quote the caller's channel to that server."""
        own_links = self._links(incoming, call.service, self._upstreams.of(world.stored, call))
        everyone = [own_links] if own_links else []
        for service in self._setup.contract.services.keys() - {call.service}:
            if other := self._links(incoming, service, self._upstreams.of_service(world.stored, service)):
                everyone.append(other)
        for each in everyone:
            may_quote, data = partial(links.may_quote, each.channel, call.request.query), call.body.data
            if may_quote(data) if len(data) < LARGE_BYTES else await large_bodies.in_any_part(data, may_quote):
                call = await self._parser.parse(incoming, each.in_request(call.request, call.body))
        return call, own_links

    def _links(self, incoming: IncomingRequest, service: str | None, upstream: Upstream) -> Links | None:
        channel = upstream.base_url and self._parser.channel_url(incoming, service)
        return Links(upstream.base_url, channel, service is not None) if upstream.base_url and channel else None

    def _decide(
        self, world_id: str | None, call: Call, refusal: Refusal | None, world: CachedWorld | None, redactor: Redactor
    ) -> Admit:
        """The parts of the decision that need no state, for the store to put in order with those that do."""
        entry = Admit(world_id, rows.new_row(call, redactor, self._setup.limits.log_body_bytes))
        entry.row.idempotency_key = key = self._policy.idempotency_key(call)
        if call.caller:
            entry.revision = world.stored.revision if world else ""
        if refusal:
            entry.request_refusal = rows.storable(refusal, redactor)
            if call.caller is None and self._setup.options.private:
                detail = redactor.text(f"{call.name[:200]} came on no one's channel")
                entry.notice = NoticeCode.UNATTRIBUTED_CALL, detail
        elif refusal := decision.check_permission(call, self._setup.permissions):
            entry.permission_refusal = rows.storable(refusal, redactor)
            if call.caller and call.caller.limited and (problem := self._setup.seal.lists.problem()):
                entry.notice = NoticeCode.SEAL_UNREADABLE, problem
        elif world:
            if self._policy.rules and (ruling := self._policy.judge(call, key)):
                ruling.reasons = {id: redactor.text(clean_text(reason)) for id, reason in ruling.reasons.items()}
                entry.ruling = ruling
            if world.faults.all or world.stubs:
                entry.faults = world.faults.counting(call) or None
                entry.stubs = stubs.matching(world.stubs, call) or None
        return entry
