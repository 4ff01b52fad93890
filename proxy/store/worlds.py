"""Worlds. Whatever changes a world or its trial first takes the world's row lock, as the recorder does."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, Row, bindparam, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from proxy.store.database import ConflictError, NotFoundError
from proxy.store.schema import worlds
from sealing.crypto.canonical import digest

DEFAULT = "default"
"""The name of the world that owns the bare address. To the recorder it also stands for that world's id."""

_INSERT = insert(worlds).on_conflict_do_nothing().returning(worlds.c.id)
_NEW = {c.name: c for c in insert(worlds).excluded["url", "headers", "operations", "services", "secrets", "revision"]}
_UPSERT = insert(worlds).on_conflict_do_update(index_elements=["scope", "name"], set_=_NEW).returning(worlds.c.id)
_FIND = select(worlds).where(worlds.c.scope == bindparam("scope"), worlds.c.name == bindparam("name"))
_LOCK = _FIND.with_for_update(key_share=True)
_CHANGE = update(worlds).where(worlds.c.id == bindparam("world"))
_DELETE = delete(worlds).where(worlds.c.id == bindparam("world"))


@dataclass(frozen=True, slots=True)
class Identity:
    """What a sidecar serves."""

    project: str  # the contract's name
    scope: str  # of its worlds' names: the project, or something of its own for a sidecar that is private to a run
    seal_digest: str
    manifest_digest: str | None
    key_id: str  # tells whether two sidecars have the same secret


@dataclass(frozen=True, slots=True)
class Location:
    """Where a world's calls go."""

    url: str | None
    headers: str | None  # encrypted
    operations: dict[str, str]
    services: dict[str, dict[str, str]] = field(default_factory=dict)  # as in `StoredWorld`
    secrets: str | None = None  # encrypted


def create(connection: Connection, scope: str, name: str, location: Location, *, replace: bool = False) -> str:
    """Return the new world's id. With `replace`, a world of that name keeps its id, and so its tokens."""
    row = asdict(location) | {"id": uuid4().hex, "scope": scope, "name": name, "revision": uuid4().hex}
    id: str | None = connection.scalar(_UPSERT if replace else _INSERT, row)
    if id is None:
        raise ConflictError(f'a world named "{name}" exists already')
    return id


def find(connection: Connection, scope: str, name: str, *, lock: bool = False) -> Row[Any]:
    if world := connection.execute(_LOCK if lock else _FIND, {"scope": scope, "name": name}).first():
        return world
    raise NotFoundError(f'no world is named "{name}"')


def servers(world: Row[Any], identity: Identity, services: Iterable[str]) -> dict[str, str]:
    """By service, or "" where there are none: a name that two worlds share if those calls go to the same place."""
    given = {name: own.get("url") or own.get("sandbox") for name, own in world.services.items()} | {"": world.url}
    sandboxes = digest([identity.manifest_digest, world.operations])
    return {name: (given.get(name) or f"{sandboxes}/{name}").rstrip("/") for name in list(services) or [""]}


def names(connection: Connection, scope: str) -> list[str]:
    return list(connection.scalars(select(worlds.c.name).where(worlds.c.scope == scope)))


def occupy(connection: Connection, locked: Row[Any], trial_id: str, *, standing: bool) -> None:
    changes = {"trial_id": trial_id, "had_started": locked.had_started or not standing, "revision": uuid4().hex}
    connection.execute(_CHANGE, {"world": locked.id, **changes})


def remove(connection: Connection, id: str) -> None:
    connection.execute(_DELETE, {"world": id})
