"""The way of one call: parse, decide, record, serve, settle."""

from dataclasses import replace

from door import decision
from door.callers import Caller, Role
from door.decision import Code, Refusal
from door.faults import Mode
from door.messages import arguments, headers, requests
from door.outcomes import Outcome
from proxy.pipeline import large_bodies
from proxy.pipeline.admitting import AdmittedCall, Admitter
from proxy.pipeline.incoming import IncomingRequest, Trigger
from proxy.pipeline.large_bodies import ReaderError
from proxy.pipeline.late_calls import LateCalls
from proxy.pipeline.metrics import Metrics
from proxy.pipeline.parsing import Parser
from proxy.pipeline.serving import serve
from proxy.pipeline.settling import Settler, fault_response
from proxy.pipeline.traffic import Traffic
from proxy.responses import Response, json_response
from proxy.setup import Setup
from proxy.store.heartbeat import Heartbeat
from proxy.store.recorder import Recorder
from proxy.upstream import Upstream
from proxy.upstream.choosing import Upstreams
from sealing.errors import UnavailableError

OVERLOADED = Refusal(Code.OVERLOADED, "the door's queues are full", 503)
_NO_DATABASE = Refusal(Code.LIMITS_UNREADABLE, "the door cannot read or write its database", 503)
_READ_TOO_LATE = "no trial was open by the time that its large body had been read"


class Pipeline:
    def __init__(
        self, setup: Setup, recorder: Recorder, heartbeat: Heartbeat, upstreams: Upstreams, metrics: Metrics, url: str
    ) -> None:
        self._setup, self._metrics, self._parser = setup, metrics, Parser(setup, url)
        self._upstreams, self._traffic = upstreams, Traffic(setup, heartbeat, metrics)
        self._admitter = Admitter(setup, self._parser, recorder, upstreams)
        self._settler = Settler(setup, recorder, self._traffic, metrics, self._act)
        self.late_calls = LateCalls(recorder, self._traffic, self._send_unheard)
        self.look_up, self.forget = recorder.look_up, self._admitter.forget

    async def handle(self, incoming: IncomingRequest) -> Response:
        if self._traffic.is_full or incoming.excess is OVERLOADED:
            return await self._refuse_unlogged(incoming, OVERLOADED, OVERLOADED.detail)
        try:
            with self._traffic:
                is_large = large_bodies.may_be_large(incoming.request)
                admitted = await (self._admit_large if is_large else self._admitter.decide_and_record)(incoming)
                if isinstance(admitted, Refusal):
                    return self._refuse(admitted)
                fault = admitted.fault
                if fault and fault.mode is Mode.COMMIT_AFTER_TIMEOUT:
                    self.late_calls.add(admitted, fault.delay_seconds)
                    return fault_response(fault)
                if fault and not fault.mode.reaches_world:
                    self._metrics.answered(Outcome.FAULTED)
                    await incoming.wait(fault.delay_seconds)
                    return fault_response(fault)
                return await self._settler.settle(admitted, await serve(admitted, self._setup))
        except UnavailableError as error:
            return await self._refuse_unlogged(incoming, _NO_DATABASE, str(error))
        except ReaderError:
            return await self._refuse_unlogged(incoming, OVERLOADED, "the process that read a large body ended")
        except BaseException as error:
            self._traffic.lose(incoming, f"the door broke off a call ({type(error).__name__})")
            raise

    async def upstream_of(self, world_id: str | None, service: str | None) -> Upstream | None:
        """For listing an MCP server's tools. None if there is no such world. Raises UnavailableError."""
        world = await self.look_up(world_id)
        return self._upstreams.of_service(world, service) if world else None

    async def _admit_large(self, incoming: IncomingRequest) -> AdmittedCall | Refusal:
        """Others go on while its body is read, so its trial may end first, and must then know of it."""
        with self._traffic.reading(incoming, _READ_TOO_LATE):
            admitted = await self._admitter.decide_and_record(incoming)
        if isinstance(admitted, Refusal) and admitted.code is Code.NO_ACTIVE_TRIAL:
            self._traffic.lose(incoming, _READ_TOO_LATE)
        return admitted

    async def _send_unheard(self, admitted: AdmittedCall) -> None:
        await self._settler.settle_unheard(admitted, await serve(admitted, self._setup))

    async def _act(self, parent: AdmittedCall, position: int) -> None:
        """An actor's step is a call like any other."""
        step, trigger = parent.world.steps[position], Trigger(parent.world, position, parent.row.id)
        contract, actor = self._setup.contract, Caller(Role.ACTOR, step.actor)
        tool = contract.tools_by_name[step.tool]
        request, action = requests.build(contract.routers[tool.service], tool, step.arguments)
        incoming = IncomingRequest(
            parent.incoming.world, actor, request, "", action, None, trigger, service=tool.service
        )
        incoming.process = parent.incoming.process
        await (await self.handle(incoming)).read(arguments.MAX_BYTES)

    async def _refuse_unlogged(self, incoming: IncomingRequest, refusal: Refusal, cause: str) -> Response:
        self._traffic.lose(incoming, cause)
        call = await self._parser.parse(incoming, replace(incoming.request, body=b""))
        return self._refuse(decision.check_request(call, self._setup.permissions) or refusal)

    def _refuse(self, refusal: Refusal) -> Response:
        self._metrics.refused(refusal.code)
        body = decision.refusal_body(refusal.code, refusal.detail, opaque=self._setup.contract.refusals == "opaque")
        return json_response(refusal.status, body, [(headers.REFUSAL, refusal.code.encode())])
