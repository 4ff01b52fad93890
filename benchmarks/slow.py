"""A world that takes a second over each call."""

import asyncio

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http":
        await asyncio.sleep(1)
        await JSONResponse({"ok": True})(scope, receive, send)
