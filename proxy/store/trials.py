"""Trials, from their making to the evidence of their result. `closing` has how they end."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, Row, Text, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import aggregate_order_by, insert

from door.outcomes import NoticeCode, Status
from proxy.store import closing, heartbeat, worlds
from proxy.store.database import ConflictError, Database, NotFoundError
from proxy.store.schema import actor_steps, attempts, clock, deadlines, faults, notices, stubs, trials
from proxy.store.worlds import DEFAULT, Identity, Location
from sealing.config.scenario import Scenario
from sealing.config.seal import Seal
from sealing.crypto.canonical import digest
from sealing.errors import EvidenceError
from sealing.formats.attempts import opaque_id
from sealing.formats.evidence import Evaluation

LONGEST_WAIT = timedelta(minutes=5)
"""For a waiting trial to be admitted."""
CLOSING_TIME = timedelta(minutes=5)
"""For a trial whose clock has been stopped to be closed."""

Holds = Sequence[tuple[NoticeCode, str]]
"""The notices for which a trial is held as it starts."""

log = logging.getLogger(__name__)

_STANDING = Scenario(name="standing")
_notice = func.json_build_object("code", notices.c.code, "detail", notices.c.detail)
_own_deadline = deadlines.c.trial_id == trials.c.id
_TRIALS = select(
    trials,
    clock.label("now"),
    (closing.occupies & closing.lapsed).label("lapsed"),
    select(func.json_agg(aggregate_order_by(_notice, notices.c.code, notices.c.position)))
    .where(notices.c.trial_id == trials.c.id)
    .label("notices"),
    select(func.json_object_agg(deadlines.c.worker_id, deadlines.c.at)).where(_own_deadline).label("deadlines"),
    select(func.array_agg(aggregate_order_by(deadlines.c.worker_id, deadlines.c.worker_id)))
    .where(_own_deadline, deadlines.c.at <= func.least(clock, trials.c.ended_at))
    .label("late_workers"),
).where(trials.c.project == bindparam("project", type_=Text))
_TRIAL = _TRIALS.where(trials.c.id == bindparam("trial"))
_NEW = insert(trials).values(created_at=clock)
_NEW_HELD = _NEW.values(status=Status.HELD.value, ended_at=clock, frozen_at=clock)
_NEW_WAITING = _NEW.values(status=Status.WAITING.value, expires_at=clock + LONGEST_WAIT)
_CHANGE = update(trials).where(trials.c.id == bindparam("trial"))
_KEEP_EVIDENCE = _CHANGE.where(trials.c.evidence.is_(None))
_STOP_CLOCK = _CHANGE.where(trials.c.status == Status.OPEN.value, trials.c.expires_at > clock).values(
    expires_at=func.greatest(trials.c.expires_at, clock + CLOSING_TIME), released_at=clock
)
_TAKES_NOTICES = select(trials.c.id).where(
    trials.c.id == bindparam("trial"), trials.c.frozen_at.is_(None), trials.c.status != Status.CANCELLED.value
)
_NOW = select(clock)


class Trials:
    """A project's trials, each returned as its row with its notices and deadlines."""

    def __init__(self, database: Database, identity: Identity, seal: Seal) -> None:
        self._database, self._identity, self._seal = database, identity, seal

    def get(self, trial_id: str) -> Row[Any]:
        with self._database.transaction() as connection:
            return self._current(connection, trial_id)

    def now(self) -> datetime:
        with self._database.transaction() as connection:
            moment: datetime = connection.execute(_NOW).scalar_one()
        return moment

    def latest(self, world: str | None, limit: int) -> list[Row[Any]]:
        query = _TRIALS.where(trials.c.world == world) if world else _TRIALS
        with self._database.transaction() as connection:
            query = query.order_by(trials.c.created_at.desc()).limit(limit)
            found = connection.execute(query, {"project": self._identity.project}).all()
        return [self.get(trial.id) if trial.lapsed else trial for trial in found]

    def start(self, world_name: str, scenario: Scenario | None, trial_id: str, holds: Holds = ()) -> Row[Any]:
        """Start a trial in place of the standing one. With no scenario, go back to a standing trial."""
        with self._database.transaction() as connection:
            world = worlds.find(connection, self._identity.scope, world_name, lock=True)
            from_evaluation = any("sandbox" in own for own in world.services.values())
            from_evaluation |= not (world.url or self._seal.contract.services)
            if from_evaluation and self._identity.manifest_digest is None:
                raise ConflictError(
                    f'the world "{world_name}" was made in evaluation mode, and this sidecar is not in it'
                )
            if (occupant := self._occupant(connection, world)) and not occupant.standing:
                raise ConflictError(
                    f'trial {occupant.id} is {occupant.status} in "{world_name}". Close or cancel it first.'
                )
            return self._current(connection, self._create(connection, world, scenario, trial_id, holds))

    def register_default(self, location: Location) -> str:
        """What `serve` does at its start. Returns the world's id."""
        with self._database.transaction() as connection:
            worlds.create(connection, self._identity.scope, DEFAULT, location, replace=True)
            world = worlds.find(connection, self._identity.scope, DEFAULT, lock=True)
            occupant = self._occupant(connection, world)
            if occupant and not self._is_ours(occupant):
                closing.end(connection, occupant.id, Status.CANCELLED)
                closing.note(connection, occupant.id, NoticeCode.SEAL_CHANGED, "the door restarted on another seal")
                self._create(connection, world, None, str(uuid4()))
            elif not occupant and not world.had_started:
                self._create(connection, world, None, str(uuid4()))
            elif not occupant:
                log.warning("no trial is open, so calls are refused until `worlddoor trial start [--standing]`")
            return str(world.id)

    def admit(self, trial_id: str, evaluation: Evaluation) -> Row[Any]:
        """Consume a checked attempt, and open the trial that waits for it."""
        with self._database.transaction() as connection:
            closing.lock(connection, trial_id)
            attempt = insert(attempts).values(id=evaluation.attempt_id, trial_id=trial_id, consumed_at=clock)
            if not connection.scalar(attempt.on_conflict_do_nothing().returning(attempts.c.id)):
                raise ConflictError(f"{evaluation.attempt_id} has been used already")
            trial = self._current(connection, trial_id)
            if trial.status != Status.WAITING or not self._is_ours(trial):
                raise ConflictError(f"trial {trial_id} is {trial.status}, and not waiting under this seal and manifest")
            scenario = Scenario.model_validate(trial.scenario)
            now = self._open(connection, trial_id, scenario)
            left = (datetime.fromisoformat(evaluation.expires_at) - now).total_seconds()
            if left <= 0:
                raise EvidenceError(f"the attempt expired at {evaluation.expires_at}")
            if left < scenario.timeout_seconds:
                timeout = f"the scenario's timeout of {scenario.timeout_seconds:g} s"
                raise EvidenceError(f"the attempt expires in {left:.0f} s, which is shorter than {timeout}")
            connection.execute(_CHANGE, {"trial": trial_id, "evaluation": evaluation.model_dump()})
            return self._current(connection, trial_id)

    def begin_turn(self, trial_id: str, number: int) -> Row[Any]:
        with self._database.transaction() as connection:
            self._lock_open(connection, trial_id)
            connection.execute(_CHANGE, {"trial": trial_id, "turn": number})
            return self._current(connection, trial_id)

    def expire_worker(self, trial_id: str, worker_id: str) -> Row[Any]:
        with self._database.transaction() as connection:
            self._lock_open(connection, trial_id)
            deadline = insert(deadlines).values(trial_id=trial_id, worker_id=worker_id, at=clock)
            sooner = {"at": func.least(deadlines.c.at, deadline.excluded.at)}
            connection.execute(deadline.on_conflict_do_update(index_elements=["trial_id", "worker_id"], set_=sooner))
            return self._current(connection, trial_id)

    def stop_clock(self, trial_id: str) -> Row[Any]:
        """The agent is done, so the time that the harness still needs must not make the trial expire."""
        with self._database.transaction() as connection:
            self._read(connection, trial_id)
            closing.lock(connection, trial_id)
            connection.execute(_STOP_CLOCK, {"trial": trial_id})
            return self._current(connection, trial_id)

    def finish(self, trial_id: str, status: Status) -> Row[Any]:
        """End a trial and freeze it. Safe to repeat."""
        with self._database.transaction() as connection:
            self._read(connection, trial_id)
            if closing.end(connection, trial_id, status) and (problem := self._seal.lists.problem()):
                closing.note(connection, trial_id, NoticeCode.SEAL_UNREADABLE, problem)
        closing.freeze(self._database, trial_id)
        return self.get(trial_id)

    def frozen(self, trial_id: str) -> Row[Any]:
        """A trial that has ended, once its rows are final."""
        trial = self.get(trial_id)
        if trial.ended_at is None:
            raise ConflictError(f"trial {trial_id} is still {trial.status}. Close it first.")
        return trial if trial.frozen_at else self.finish(trial_id, Status(trial.status))

    def unended(self, trial_ids: Collection[str]) -> set[str]:
        with self._database.transaction() as connection:
            return set(connection.scalars(select(trials.c.id).where(trials.c.id.in_(trial_ids), closing.occupies)))

    def note(self, trial_id: str, code: NoticeCode, detail: str, position: int) -> None:
        """Add a notice, unless the trial's are final, or it was cancelled and its calls were cut off for that."""
        with self._database.transaction() as connection:
            closing.lock(connection, trial_id)
            if connection.scalar(_TAKES_NOTICES, {"trial": trial_id}):
                closing.note(connection, trial_id, code, detail, position)

    def keep_evidence(self, trial_id: str, evidence: dict[str, Any]) -> None:
        with self._database.transaction() as connection:
            if not connection.execute(_KEEP_EVIDENCE, {"trial": trial_id, "evidence": evidence}).rowcount:
                raise ConflictError(f"trial {trial_id} has its result already")

    def remove_world(self, name: str, status: Status) -> str:
        """End a world's tokens for good, and its trial with this status. Returns the world's id."""
        with self._database.transaction() as connection:
            world = worlds.find(connection, self._identity.scope, name, lock=True)
            ended = world.trial_id and closing.end(connection, world.trial_id, status)
            worlds.remove(connection, world.id)
        if ended:
            closing.freeze(self._database, world.trial_id)
        return str(world.id)

    def _read(self, connection: Connection, trial_id: str) -> Row[Any]:
        if trial := connection.execute(_TRIAL, {"project": self._identity.project, "trial": trial_id}).first():
            return trial
        raise NotFoundError(f'no trial has the id "{trial_id}"')

    def _current(self, connection: Connection, trial_id: str) -> Row[Any]:
        trial = self._read(connection, trial_id)
        if trial.lapsed:
            closing.end(connection, trial_id, Status.EXPIRED)
            return self._read(connection, trial_id)
        return trial

    def _lock_open(self, connection: Connection, trial_id: str) -> None:
        closing.lock(connection, trial_id)
        if (status := self._current(connection, trial_id).status) != Status.OPEN:
            raise ConflictError(f"trial {trial_id} is {status}, not open")

    def _occupant(self, connection: Connection, world: Row[Any]) -> Row[Any] | None:
        try:
            trial = self._current(connection, world.trial_id) if world.trial_id else None
        except NotFoundError:
            return None  # pruned
        return trial if trial and trial.ended_at is None else None

    def _is_ours(self, trial: Row[Any]) -> bool:
        own = self._identity
        return bool(trial.seal_digest == own.seal_digest and trial.manifest_digest == own.manifest_digest)

    def _create(
        self, connection: Connection, world: Row[Any], given: Scenario | None, trial_id: str, holds: Holds = ()
    ) -> str:
        scenario, identity = given or _STANDING, self._identity
        if missing := self._seal.unenforced(deadlines=bool(scenario.budgets(self._seal.contract))):
            detail = f"the trial relies on {' and '.join(missing)}, which the seal lacks. Seal the contract again."
            holds = [(NoticeCode.WORKER_LIMITS_NOT_ENFORCED, detail), *holds]
        document = scenario.document()
        row = asdict(identity) | {"id": trial_id, "world_id": world.id, "world": world.name, "standing": given is None}
        row |= {"scenario": document, "scenario_digest": digest(document)}
        row["servers"] = worlds.servers(world, identity, self._seal.contract.services)
        # A held trial replaces the standing one too, or the agent would go on without the limits that it was to have.
        if world.trial_id:
            closing.end(connection, world.trial_id, Status.CLOSED)
        worlds.occupy(connection, world, trial_id, standing=given is None)
        if holds:
            connection.execute(_NEW_HELD, row)
            for position, (code, detail) in enumerate(holds):
                closing.note(connection, trial_id, code, detail, position)
                log.warning("trial %s is held: %s", trial_id, detail)
            return trial_id

        dispatch_id = opaque_id("dispatch") if identity.manifest_digest else None
        connection.execute(_NEW_WAITING, row | {"dispatch_id": dispatch_id})
        self._store_scenario(connection, trial_id, scenario)
        if dispatch_id is None:
            self._open(connection, trial_id, given)
        return trial_id

    def _store_scenario(self, connection: Connection, trial_id: str, scenario: Scenario) -> None:
        """Write down what the scenario will make happen, where every replica counts it alike."""
        contract = self._seal.contract
        for position, entry in enumerate(scenario.faults):
            fault, listed = entry.fault(contract), ", ".join(entry.tools or ())
            counter: dict[str, Any] = {
                "label": f"faults[{position}], {fault.mode} on {entry.tool or entry.route or listed},",
                "mode": fault.mode.value,
                "reaches_world": fault.mode.reaches_world,
                "status": int(fault.status),
                "on_call": _listed(entry.on_call),
                "optional": entry.optional,
            }
            connection.execute(insert(faults), counter | {"trial_id": trial_id, "position": position})
        for position, stub in enumerate(scenario.stubs):
            counter = {"trial_id": trial_id, "position": position, "on_call": _listed(stub.on_call)}
            connection.execute(insert(stubs), counter)
        for position, step in enumerate(scenario.actor_steps):
            label = f"actor_steps[{position}], {step.tool} by {step.actor} on {step.on_tool},"
            connection.execute(insert(actor_steps), {"trial_id": trial_id, "position": position, "label": label})
        for position, (code, warning) in enumerate(scenario.warnings(contract)):
            closing.note(connection, trial_id, code, warning, position)

    def _open(self, connection: Connection, trial_id: str, scenario: Scenario | None) -> datetime:
        """Start the trial's clock, in the transaction that writes its deadlines. A standing trial has no limits."""
        heartbeat.mark_gone(connection, self._identity.scope)
        now: datetime = connection.execute(_NOW).scalar_one()
        expires_at = now + timedelta(seconds=scenario.timeout_seconds) if scenario else None
        opening = {"status": Status.OPEN.value, "started_at": now, "expires_at": expires_at}
        connection.execute(_CHANGE, {"trial": trial_id, **opening})
        budgets = scenario.budgets(self._seal.contract) if scenario else {}
        for worker_id, seconds in budgets.items():
            deadline = {"trial_id": trial_id, "worker_id": worker_id, "at": now + timedelta(seconds=seconds)}
            connection.execute(insert(deadlines), deadline)
        return now


def _listed(on_call: int | list[int] | None) -> list[int] | None:
    return [on_call] if isinstance(on_call, int) else on_call
