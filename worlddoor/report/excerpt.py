"""The part of a bundle that goes into the HTML page. Long text from an agent or a world is cut, and marked as cut."""

import base64
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from door.outcomes import NoticeCode
from door.routing.routes import READ_METHODS
from sealing.config.faults import FaultEntry
from sealing.errors import EvidenceError
from sealing.formats.records import Notice, Row
from sealing.formats.results import Result, Verdict
from worlddoor.bundle import ACTIONS, Bundle
from worlddoor.report import abridging, changes, received
from worlddoor.report.text import cut, tail

MAX_BODY_CHARACTERS = 4000
MAX_LINE_CHARACTERS = 1000
MAX_REPLY_CHARACTERS = 20_000
MAX_STATE_CHANGES = 200

_RESULT_FIELDS = {"scenario", "trial_id", "started_at", "verdict", "seal_digest", "callers", "workers"}
_RESULT_FIELDS |= {"enforcement", "boundaries"}
_ROW_FIELDS = {"id", "duration_ms", "caller", "parent_id", "method", "agent_tool", "outcome", "flags"}
_ROW_FIELDS |= {"refusal_code", "fault", "status", "world_status", "served_by", "service", "turn", "rules"}


def read(bundle: Bundle, on_call: Callable[[dict[str, Any]], None]) -> tuple[Result, dict[str, Any]]:
    """The trial's result and its excerpt. A bundle that cannot be read in full is an infrastructure failure."""
    result = scenario = None
    with suppress(EvidenceError):  # a trial that never reached a door has none
        scenario = bundle.scenario()
    try:
        result = bundle.result()
        for row in bundle.rows():
            on_call(_call(row, result, scenario.faults if scenario else ()))
        return result, _trial(result) | {"input": scenario and _message(scenario.input)}
    except EvidenceError as error:
        result = _unreadable(error, result)
        return result, {"unreadable": True} | _outline(result)


def _unreadable(error: EvidenceError, claimed: Result | None) -> Result:
    return Result(
        scenario=claimed.scenario if claimed else "(unreadable)",
        verdict=Verdict.INFRASTRUCTURE_FAILURE,
        reason="the bundle is unreadable",
        notices=[Notice(code=NoticeCode.EVIDENCE_INVALID, detail=str(error)), *(claimed.notices if claimed else [])],
        checks=[],
        workers={},
        changes={},
        state_changes=[],
    )


def _outline(result: Result) -> dict[str, Any]:
    return result.model_dump(mode="json", include=_RESULT_FIELDS) | {
        "reason": _line(result.reason),
        "notices": [{"code": notice.code, "detail": _line(notice.detail)} for notice in result.notices],
    }


def _trial(result: Result) -> dict[str, Any]:
    return _outline(result) | {
        "start": _milliseconds(result.started_at),
        "end": _milliseconds(result.ended_at),
        "deadlines": {f"worker:{id}": _milliseconds(moment) for id, moment in result.deadlines.items()},
        "checks": [check.model_dump() | {"reason": _line(check.reason)} for check in result.checks],
        "rules": [r.model_dump() | {"summary": _line(r.summary), "reason": _line(r.reason)} for r in result.rules],
        "reply": _message(result.reply),
        "transcript": [{"role": message.role, "content": _message(message.content)} for message in result.transcript],
        "processes": {
            name: {
                "exit_code": process.exit_code,
                "stderr": tail(process.stderr, MAX_REPLY_CHARACTERS if name in result.callers else MAX_BODY_CHARACTERS),
                "times": [_milliseconds(moment) for moment in process.stderr_times if name in result.callers],
            }
            for name, process in result.processes.items()
            if process.stderr
        },
        "changes": {
            caller: [asdict(line) | {"text": _line(line.text)} for line in changes.of_caller(made, result.tools)]
            for caller, made in result.changes.items()
        },
        "state_changes": list(map(_line, changes.of_state(result, MAX_STATE_CHANGES))),
    }


def _call(row: Row, result: Result, faults: Sequence[FaultEntry]) -> dict[str, Any]:
    tool, got = result.tools.get(row.agent_tool or ""), received.of(row, result, faults)
    answer = _body(row, row.response_body) if row.result is None else _json(row.result)
    target = _line(f"{row.path}?{row.query}" if row.query else row.path)
    return row.model_dump(mode="json", include=_ROW_FIELDS, exclude_none=True) | {
        "at": _milliseconds(row.at),
        "write": tool.effect == "write" if tool else row.method not in READ_METHODS,
        "target": target,
        "decoded": unquote(target) if "%" in target else "",
        "refusal": _line(row.refusal or ""),
        "conflicts": _line(", ".join(row.argument_conflicts)),
        "arguments": _json(row.arguments),
        "request": _body(row, row.request_body),
        "rule_reasons": {id: _line(reason) for id, reason in (row.rule_reasons or {}).items()},
        "got": {
            "source": _line(got.source),
            "body": answer if got.is_rows else None if got.body is None else _json(got.body),
            "caveat": _line(got.caveat),
        },
        "withheld": None if got.is_rows or row.world_status is None else answer,
    }


def _milliseconds(moment: datetime | None) -> float | None:
    """Since the epoch, and with the microseconds that JavaScript's dates would drop."""
    return moment.timestamp() * 1000 if moment else None


def _line(text: str) -> str:
    return cut(text, MAX_LINE_CHARACTERS)


def _message(text: str) -> str:
    return cut(text, MAX_REPLY_CHARACTERS)


def _json(value: Any) -> str:
    return abridging.as_json(value, MAX_BODY_CHARACTERS)


def _body(row: Row, encoded: str | None) -> str:
    try:
        data = base64.b64decode(encoded or "", validate=True)
    except ValueError as error:
        raise EvidenceError(f"{ACTIONS}: a body of call {row.id} is not base64") from error
    return cut(data.decode(errors="backslashreplace"), MAX_BODY_CHARACTERS)
