"""A tool's JSON answer. An MCP result wraps it: in `structuredContent`, or as JSON in a block of text, or both."""

import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jsonpointer import JsonPointer, JsonPointerException

from door import values


def unwrapped(answer: Any) -> Any:
    """What conditions read. For an MCP result, that is the tool's own fields beside those of the result."""
    if not _is_mcp_result(answer):
        return answer
    own = answer.get("structuredContent")
    if own is None and len(blocks := _texts(answer)) == 1:
        with suppress(ValueError):
            own = values.parse(blocks[0]["text"].encode())
    return own | answer if isinstance(own, dict) else answer


def altered(answer: Any, changes: Mapping[str, Any]) -> Any:
    """A copy with a value put at each JSON Pointer. Raises LookupError if one leads through a part that is absent."""
    answer = copy.deepcopy(answer)
    for text, value in sorted(changes.items()):
        pointer = JsonPointer(text)
        if _is_mcp_result(answer) and pointer.parts[0] not in answer:
            done = _set_inside(answer, pointer, value)
        else:
            done = _set(answer, pointer, value)
        if not done:
            raise LookupError(text)
    return answer


def _set_inside(result: dict[str, Any], pointer: JsonPointer, value: Any) -> bool:
    """In every copy, since some clients show the model one and some the other."""
    done = _set(result.get("structuredContent"), pointer, value)
    for block in _texts(result):
        with suppress(ValueError, RecursionError):
            if _set(own := json.loads(block["text"]), pointer, value):
                block["text"], done = json.dumps(own, ensure_ascii=False), True
    return done


def _set(document: Any, pointer: JsonPointer, value: Any) -> bool:
    with suppress(JsonPointerException, LookupError, TypeError):
        pointer.set(document, copy.deepcopy(value))
        return True
    return False


def _is_mcp_result(answer: Any) -> bool:
    blocks = answer.get("content") if isinstance(answer, dict) else None
    return isinstance(blocks, list) and all(isinstance(block, dict) and "type" in block for block in blocks)


def _texts(result: dict[str, Any]) -> list[dict[str, Any]]:
    return [block for block in result["content"] if isinstance(block.get("text"), str)]
