"""The shop on FastAPI. The body wins over the query, and the last of a repeated name. An id is exact text."""

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response

from tests.soundness.worlds.shop import ROUTES, Shop, rows_of

app, shop = FastAPI(), Shop(exact_ids=True)


def endpoint(tool, alias):
    async def serve(request: Request):
        is_json = "json" in request.headers.get("content-type", "")
        given = await request.json() if is_json else dict(await request.form())
        if "batch" in given:
            given = rows_of(await given["batch"].read())
        if isinstance(given, dict):
            given = dict(request.query_params) | given
        status, headers, answer = await run_in_threadpool(
            shop.serve, tool, alias, request.headers, request.path_params, given
        )
        return JSONResponse(answer, status, headers) if answer else Response(None, status, headers)

    return serve


for method, route, tool, alias in ROUTES:
    app.add_api_route(route, endpoint(tool, alias), methods=[method])
app.post("/_reset")(shop.reset)
app.get("/_state")(shop.state)
app.get("/_ledger")(shop.ledger)
