"""The door as one would first write it: a Starlette route, `httpx.AsyncClient`, a SELECT and an INSERT a call."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
from psycopg_pool import AsyncConnectionPool
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

pool = AsyncConnectionPool(os.environ["DATABASE"], min_size=10, kwargs={"autocommit": True}, open=False)
world = httpx.AsyncClient(base_url=os.environ["WORLD"], timeout=30, trust_env=False)


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[None]:
    async with pool, world:
        async with pool.connection() as sql:
            await sql.execute("""
                CREATE TABLE deadlines AS SELECT 'refund' AS worker, now() + interval '1 day' AS at;
                CREATE TABLE log (id bigserial PRIMARY KEY, at timestamptz DEFAULT now(), path text, body bytea)""")
        yield


async def forward(request: Request) -> Response:
    body, path = await request.body(), request.url.path
    async with pool.connection() as sql:
        in_time = await sql.execute("SELECT 1 FROM deadlines WHERE worker = %s AND at > now()", ["refund"])
        if not await in_time.fetchone():
            return Response(status_code=403)
        await sql.execute("INSERT INTO log (path, body) VALUES (%s, %s)", [path, body])
    answer = await world.request(request.method, path, content=body)
    return Response(answer.content, answer.status_code, media_type=answer.headers["content-type"])


app = Starlette(routes=[Route("/{path:path}", forward, methods=["GET", "POST"])], lifespan=lifespan)
