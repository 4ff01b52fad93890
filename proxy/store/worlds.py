"""Worlds. Whatever changes a world or its trial first takes the world's row lock, as the recorder does."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from uuid import uuid4

from proxy.store.database import ConflictError, Connection, NotFoundError
from sealing.crypto.canonical import digest

DEFAULT = "default"
"""The name of the world that owns the bare address. To the recorder it also stands for that world's id."""

_INSERT = """
    INSERT INTO worlddoor.worlds (id, scope, name, url, headers, operations, services, secrets, revision)
    VALUES (%(id)s, %(scope)s, %(name)s, %(url)s, %(headers)s, %(operations)s, %(services)s, %(secrets)s, %(revision)s)
    ON CONFLICT (scope, name) DO"""
_ADD = f"{_INSERT} NOTHING RETURNING id"
_ADD_OR_REPLACE = f"""{_INSERT} UPDATE
    SET url = excluded.url, headers = excluded.headers, operations = excluded.operations, services = excluded.services,
        secrets = excluded.secrets, revision = excluded.revision
    RETURNING id"""
_FIND = """
    SELECT id, name, url, headers, operations, services, secrets, trial_id, had_started
    FROM worlddoor.worlds WHERE scope = %s AND name = %s"""
_OCCUPY = "UPDATE worlddoor.worlds SET trial_id = %s, had_started = had_started OR %s, revision = %s WHERE id = %s"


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


@dataclass(frozen=True, slots=True, kw_only=True)
class WorldRow(Location):
    id: str
    name: str
    trial_id: str | None  # its latest
    had_started: bool  # whether it has had a trial other than a standing one


def create(connection: Connection, scope: str, name: str, location: Location, *, replace: bool = False) -> str:
    """Return the new world's id. With `replace`, a world of that name keeps its id, and so its tokens."""
    row = asdict(location) | {"id": uuid4().hex, "scope": scope, "name": name, "revision": uuid4().hex}
    id: str | None = connection.value(_ADD_OR_REPLACE if replace else _ADD, row)
    if id is None:
        raise ConflictError(f'a world named "{name}" exists already')
    return id


def find(connection: Connection, scope: str, name: str, *, lock: bool = False) -> WorldRow:
    for world in connection.rows(WorldRow, f"{_FIND} FOR NO KEY UPDATE" if lock else _FIND, (scope, name)):
        return world
    raise NotFoundError(f'no world is named "{name}"')


def servers(world: WorldRow, identity: Identity, services: Iterable[str]) -> dict[str, str]:
    """By service, or "" where there are none: a name that two worlds share if those calls go to the same place."""
    given = {name: own.get("url") or own.get("sandbox") for name, own in world.services.items()} | {"": world.url}
    sandboxes = digest([identity.manifest_digest, world.operations])
    return {name: (given.get(name) or f"{sandboxes}/{name}").rstrip("/") for name in list(services) or [""]}


def names(connection: Connection, scope: str) -> list[str]:
    return connection.values("SELECT name FROM worlddoor.worlds WHERE scope = %s", [scope])


def occupy(connection: Connection, locked: WorldRow, trial_id: str, *, standing: bool) -> None:
    connection.execute(_OCCUPY, (trial_id, not standing, uuid4().hex, locked.id))


def remove(connection: Connection, id: str) -> None:
    connection.execute("DELETE FROM worlddoor.worlds WHERE id = %s", [id])
