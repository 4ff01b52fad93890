"""The seal: a folder built from a contract, the same bytes every time, and the only thing that the door enforces."""

import json
from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from door.callers import Caller, Role
from door.decision import UnreadableListError
from sealing.config import contract as contracts
from sealing.config.contract import Contract
from sealing.crypto.canonical import sha256
from sealing.errors import BrokenSealError, InputError

FORMAT = 1
INDEX, CONTRACT, PERMISSIONS = "door.json", "contract.json", "permissions.json"
WORKER_PERMISSIONS, WORKER_DEADLINES = "worker_permissions", "worker_deadlines"


class _Index(BaseModel):
    files: dict[str, str]
    enforces: list[str] = []


def build(contract: Contract) -> dict[str, bytes]:
    """The seal's files, by name."""
    files = {CONTRACT: _dump(contract.model_dump(exclude_defaults=True))}
    if contract.workers or contract.actors:
        files[PERMISSIONS] = _dump(
            {
                "workers": {id: _actions(contract, Caller(Role.WORKER, id)) for id in contract.workers},
                "actors": {id: _actions(contract, Caller(Role.ACTOR, id)) for id in contract.actors},
            }
        )
    enforces = [WORKER_PERMISSIONS] * (len(contract.callers) > 1) + [WORKER_DEADLINES] * bool(contract.address_envs)
    digests = {name: sha256(data) for name, data in files.items()}
    return files | {INDEX: _dump({"format": FORMAT, "files": digests, "enforces": enforces})}


def write(contract: Contract, folder: Path) -> str:
    """Write the seal and return its digest. An earlier seal is replaced; no other file is."""
    files = build(contract)
    if not (folder / INDEX).exists() and (taken := [name for name in files if (folder / name).exists()]):
        raise InputError(f"{folder}: holds a {taken[0]} that is no seal's. Seal into a folder of its own.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if PERMISSIONS not in files and (folder / INDEX).exists():
            (folder / PERMISSIONS).unlink(missing_ok=True)
        for name, data in files.items():
            (folder / name).write_bytes(data)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from error
    return sha256(files[INDEX])


class AllowLists:
    """The allow-lists in `permissions.json`. They are valid only while the file on disk matches its digest."""

    def __init__(self, data: bytes | None, path: Path | None) -> None:
        self._digest = sha256(data or b"")
        self._path = path if data else None
        self._seen: tuple[int, ...] = ()
        self._problem: str | None = None
        self._routes: dict[tuple[Caller, str | None], set[str]] = defaultdict(set)
        for role in (Role.WORKER, Role.ACTOR):
            for id, actions in json.loads(data or b"{}").get(f"{role}s", {}).items():
                for action in actions:
                    self._routes[Caller(role, id), action.get("service")].add(f"{action['method']} {action['route']}")

    def of(self, caller: Caller, service: str | None = None) -> Set[str]:
        if problem := self.problem():
            raise UnreadableListError(problem)
        return self._routes.get((caller, service), frozenset())

    def problem(self) -> str | None:
        """Why the lists cannot be used now. Costs one `stat` unless the file has changed."""
        if self._path is None:
            return None
        try:
            stat = self._path.stat()
            if self._seen != (seen := (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)):
                intact = sha256(self._path.read_bytes()) == self._digest
                self._seen, self._problem = seen, None if intact else f"{PERMISSIONS} does not match its digest"
        except OSError as error:
            return _unreadable(PERMISSIONS, error)
        return self._problem


@dataclass(frozen=True)
class Seal:
    contract: Contract
    digest: str
    enforces: frozenset[str]
    lists: AllowLists

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open a seal's folder, or seal a contract file on the fly."""
        if not path.is_dir():
            return cls.of(contracts.load(path))
        try:
            return cls._from_files(_read(path), path.absolute() / PERMISSIONS)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise _broken(path, f"its files are not those of a seal ({type(error).__name__})") from error

    @classmethod
    def of(cls, contract: Contract) -> Self:
        return cls._from_files(build(contract), None)

    @classmethod
    def _from_files(cls, files: dict[str, bytes], permissions: Path | None) -> Self:
        contract = contracts.validate(json.loads(files[CONTRACT]), CONTRACT)
        enforces = frozenset(_Index.model_validate_json(files[INDEX]).enforces)
        if PERMISSIONS not in files:
            enforces -= {WORKER_PERMISSIONS}
        return cls(contract, sha256(files[INDEX]), enforces, AllowLists(files.get(PERMISSIONS), permissions))

    def unenforced(self, *, deadlines: bool) -> list[str]:
        """The worker limits that a trial relies on and this seal does not hold."""
        needed = [WORKER_PERMISSIONS] * bool(self.contract.address_envs) + [WORKER_DEADLINES] * deadlines
        return [limit for limit in needed if limit not in self.enforces]


def _read(folder: Path) -> dict[str, bytes]:
    files = {INDEX: _read_file(folder, INDEX)}
    index = json.loads(files[INDEX])
    if index["format"] > FORMAT:
        formats = f"format {index['format']}; this one reads {FORMAT}"
        raise InputError(f"{folder}: is from a newer worlddoor ({formats}). Upgrade, or seal again.")
    if index["format"] != FORMAT:
        raise _broken(folder, "unknown format")
    for name, digest in _Index.model_validate(index).files.items():
        files[name] = _read_file(folder, Path(name).name)
        if sha256(files[name]) != digest:
            raise _broken(folder, f"{name} does not match its digest")
    return files


def _read_file(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise _broken(folder, _unreadable(name, error)) from error


def _unreadable(name: str, error: OSError) -> str:
    return f"{name} is missing" if isinstance(error, FileNotFoundError) else f"{name} cannot be read ({error.strerror})"


def _broken(folder: Path, cause: str) -> BrokenSealError:
    return BrokenSealError(f"{folder}: {cause}. Seal the contract again.")


def _actions(contract: Contract, caller: Caller) -> list[dict[str, str]]:
    tools = [contract.tools_by_name[name] for name in sorted(set(contract.allowed_to(caller)))]
    return [
        {"method": tool.route.method, "route": tool.route.template}
        | ({"service": tool.service} if tool.service else {})
        for tool in tools
    ]


def _dump(value: Any) -> bytes:
    return json.dumps(value, indent=2, sort_keys=True).encode() + b"\n"
