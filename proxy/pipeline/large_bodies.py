"""Reads a large body in another process. A thread would not do, since parsing holds the interpreter for seconds."""

import asyncio
import os
from collections.abc import Callable, Mapping

from anyio import BrokenWorkerProcess, to_process

from door.messages import arguments, bodies, headers
from door.messages.arguments import Arguments
from door.messages.bodies import Body
from door.messages.requests import Request

LARGE_BYTES = 64 * 1024
_PART_BYTES, _OVERLAP_BYTES = 256 * 1024, 4096
_LOW_PRIORITY = 10


class ReaderError(Exception):
    """The other process ended, as it does if the machine runs out of memory."""


def may_be_large(request: Request) -> bool:
    return bool(request.body) and (
        len(request.body) >= LARGE_BYTES or bool(headers.get(request.headers, b"content-encoding"))
    )


async def in_any_part(data: bytes, has: Callable[[bytes], bool]) -> bool:
    """Search for something short. Other calls go on between the parts."""
    for start in range(0, len(data), _PART_BYTES):
        if has(data[start : start + _PART_BYTES + _OVERLAP_BYTES]):
            return True
        await asyncio.sleep(0)
    return False


async def read(request: Request, path_values: Mapping[str, str], limit: int, *, whole: bool) -> tuple[Body, Arguments]:
    os.environ["PYTHONSAFEPATH"] = "1"  # or that process would import a user's file from the working folder
    try:
        unpacked, found = await to_process.run_sync(_read, request, dict(path_values), limit, whole)
    except (BrokenWorkerProcess, OSError, MemoryError) as error:
        raise ReaderError from error
    return unpacked or Body(request.body, whole), found


def _read(request: Request, path_values: Mapping[str, str], limit: int, whole: bool) -> tuple[Body | None, Arguments]:
    """The body is sent back only if it was compressed."""
    os.nice(max(_LOW_PRIORITY - os.nice(0), 0))
    body = bodies.decode(request.body, headers.get(request.headers, b"content-encoding"), limit)
    body = Body(body.data, body.whole and whole, body.packed)
    return None if body == Body(request.body, whole) else body, arguments.read(request, path_values, body)
