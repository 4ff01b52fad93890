"""The user's private folder, and the secrets that come from it or from the environment."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from sealing.errors import InputError

CONTROL_URL_VARIABLE = "WORLDDOOR_CONTROL_URL"

SHORTEST_EVALUATION_SECRET = 32


def path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.environ.get("WORLDDOOR_HOME") or f"{state}/worlddoor").expanduser().resolve()


def made() -> Path:
    """Return the folder, and create it as private if it is missing. An existing folder keeps its mode."""
    home = path()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"WORLDDOOR_HOME: {home} cannot be made: {error.strerror}") from error
    return home


def secret(*, create: bool = True) -> str:
    """What channel tokens and the signing key derive from."""
    return _setting("WORLDDOOR_SECRET", "secret", create)


def control_token() -> str:
    return _setting("WORLDDOOR_CONTROL_TOKEN", "control-token", create=True)


def evaluation_secret(given: str | None = None) -> str:
    value = given or os.environ.get("WORLDDOOR_EVALUATION_SECRET", "")
    if len(value) < SHORTEST_EVALUATION_SECRET:
        state = "is too short" if value else "is not set"
        raise InputError(
            f"WORLDDOOR_EVALUATION_SECRET {state}: it needs {SHORTEST_EVALUATION_SECRET} characters or more"
        )
    return value


def protected_literals() -> list[str]:
    """Text to keep out of the log, bundles and evidence: one literal on each line of the setting."""
    return [line.strip() for line in os.environ.get("WORLDDOOR_PROTECTED_LITERALS", "").splitlines() if line.strip()]


def _setting(variable: str, name: str, create: bool) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    file = path() / name
    try:
        if not file.exists():
            if not create:
                raise InputError(f"{variable} is not set, and {path()} holds no {name}")
            _generate(file)
        value = file.read_text().strip()
    except OSError as error:
        raise InputError(f"{file} cannot be used: {error.strerror}. Set WORLDDOOR_HOME or {variable}.") from error
    if not value:
        raise InputError(f"{file} is empty. Delete it to have a new one made, or set {variable}.")
    return value


def _generate(file: Path) -> None:
    """Create the file atomically, so that commands which start at the same time all read the same value."""
    with tempfile.NamedTemporaryFile("w", dir=made()) as draft, suppress(FileExistsError):
        draft.write(secrets.token_urlsafe(32))
        draft.flush()
        os.link(draft.name, file)
