"""Scenarios, each with its files of Python checks, all read and checked before anything runs."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from door import values
from door.redaction import Redactor
from sealing.config import documents, home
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
    folder: Path = Path()  # where its simulated user runs


@dataclass(frozen=True, slots=True)
class Line:
    """One scenario of a `.jsonl` file."""

    file: Path
    number: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    def read(self) -> dict[str, Any]:
        try:
            data = json.loads(self.text, object_pairs_hook=values.unique_keys)
        except json.JSONDecodeError as error:
            cause = f"{error.msg} at column {error.colno}. A .jsonl file has one whole scenario on each line."
            raise InputError(f"{self}: is not valid JSON: {cause}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self}: is not valid JSON: {error}") from error
        if not isinstance(data, dict):
            raise InputError(f"{self}: should be a table of keys and values")
        return {"name": f"{self.file.stem}-{self.number}", **data}


Source = Path | Line | Mapping[str, Any]


def load(source: Source, contract: Contract) -> Case:
    """A scenario's file, or its keys. Files of checks are relative to the scenario, or else to the working folder."""
    if isinstance(source, Path):
        data, folder, own = scenarios.read(source), source.parent, [source]
    elif isinstance(source, Line):
        data, folder, own = source.read(), source.file.parent, [source.file]
    else:
        data, folder, own = dict(source), Path(), []
    place = source if own else "scenario"
    # Read back from its document, so that it is graded here exactly as it will be from the bundle.
    scenario = Scenario.model_validate(scenarios.validate(data, contract, place).document())
    names = dict.fromkeys(check.python.rpartition(":")[0] for check in scenario.checks if check.python)
    try:
        sources = {name: (folder / name).read_bytes() for name in names}
    except OSError as error:
        raise InputError(f"{place}: the file of checks {error.filename} cannot be read: {error.strerror}") from error
    if protected := list(_protected(scenario, sources)):
        why = "holds a protected literal, which no bundle may keep. Only `name`, `input` and `turns` can do without."
        raise InputError(*(f"{place}: {part}: {why}" for part in protected))
    return Case(scenario, sources, [*own, *(folder / name for name in names)], str(place), folder)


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
            raise InputError(f"{path}: holds no .toml or .json scenario. A .jsonl file must be named itself.")
        found |= {file.resolve(): file for file in named}
    return list(found.values())


def sources(files: Iterable[Path]) -> Iterator[Source]:
    """Each file, or each line of it if it is `.jsonl`."""
    for file in files:
        if file.suffix.lower() != ".jsonl":
            yield file
            continue
        # Not `splitlines`, which also splits at characters that a JSON string may hold.
        numbered = enumerate(documents.read_text(file).split("\n"), 1)
        if not (lines := [Line(file, number, text) for number, text in numbered if text.strip()]):
            raise InputError(f"{file}: holds no scenario")
        yield from lines


def load_all(sources: Iterable[Source], contract: Contract) -> tuple[list[Case], list[str]]:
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
