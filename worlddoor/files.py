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
        yield draft
        draft.replace(path)
    except OSError as error:
        if error.filename in (None, draft, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            draft.unlink()
