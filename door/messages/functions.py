"""How a process and the door talk about one call of a Python function.

The process posts to `<channel>/_worlddoor/functions/<name>`. The request and the response both stay open, and carry
lines of a word and a JSON value. So one process of one sidecar sees the whole call, and knows if its caller dies.

    process: call {"order_id": 1043}
    door:    run {"name": "issue_refund"}      only once the row is committed
    process: returned {"paid": 59}
    door:    answer {"own": true, ...}         only once the row has settled
"""

import json
from enum import StrEnum
from typing import Any

PATH = "/_worlddoor/functions"
"""A GET of it lists the contract's Python tools."""
MEDIA_TYPE = "application/vnd.worlddoor.function-call"


class Word(StrEnum):
    # From the process.
    CALL = "call"  # the arguments
    UNREADABLE = "unreadable"  # in place of CALL: why the arguments cannot be written as JSON
    RETURNED = "returned"  # the return value
    RAISED = "raised"  # `error` and `detail`
    MISSING = "missing"  # it has no function of that name
    EXITING = "exiting"  # so a call that is held must run now or never
    # From the door.
    RUN = "run"  # `name`, and for an actor's step `arguments`
    ANSWER = "answer"  # `own`, for whatever the function gave; or `status`, `headers`, `body`, and `held`
    END = "end"  # after an answer with `held`, which says that the RUN is still to come


def line(word: Word, value: Any = None) -> bytes:
    return f"{word} {json.dumps(value)}\n".encode()


def split(line: bytes) -> tuple[str, bytes]:
    """The word, and the value's JSON."""
    word, _, value = line.partition(b" ")
    return word.decode(errors="replace"), value.removesuffix(b"\n")
