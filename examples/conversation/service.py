"""The same agent as an OpenAI-compatible service. Usage: uvicorn service:app"""

import secrets
import time
from typing import Any

from agent import answer
from fastapi import FastAPI
from pydantic import BaseModel

import worlddoor

app = FastAPI()
app.add_middleware(worlddoor.TrialMiddleware)


class Request(BaseModel):
    model: str
    messages: list[dict[str, str]]


@app.post("/v1/chat/completions")
def complete(request: Request) -> dict[str, Any]:
    message = {"role": "assistant", "content": answer(request.messages)}
    return {
        "id": f"chatcmpl-{secrets.token_hex(8)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
    }
