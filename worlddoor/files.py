"""Writes a file so that no reader ever finds a part of it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write to, which then takes the place of `path`. An OSError names `path`."""
    draft = path.with_name(f".{secrets.token_hex(4)}.draft")
    try:
        with _naming(path, draft):
            yield draft
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """`replacing`, for a path that the user chose. A link or a device, such as /dev/stdout, is written through."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_special = path.is_symlink() or (path.exists() and not path.is_file())
    with _naming(path, path) if is_special else replacing(path) as draft:
        yield draft


@contextmanager
def _naming(path: Path, draft: Path) -> Iterator[Path]:
    try:
        yield draft
    except OSError as error:
        if error.filename in (None, draft, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
