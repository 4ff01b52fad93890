"""Step 5: how the call ended goes into its row. The caller never has the whole answer before that is committed."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass

from door.faults import Fault
from door.messages import bodies, headers
from door.outcomes import Flag, Outcome
from proxy.pipeline import counting, rows
from proxy.pipeline.admitting import AdmittedCall
from proxy.pipeline.metrics import Metrics
from proxy.pipeline.serving import Answer
from proxy.pipeline.traffic import Traffic
from proxy.responses import Response, UpstreamError, json_response
from proxy.setup import Setup
from proxy.store.entries import Settle
from proxy.store.recorder import Recorder
from sealing.errors import UnavailableError

_UNSETTLED = {"error": "log_incomplete", "detail": "the call went to the world, but its end could not be logged"}


@dataclass(frozen=True)
class Settler:
    _setup: Setup
    _recorder: Recorder
    _traffic: Traffic
    _metrics: Metrics
    _act: Callable[[AdmittedCall, int], Awaitable[None]]  # runs one actor step

    async def settle(self, admitted: AdmittedCall, answer: Answer) -> Response:
        fault, held = admitted.fault, admitted.is_held
        if fault and fault.mode.passes_answer and not answer.error:
            answer.alter(fault)
        # A write that is still answering may be still at work, so its row waits for the end.
        settles_now = answer.finished or (held and not answer.writes)
        if substitute := _substitute(admitted, answer):
            await self.settle_unheard(admitted, answer)
        elif settles_now and not await self._commit(admitted, answer, answered=not held):
            await answer.close()
            return json_response(502, _UNSETTLED)
        if fault:
            await admitted.incoming.wait(fault.delay_seconds)
        if substitute:
            return substitute
        if not answer.finished:
            stream = self._stream(admitted, answer, is_settled=settles_now)
            return Response(answer.status, answer.headers, await anext(stream), stream)
        await answer.close()
        if held:
            await self._mark_answered(admitted)
        return Response(answer.status, answer.headers, answer.first_part)

    async def settle_unheard(self, admitted: AdmittedCall, answer: Answer) -> None:
        """For a call whose caller gets the door's answer in place of the world's."""
        substitute = _substitute(admitted, answer)
        await answer.close()
        await self._commit(admitted, answer, substitute.status if substitute else None)

    async def _stream(self, admitted: AdmittedCall, answer: Answer, *, is_settled: bool) -> AsyncGenerator[bytes]:
        """All but the last part as they come, and that one once the row has settled."""
        part, complete, held = answer.first_part, False, admitted.is_held
        with self._traffic:
            try:
                while not answer.finished:
                    yield part
                    part = await answer.read()
                complete = True
            finally:
                await answer.close()
                is_settled = is_settled or await self._commit(admitted, answer, answered=complete and not held)
            if not is_settled:
                raise UpstreamError("its end could not be logged")
            if held:
                await self._mark_answered(admitted)
        yield part

    async def _commit(
        self, admitted: AdmittedCall, answer: Answer, substitute: int | None = None, *, answered: bool = False
    ) -> bool:
        """Settle the row, and run the actor steps that the call sets off. False if the row could not take it."""
        entry = _entry(admitted, answer, substitute, self._setup.limits.log_body_bytes)
        entry.answered = answered and not admitted.incoming.has_left()
        if admitted.world.steps and entry.outcome is Outcome.COMMITTED:
            entry.steps = admitted.steps or None
        if (policy := self._setup.contract.policy).rules and admitted.call.action.tool:
            admitted.approvals = counting.of_answer(policy, admitted, entry)
            changes = [*counting.of_outcome(policy, admitted, entry), *(admitted.approvals if entry.answered else ())]
            entry.changes = changes or None
        self._metrics.answered(entry.outcome, entry.duration_ms / 1000)
        try:
            steps = await self._recorder.settle(entry)
        except UnavailableError as error:
            self._traffic.lose(admitted.incoming, str(error))
            return False
        for position in steps or ():
            await self._act(admitted, position)
        return steps is not None

    async def _mark_answered(self, admitted: AdmittedCall) -> None:
        """For an answer that goes out after its row has settled."""
        try:
            if not admitted.incoming.has_left():
                await self._recorder.mark_answered(admitted.incoming.world, admitted.row.id, admitted.approvals)
        except UnavailableError as error:
            self._traffic.lose(admitted.incoming, str(error))


def _entry(admitted: AdmittedCall, answer: Answer, substitute: int | None, cap: int) -> Settle:
    """`substitute` is the status of the door's own answer, if the caller gets that in place of the world's."""
    error, redactor = answer.error, admitted.redactor
    entry = Settle(
        world=admitted.incoming.world,
        id=admitted.row.id,
        outcome=Outcome.FAILED if error and not error.sent else Outcome.of(answer.status),
        status=substitute or answer.status,
        world_status=answer.status or None,
        served_by=admitted.upstream.served_by,
        duration_ms=round((time.perf_counter() - answer.began) * 1000, 3),
        abandoned=bool(error and error.timed_out and not answer.status),
    )
    if admitted.fault and admitted.fault.set:
        entry.altered = answer.is_altered
    if answer.is_interrupted:
        entry.outcome, entry.abandoned = Outcome.UNKNOWN, True
    if answer.status:
        body = bodies.decode(b"".join(answer.kept), answer.coding, answer.most_kept)
        stored, result = body.stored(cap, redactor), body.json() if answer.is_kept_whole else None
        # With no escape in it, JSON that needed no redaction as bytes needs none as a value.
        plain = stored == body.data and b"\\" not in stored
        entry.response_body, entry.result = rows.base64(stored), result if plain else redactor.value(result)
        if not answer.is_kept_whole or body.packed or len(body.data) > cap:
            entry.flags.append(Flag.RESPONSE_CUT)
        if not substitute:
            entry.flags += answer.link_flags(early=admitted.is_held)
    return entry


def fault_response(fault: Fault) -> Response:
    response = json_response(int(fault.status), fault.body)
    return Response(response.status, headers.replaced(response.headers, fault.headers), response.body)


def _substitute(admitted: AdmittedCall, answer: Answer) -> Response | None:
    """The door's answer in the world's place: for a fault that loses the world's, or for its failure."""
    if admitted.fault and admitted.fault.mode.loses_answer:
        return fault_response(admitted.fault)
    if error := answer.error:
        body = {"error": "world_unavailable", "detail": f"the world failed: {error}"}
        return json_response(504 if error.timed_out else 502, body)
    return None
