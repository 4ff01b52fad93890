"""A trial that someone drives between `trial start` and `trial close --grade`, at a sidecar that is running."""

import json
import threading
from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from door.redaction import Redactor
from sealing.config import contract as contracts
from sealing.config import home
from sealing.config import scenario as scenarios
from sealing.config.seal import Seal
from sealing.crypto.canonical import digest
from sealing.errors import InputError, UnavailableError
from sealing.formats.evidence import Verifier
from sealing.formats.records import Record, Trial
from sealing.formats.results import ProcessFacts, Result
from worlddoor.bundle import Bundle
from worlddoor.client import Client
from worlddoor.files import replacing
from worlddoor.running import cases
from worlddoor.running.agents import AGENT, AgentFacts
from worlddoor.running.door import Door, DoorConfig
from worlddoor.running.hooks import Hooks
from worlddoor.running.plan import Plan, RunContext, scratch_folder
from worlddoor.running.recording import Recording, new_bundle
from worlddoor.running.services import WorldError, names, registered
from worlddoor.running.worlds import launchers


class _Beginning(Record):
    """What grading needs of a trial's start, and the door does not keep."""

    trial_id: str = ""
    folder: Path = Path()
    """The scenario's, where its files of checks are."""
    state_before: Any = None
    earlier_writes: Sequence[int] = ()
    failure: str | None = None
    """Why there is no first snapshot. That spoils only a grade, so the trial starts."""


def start(client: Client, world: str, file: Path) -> Trial:
    """Hand the world the scenario's fixture, take a first snapshot if there are checks, and open the trial."""
    data = Redactor(home.protected_literals()).value(scenarios.read(file))
    door, beginning = _door(client), _Beginning()
    contract = door.config.seal.contract
    scenario = scenarios.validate(data, contract, file)
    if scenario.fixture is not None and not any("reset" in contract.hooks_of(name) for name in names(contract)):
        raise InputError(f"{file}: fixture: needs a `reset` route among the contract's hooks")
    # If the world is taken, the door refuses below, and the trial that has it must not be disturbed.
    is_free = all(each.ended_at or each.standing for each in client.list_trials(world=world, limit=1))
    if is_free and (scenario.checks or scenario.fixture is not None):
        with _hooks(door, world, scenario.fixture) as (_, hooks):
            try:
                writes = hooks.wait_for_earlier_writes()
                if scenario.fixture is not None:
                    hooks.reset()
                beginning = _Beginning(state_before=hooks.snapshot(), earlier_writes=writes)
            except WorldError as error:
                if scenario.fixture is not None:
                    raise UnavailableError(str(error)) from error
                beginning = _Beginning(failure=str(error))
    trial = client.start_trial(world, data)
    if scenario.checks:
        beginning = beginning.model_copy(update={"trial_id": trial.trial_id, "folder": file.parent.absolute()})
        (path := _file_of(trial)).parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(json.dumps(beginning.model_dump(mode="json")))
    return trial


def grade(client: Client, trial_id: str, reply: str | None, out: Path) -> tuple[Bundle, Result]:
    """Close the trial if it is open, and write its signed bundle. A mistake is raised while it is still open."""
    door, trial = _door(client), client.get_trial(trial_id)
    if trial.manifest_digest:
        raise InputError("--grade: in evaluation mode, only whoever signed a trial's attempt can give it a result")
    if trial.seal_digest != door.config.seal.digest:
        raise InputError(f"--grade: trial {trial_id} ran under another seal than the sidecar has now")
    if trial.ended_at and json.loads(b64decode(client.evidence(trial_id)["payload"])).get("verdict"):
        raise InputError(f"--grade: trial {trial_id} has been graded. `worlddoor grade` grades its bundle again.")
    beginning = _beginning(trial)
    case = _case(client.scenario(trial_id), door, beginning.folder)
    if reply is None and (ids := [check.id for check in case.scenario.checks if check.reply_matches is not None]):
        raise InputError(f"--reply: the check {ids[0]} reads the agent's reply, so give it")
    bundle = new_bundle(out, case.scenario.name)
    with _hooks(door, trial.world) as (run, hooks):
        recording = Recording(run, case, bundle)
        with recording.noting_failures():
            if beginning.failure:
                raise WorldError(beginning.failure)
            # The world of a trial that has ended may have changed since.
            if trial.ended_at is None and case.scenario.checks:
                client.stop_clock(trial_id)
                recording.facts["earlier_writes"] = list(beginning.earlier_writes)
                recording.keep_state("state_before", beginning.state_before)
                hooks.wait_for_writes_of(trial_id)
                recording.keep_state("state_after", hooks.snapshot())
        agent = AgentFacts(reply or "", {AGENT: ProcessFacts(exit_code=0)})
        return bundle, recording.finish(client.close_trial(trial_id), agent, {}, world_unreachable=False)


def _door(client: Client) -> Door:
    """There is no file here to check the sidecar against, so its contract is taken on its word."""
    seal = Seal.of(contracts.validate(client.contract(), "the sidecar's contract"))
    config = DoorConfig(Path(), replace(seal, digest=client.health().seal_digest), None, None)
    return Door(config, client, Verifier(client.key().public_key), None, Redactor(home.protected_literals()), [], False)


@contextmanager
def _hooks(door: Door, world: str, fixture: Any = None) -> Iterator[tuple[RunContext, Hooks]]:
    plan = Plan(services=registered({}, door.config.seal.contract))
    with scratch_folder() as scratch, ExitStack() as cleanup:
        run = RunContext(door, plan, None, scratch, threading.Event())
        yield run, Hooks(run, launchers(run, cleanup), world, fixture)


def _case(document: Mapping[str, Any], door: Door, folder: Path) -> cases.Case:
    with chdir(folder if folder.is_dir() else Path()):
        return cases.load(document, door.config.seal.contract)


def _file_of(trial: Trial) -> Path:
    """One for each world, which its next trial replaces."""
    return home.made() / "trials" / f"{digest([trial.seal_digest, trial.world])}.json"


def _beginning(trial: Trial) -> _Beginning:
    """Empty if the trial was started in another way, or from another home."""
    with suppress(OSError, ValueError):
        if (found := _Beginning.model_validate(json.loads(_file_of(trial).read_bytes()))).trial_id == trial.trial_id:
            return found
    return _Beginning()
