"""Scenarios, each with its files of Python checks, all read and checked before anything runs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from door.redaction import Redactor
from sealing.config import home
from sealing.config import scenario as scenarios
from sealing.config.contract import Contract
from sealing.config.scenario import Scenario
from sealing.config.settings import FILE_NAME
from sealing.errors import InputError


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    check_sources: dict[str, bytes]
    files: list[Path]  # all that it was read from
    place: str  # for errors


def load(source: Path | Mapping[str, Any], contract: Contract) -> Case:
    """A scenario's file, or its keys. Files of checks are relative to the scenario, or else to the working folder."""
    if isinstance(source, Path):
        data, folder, own = scenarios.read(source), source.parent, [source]
    else:
        data, folder, own = dict(source), Path(), []
    place = source if isinstance(source, Path) else "scenario"
    # Read back from its document, so that it is graded here exactly as it will be from the bundle.
    scenario = Scenario.model_validate(scenarios.validate(data, contract, place).document())
    names = dict.fromkeys(check.python.rpartition(":")[0] for check in scenario.checks if check.python)
    try:
        sources = {name: (folder / name).read_bytes() for name in names}
    except OSError as error:
        raise InputError(f"{place}: the file of checks {error.filename} cannot be read: {error.strerror}") from error
    if protected := list(_protected(scenario, sources)):
        why = "holds a protected literal, which no bundle may keep. Only `name` and `input` can do without theirs."
        raise InputError(*(f"{place}: {part}: {why}" for part in protected))
    return Case(scenario, sources, [*own, *(folder / name for name in names)], str(place))


def _protected(scenario: Scenario, sources: Mapping[str, bytes]) -> Iterator[str]:
    """The parts that would act or grade otherwise once redacted."""
    redactor, document = Redactor(home.protected_literals()), scenario.document()
    for key in ("faults", "stubs", "actor_steps", "checks"):
        yield from (f"{key}[{at}]" for at, part in enumerate(document.get(key, ())) if redactor.value(part) != part)
    if redactor.value(scenario.fixture) != scenario.fixture:
        yield "fixture"
    yield from (name for name, source in sources.items() if redactor.data(source) != source)


def files(paths: Iterable[Path], others: Iterable[Path]) -> list[Path]:
    """The scenarios that these files and folders name. `others`, such as the contract, may lie among them."""
    skipped = {path.resolve() for path in others}
    found: dict[Path, Path] = {}
    for path in paths:
        named = [path]
        if path.is_dir():
            named = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in (".toml", ".json"))
            named = [file for file in named if file.resolve() not in skipped and file.name != FILE_NAME]
        if not named:
            raise InputError(f"{path}: holds no .toml or .json scenario")
        found |= {file.resolve(): file for file in named}
    return list(found.values())


def load_all(sources: Iterable[Path | Mapping[str, Any]], contract: Contract) -> tuple[list[Case], list[str]]:
    """Those that can be read, and the problems of the others."""
    cases: dict[str, Case] = {}
    problems: list[str] = []
    for source in sources:
        try:
            case = load(source, contract)
        except InputError as error:
            problems += error.problems
            continue
        if (first := cases.setdefault(case.scenario.name, case)) is not case:
            problems.append(f'{case.place}: name: {first.place} is named "{case.scenario.name}" too')
    return list(cases.values()), problems
