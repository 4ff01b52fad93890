"""The one control operation on the data port. A LiveKit worker has no control token, and signs its claim instead."""

from collections.abc import Awaitable

from anyio import to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from proxy.control import problems
from proxy.control.signer import EvidenceSigner
from sealing.formats.attempts import CLAIM_PATH
from sealing.formats.envelopes import MAX_BYTES


def before(data: ASGIApp, signer: EvidenceSigner, public_url: str) -> ASGIApp:
    """Takes claims, and leaves all else to `data`. Only for evaluation mode, where no bare address has the path."""

    async def claim(request: Request) -> Response:
        packet = bytearray()
        async for chunk in request.stream():
            packet += chunk
            if len(packet) > MAX_BYTES:
                raise HTTPException(413, f"the claim is larger than {MAX_BYTES} bytes")
        admission = await to_thread.run_sync(signer.claim, bytes(packet), public_url, abandon_on_cancel=True)
        return Response(admission.model_dump_json(), media_type="application/json")

    claims = Starlette(routes=[Route(CLAIM_PATH, claim, methods=["POST"])], exception_handlers=problems.HANDLERS)
    own = ("POST", CLAIM_PATH.encode())

    def app(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return (claims if (scope["method"], scope["raw_path"]) == own else data)(scope, receive, send)

    return app
