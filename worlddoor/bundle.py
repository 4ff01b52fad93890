"""A bundle is the folder in which one trial is saved. Grading, reporting and verifying read nothing else."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from door import values
from sealing.config.scenario import Scenario
from sealing.crypto.canonical import canonical, sha256
from sealing.errors import EvidenceError, InputError
from sealing.formats import envelopes, results
from sealing.formats.records import MAX_RESULT_BYTES, Row
from sealing.formats.results import Result
from worlddoor.files import replacing

ACTIONS, EVIDENCE, RESULT, SCENARIO, CHECKS = "actions.jsonl", "evidence.json", "result.json", "scenario.json", "checks"
MAX_BYTES = MAX_RESULT_BYTES
"""The largest file that is read whole, and the largest row."""

# Indenting would double a large snapshot, which nobody reads by eye.
_LARGEST_INDENTED = 256 * 1024

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Bundle:
    """Reads and writes a bundle's files. A file that cannot be read raises EvidenceError."""

    folder: Path

    def raw_rows(self) -> Iterator[dict[str, Any]]:
        """The rows as they were signed, one at a time."""
        try:
            with self._open(ACTIONS) as file:
                for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES), b""), 1):
                    if line.strip():
                        yield _object(line, f"line {number} of {ACTIONS}")
        except OSError as error:
            raise EvidenceError(f"{ACTIONS} cannot be read: {error.strerror}") from error

    def rows(self) -> Iterator[Row]:
        return (_record(Row, row, ACTIONS) for row in self.raw_rows())

    def raw(self, name: str) -> dict[str, Any]:
        return _object(self._read(name, MAX_BYTES), name)

    def result(self) -> Result:
        return as_result(self.raw(RESULT))

    def scenario(self) -> Scenario:
        return _record(Scenario, self.raw(SCENARIO), SCENARIO)

    def evidence(self) -> bytes:
        return self._read(EVIDENCE, envelopes.MAX_BYTES)

    def check_sources(self, digests: Mapping[str, str]) -> dict[str, bytes]:
        """The files of Python checks, by the scenario's names for them, if each is still the one that was pinned."""
        sources = {name: self._read(f"{CHECKS}/{Path(digest).name}.py", MAX_BYTES) for name, digest in digests.items()}
        for name, source in sources.items():
            if sha256(source) != digests[name]:
                raise EvidenceError(f"the check file {name} was changed")
        return sources

    def write(self, name: str, value: Mapping[str, Any]) -> None:
        members = {key: _laid_out(member) for key, member in value.items()}
        with replacing(self.folder / name) as draft:
            draft.write_bytes(orjson.dumps(members, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))

    def write_rows(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Each line is canonical, so the file's SHA-256 is the evidence's `rows_digest`."""
        with replacing(self.folder / ACTIONS) as draft, draft.open("wb") as file:
            file.writelines(canonical(row) + b"\n" for row in rows)

    def pin(self, source: bytes) -> str:
        """Keep a file of Python checks, and return its digest."""
        (self.folder / CHECKS).mkdir(exist_ok=True)
        with replacing(self.folder / CHECKS / f"{sha256(source)}.py") as draft:
            draft.write_bytes(source)
        return sha256(source)

    def _open(self, name: str) -> BinaryIO:
        """Open only a regular file: a named pipe in someone else's bundle would block for ever."""
        if (path := self.folder / name).exists() and not path.is_file():
            raise EvidenceError(f"{name} is not a plain file")
        return path.open("rb")

    def _read(self, name: str, limit: int) -> bytes:
        try:
            with self._open(name) as file:
                data = file.read(min(limit, (self.folder / name).stat().st_size) + 1)
        except OSError as error:
            raise EvidenceError(f"{name} cannot be read: {error.strerror}") from error
        if len(data) > limit:
            raise EvidenceError(f"{name} is larger than {limit} bytes")
        return data


def find(folder: Path) -> list[Bundle]:
    """The folder itself if it is a bundle, and otherwise the bundles directly inside it."""
    for folders in ([folder], sorted(folder.glob("*/"))):
        if found := [f for f in folders if any((f / name).exists() for name in (ACTIONS, EVIDENCE, RESULT))]:
            return list(map(Bundle, found))
    raise InputError(f"{folder}: is not a bundle, and contains none. A bundle is a folder with a {RESULT}.")


def as_result(raw: dict[str, Any]) -> Result:
    if isinstance(format := raw.get("format"), int) and format > results.FORMAT:
        raise EvidenceError(f"the bundle is from a newer worlddoor (format {format}). Upgrade to read it.")
    return _record(Result, raw, RESULT)


def _laid_out(member: Any) -> Any:
    compact = orjson.dumps(member)
    return orjson.Fragment(compact) if len(compact) > _LARGEST_INDENTED else member


def _object(data: bytes, place: str) -> dict[str, Any]:
    try:
        value = json.loads(data, object_pairs_hook=values.unique_keys)
    except (ValueError, RecursionError) as error:
        raise EvidenceError(f"{place} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise EvidenceError(f"{place} is not a JSON object")
    return value


def _record(model: type[M], value: dict[str, Any], place: str) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise EvidenceError(f"{place}: {'.'.join(map(str, error['loc']))}: {error['msg']}") from invalid
