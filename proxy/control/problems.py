"""The control API's errors, as problem documents (RFC 9457)."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from door.redaction import Redactor
from door.values import clean_text
from proxy.store.database import ConflictError, NotFoundError
from sealing.errors import EvidenceError, InputError, UnavailableError

_STATUSES = {
    InputError: HTTPStatus.UNPROCESSABLE_ENTITY,
    EvidenceError: HTTPStatus.FORBIDDEN,
    NotFoundError: HTTPStatus.NOT_FOUND,
    ConflictError: HTTPStatus.CONFLICT,
    UnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
    ClientDisconnect: HTTPStatus.BAD_REQUEST,
}


async def problem(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        status, detail, headers = HTTPStatus(error.status_code), error.detail, error.headers
    elif known := next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None):
        status, detail, headers = known, str(error), None
    else:
        status, detail, headers = HTTPStatus.INTERNAL_SERVER_ERROR, "the sidecar failed; its log has the cause", None
    body = {
        "type": "about:blank",
        "title": status.phrase,
        "status": status,
        "detail": Redactor().text(clean_text(detail)),
    }
    return JSONResponse(body, status, headers, media_type="application/problem+json")


HANDLERS = dict.fromkeys([Exception, HTTPException, *_STATUSES], problem)
