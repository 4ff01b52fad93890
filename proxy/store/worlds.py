"""Worlds. Whatever changes a world or its trial first takes the world's row lock, as the recorder does."""

from dataclasses import asdict, dataclass
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, Row, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from proxy.store.database import ConflictError, NotFoundError
from proxy.store.schema import worlds

DEFAULT = "default"
"""The name of the world that owns the bare address. To the recorder it also stands for that world's id."""


@dataclass(frozen=True, slots=True)
class Identity:
    """What a sidecar serves."""

    project: str  # the contract's name
    scope: str  # of its worlds' names: the project, or something of its own for a sidecar that is private to a run
    seal_digest: str
    manifest_digest: str | None


@dataclass(frozen=True, slots=True)
class Location:
    """Where a world's calls go."""

    url: str | None
    headers: str | None  # encrypted
    operations: dict[str, str]


def create(connection: Connection, scope: str, name: str, location: Location, *, replace: bool = False) -> str:
    """Return the new world's id. With `replace`, a world of that name keeps its id, and so its tokens."""
    values = asdict(location) | {"revision": uuid4().hex}
    row = insert(worlds).values(id=uuid4().hex, scope=scope, name=name, **values)
    row = (
        row.on_conflict_do_update(index_elements=["scope", "name"], set_=values)
        if replace
        else row.on_conflict_do_nothing()
    )
    id: str | None = connection.scalar(row.returning(worlds.c.id))
    if id is None:
        raise ConflictError(f'a world named "{name}" exists already')
    return id


def find(connection: Connection, scope: str, name: str, *, lock: bool = False) -> Row[Any]:
    query = select(worlds).where(worlds.c.scope == scope, worlds.c.name == name)
    if world := connection.execute(query.with_for_update(key_share=True) if lock else query).first():
        return world
    raise NotFoundError(f'no world is named "{name}"')


def names(connection: Connection, scope: str) -> list[str]:
    return list(connection.scalars(select(worlds.c.name).where(worlds.c.scope == scope)))


def occupy(connection: Connection, id: str, trial_id: str, *, standing: bool) -> None:
    had_started = worlds.c.had_started if standing else True
    changes = {"trial_id": trial_id, "had_started": had_started, "revision": uuid4().hex}
    connection.execute(update(worlds).where(worlds.c.id == id).values(changes))


def remove(connection: Connection, id: str) -> None:
    connection.execute(delete(worlds).where(worlds.c.id == id))
