"""Trials, from their making to the evidence of their result. `closing` has how they end."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from door.outcomes import NoticeCode, Status
from proxy.store import closing, heartbeat, scenarios, worlds
from proxy.store.database import ConflictError, Connection, Database, NotFoundError
from proxy.store.worlds import DEFAULT, Identity, Location, WorldRow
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
_TRIALS = f"""
    SELECT id, world_id, world, status, standing, scenario, scenario_digest, seal_digest, manifest_digest, dispatch_id,
           evaluation, evidence, created_at, started_at, expires_at, ended_at, frozen_at,
           clock_timestamp() AS now, coalesce({closing.HAS_LAPSED}, false) AS lapsed,
           (SELECT coalesce(json_agg(json_build_object('code', code, 'detail', detail) ORDER BY code, position), '[]')
            FROM worlddoor.notices WHERE trial_id = t.id) AS notices,
           (SELECT coalesce(json_object_agg(worker_id, at), '{{}}')
            FROM worlddoor.deadlines WHERE trial_id = t.id) AS deadlines,
           ARRAY(SELECT worker_id FROM worlddoor.deadlines
                 WHERE trial_id = t.id AND at <= least(clock_timestamp(), t.ended_at) ORDER BY 1) AS late_workers
    FROM worlddoor.trials t WHERE project = %s"""
_BY_ID = f"{_TRIALS} AND id = %s"
_LATEST = f"{_TRIALS} AND world = coalesce(%s, world) ORDER BY created_at DESC LIMIT %s"
_UNENDED = f"SELECT id FROM worlddoor.trials t WHERE id = ANY (%s) AND {closing.OCCUPIES}"
_TAKES_NOTICES = "SELECT id FROM worlddoor.trials WHERE id = %s AND frozen_at IS NULL AND status <> 'cancelled'"
_ADD_WAITING = """
    INSERT INTO worlddoor.trials (
        id, project, scope, world_id, world, standing, scenario, scenario_digest, seal_digest, manifest_digest, key_id,
        servers, dispatch_id, status, created_at, expires_at)
    VALUES (%(id)s, %(project)s, %(scope)s, %(world_id)s, %(world)s, %(standing)s, %(scenario)s, %(scenario_digest)s,
            %(seal_digest)s, %(manifest_digest)s, %(key_id)s, %(servers)s, %(dispatch_id)s,
            'waiting', clock_timestamp(), clock_timestamp() + %(longest_wait)s)"""
_HOLD = """
    UPDATE worlddoor.trials SET status = 'held', expires_at = NULL, ended_at = created_at, frozen_at = created_at
    WHERE id = %s"""
_OPEN = "UPDATE worlddoor.trials SET status = 'open', started_at = %s, expires_at = %s WHERE id = %s"
_STOP_CLOCK = """
    UPDATE worlddoor.trials
    SET expires_at = greatest(expires_at, clock_timestamp() + %s), released_at = clock_timestamp()
    WHERE id = %s AND status = 'open' AND expires_at > clock_timestamp()"""
_KEEP_EVIDENCE = "UPDATE worlddoor.trials SET evidence = %s WHERE id = %s AND evidence IS NULL"
_CONSUME_ATTEMPT = "INSERT INTO worlddoor.attempts VALUES (%s, %s, clock_timestamp()) ON CONFLICT DO NOTHING"
_SET_DEADLINE = """
    INSERT INTO worlddoor.deadlines AS d VALUES (%s, %s, coalesce(%s, clock_timestamp()))
    ON CONFLICT (trial_id, worker_id) DO UPDATE SET at = least(d.at, excluded.at)"""


@dataclass(frozen=True, slots=True)
class TrialRow:
    id: str
    world_id: str
    world: str
    status: str
    standing: bool
    scenario: dict[str, Any]
    scenario_digest: str
    seal_digest: str
    manifest_digest: str | None
    dispatch_id: str | None
    evaluation: dict[str, Any] | None
    evidence: dict[str, Any] | None
    created_at: datetime
    started_at: datetime | None
    expires_at: datetime | None
    ended_at: datetime | None
    frozen_at: datetime | None
    now: datetime  # when this was read
    lapsed: bool  # its time has run out, though its status does not say so yet
    notices: list[dict[str, str]]
    deadlines: dict[str, str]
    late_workers: list[str]


class Trials:
    """A project's trials, each returned as its row with its notices and deadlines."""

    def __init__(self, database: Database, identity: Identity, seal: Seal) -> None:
        self._database, self._identity, self._seal = database, identity, seal

    def get(self, trial_id: str) -> TrialRow:
        with self._database.transaction() as connection:
            return self._current(connection, trial_id)

    def now(self) -> datetime:
        with self._database.transaction() as connection:
            moment: datetime = connection.value("SELECT clock_timestamp()")
        return moment

    def latest(self, world: str | None, limit: int) -> list[TrialRow]:
        with self._database.transaction() as connection:
            found = connection.rows(TrialRow, _LATEST, (self._identity.project, world or None, limit))
        return [self.get(trial.id) if trial.lapsed else trial for trial in found]

    def start(self, world_name: str, scenario: Scenario | None, trial_id: str, holds: Holds = ()) -> TrialRow:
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
            return world.id

    def admit(self, trial_id: str, evaluation: Evaluation) -> TrialRow:
        """Consume a checked attempt, and open the trial that waits for it."""
        with self._database.transaction() as connection:
            closing.lock(connection, trial_id)
            if not connection.execute(_CONSUME_ATTEMPT, (evaluation.attempt_id, trial_id)).rowcount:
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
            connection.execute(
                "UPDATE worlddoor.trials SET evaluation = %s WHERE id = %s", (evaluation.model_dump(), trial_id)
            )
            return self._current(connection, trial_id)

    def begin_turn(self, trial_id: str, number: int) -> TrialRow:
        with self._database.transaction() as connection:
            self._lock_open(connection, trial_id)
            connection.execute("UPDATE worlddoor.trials SET turn = %s WHERE id = %s", (number, trial_id))
            return self._current(connection, trial_id)

    def expire_worker(self, trial_id: str, worker_id: str) -> TrialRow:
        with self._database.transaction() as connection:
            self._lock_open(connection, trial_id)
            connection.execute(_SET_DEADLINE, (trial_id, worker_id, None))
            return self._current(connection, trial_id)

    def stop_clock(self, trial_id: str) -> TrialRow:
        """The agent is done, so the time that the harness still needs must not make the trial expire."""
        with self._database.transaction() as connection:
            self._read(connection, trial_id)
            closing.lock(connection, trial_id)
            connection.execute(_STOP_CLOCK, (CLOSING_TIME, trial_id))
            return self._current(connection, trial_id)

    def finish(self, trial_id: str, status: Status) -> TrialRow:
        """End a trial and freeze it. Safe to repeat."""
        with self._database.transaction() as connection:
            self._read(connection, trial_id)
            if closing.end(connection, trial_id, status) and (problem := self._seal.lists.problem()):
                closing.note(connection, trial_id, NoticeCode.SEAL_UNREADABLE, problem)
        closing.freeze(self._database, trial_id)
        return self.get(trial_id)

    def frozen(self, trial_id: str) -> TrialRow:
        """A trial that has ended, once its rows are final."""
        trial = self.get(trial_id)
        if trial.ended_at is None:
            raise ConflictError(f"trial {trial_id} is still {trial.status}. Close it first.")
        return trial if trial.frozen_at else self.finish(trial_id, Status(trial.status))

    def unended(self, trial_ids: Collection[str]) -> set[str]:
        with self._database.transaction() as connection:
            return set(connection.values(_UNENDED, [list(trial_ids)]))

    def note(self, trial_id: str, code: NoticeCode, detail: str, position: int) -> None:
        """Add a notice, unless the trial's are final, or it was cancelled and its calls were cut off for that."""
        with self._database.transaction() as connection:
            closing.lock(connection, trial_id)
            if connection.value(_TAKES_NOTICES, [trial_id]):
                closing.note(connection, trial_id, code, detail, position)

    def keep_evidence(self, trial_id: str, evidence: dict[str, Any]) -> None:
        with self._database.transaction() as connection:
            if not connection.execute(_KEEP_EVIDENCE, (evidence, trial_id)).rowcount:
                raise ConflictError(f"trial {trial_id} has its result already")

    def remove_world(self, name: str, status: Status) -> str:
        """End a world's tokens for good, and its trial with this status. Returns the world's id."""
        with self._database.transaction() as connection:
            world = worlds.find(connection, self._identity.scope, name, lock=True)
            ended = world.trial_id and closing.end(connection, world.trial_id, status)
            worlds.remove(connection, world.id)
        if ended and world.trial_id:
            closing.freeze(self._database, world.trial_id)
        return world.id

    def _read(self, connection: Connection, trial_id: str) -> TrialRow:
        for trial in connection.rows(TrialRow, _BY_ID, (self._identity.project, trial_id)):
            return trial
        raise NotFoundError(f'no trial has the id "{trial_id}"')

    def _current(self, connection: Connection, trial_id: str) -> TrialRow:
        trial = self._read(connection, trial_id)
        if trial.lapsed:
            closing.end(connection, trial_id, Status.EXPIRED)
            return self._read(connection, trial_id)
        return trial

    def _lock_open(self, connection: Connection, trial_id: str) -> None:
        closing.lock(connection, trial_id)
        if (status := self._current(connection, trial_id).status) != Status.OPEN:
            raise ConflictError(f"trial {trial_id} is {status}, not open")

    def _occupant(self, connection: Connection, world: WorldRow) -> TrialRow | None:
        try:
            trial = self._current(connection, world.trial_id) if world.trial_id else None
        except NotFoundError:
            return None  # pruned
        return trial if trial and trial.ended_at is None else None

    def _is_ours(self, trial: TrialRow) -> bool:
        own = self._identity
        return trial.seal_digest == own.seal_digest and trial.manifest_digest == own.manifest_digest

    def _create(
        self, connection: Connection, world: WorldRow, given: Scenario | None, trial_id: str, holds: Holds = ()
    ) -> str:
        scenario, identity = given or _STANDING, self._identity
        if missing := self._seal.unenforced(deadlines=bool(scenario.budgets(self._seal.contract))):
            detail = f"the trial relies on {' and '.join(missing)}, which the seal lacks. Seal the contract again."
            holds = [(NoticeCode.WORKER_LIMITS_NOT_ENFORCED, detail), *holds]
        # A held trial replaces the standing one too, or the agent would go on without the limits that it was to have.
        if world.trial_id:
            closing.end(connection, world.trial_id, Status.CLOSED)
        worlds.occupy(connection, world, trial_id, standing=given is None)
        document, waits = scenario.document(), identity.manifest_digest and not holds
        row = asdict(identity) | {"id": trial_id, "world_id": world.id, "world": world.name, "standing": given is None}
        row |= {"scenario": document, "scenario_digest": digest(document), "longest_wait": LONGEST_WAIT}
        row["servers"] = worlds.servers(world, identity, self._seal.contract.services)
        connection.execute(_ADD_WAITING, row | {"dispatch_id": opaque_id("dispatch") if waits else None})
        for position, (code, detail) in enumerate(holds or scenario.warnings(self._seal.contract)):
            closing.note(connection, trial_id, code, detail, position)
        for _, detail in holds:
            log.warning("trial %s is held: %s", trial_id, detail)
        if holds:
            connection.execute(_HOLD, [trial_id])
            return trial_id
        scenarios.store(connection, trial_id, scenario)
        if not waits:
            self._open(connection, trial_id, given)
        return trial_id

    def _open(self, connection: Connection, trial_id: str, scenario: Scenario | None) -> datetime:
        """Start the trial's clock, in the transaction that writes its deadlines. A standing trial has no limits."""
        heartbeat.mark_gone(connection, self._identity.scope)
        now: datetime = connection.value("SELECT clock_timestamp()")
        expires_at = now + timedelta(seconds=scenario.timeout_seconds) if scenario else None
        connection.execute(_OPEN, (now, expires_at, trial_id))
        for worker_id, seconds in scenario.budgets(self._seal.contract).items() if scenario else ():
            connection.execute(_SET_DEADLINE, (trial_id, worker_id, now + timedelta(seconds=seconds)))
        return now
