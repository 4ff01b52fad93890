"""Folders that a checkout keeps at its top, and a wheel carries as data."""

from pathlib import Path

_HERE = Path(__file__).resolve().parent
_ROOT = _HERE / "packaged-data" if (_HERE / "packaged-data").is_dir() else _HERE.parent

MIGRATIONS = _ROOT / "migrations"
RETURNS_EXAMPLE = _ROOT / "examples" / "returns"
