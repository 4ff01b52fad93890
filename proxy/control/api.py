"""The control API. Its handlers run in threads, so that the store's slow work never holds up a call."""

import hmac
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Annotated, Any
from uuid import uuid4

import orjson
from anyio import from_thread, to_thread
from pydantic import Field
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from door import __version__, values
from door.callers import HARNESS
from door.messages import requests
from door.outcomes import NoticeCode, Status
from door.routing.routes import READ_METHODS
from proxy.control import problems
from proxy.control.signer import EvidenceSigner
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.metrics import Metrics
from proxy.pipeline.pipeline import Pipeline
from proxy.setup import Setup
from proxy.store import actions, closing, worlds
from proxy.store.database import Database, NotFoundError
from proxy.store.trials import TrialRow, Trials
from proxy.store.worlds import WorldRow
from proxy.upstream.choosing import Upstreams
from sealing.config import documents, seal
from sealing.config import scenario as scenarios
from sealing.config.contract import ID_PATTERN
from sealing.config.documents import Document, unknown
from sealing.crypto.canonical import Canonical
from sealing.errors import InputError, UnavailableError
from sealing.formats import evidence
from sealing.formats.records import MAX_RESULT_BYTES, MAX_SNAPSHOT_BYTES, Health, HookAnswer, Record, Trial, timestamp

MAX_BODY_BYTES = 4 * 1024 * 1024
PAGE_ROWS, PAGE_BYTES = 1000, 8 * 1024 * 1024
_METRICS = "text/plain; version=0.0.4"
UNSETTLED_SECONDS = 120
"""How long a write that the world never answered is taken to be still under way."""

Handler = Callable[[Request, bytes], Any]


class NewService(Document):
    url: str | None = None
    headers: dict[str, str] = Field(default={})


class NewWorld(Document):
    # Not `.` or `..`, which clients take out of a URL: such a world could never be read or deleted.
    name: Annotated[str, Field(pattern=re.compile(rf"^(?!\.\.?$){ID_PATTERN}\Z"))]
    url: str | None = None
    headers: dict[str, str] = Field(default={})
    operations: dict[str, str] = Field(default={})
    services: dict[str, NewService] = Field(default={})
    secrets: list[str] = Field(default=[])


class Control:
    def __init__(
        self,
        setup: Setup,
        database: Database,
        pipeline: Pipeline,
        upstreams: Upstreams,
        metrics: Metrics,
        public_url: str,
        dead_tasks: Sequence[str],
    ) -> None:
        self._dead_tasks = dead_tasks
        self._setup, self._database, self._pipeline, self._metrics = setup, database, pipeline, metrics
        self._upstreams, self._public_url, self._scope = upstreams, public_url, setup.identity.scope
        self._trials = Trials(database, setup.identity, setup.seal)
        self._signer = EvidenceSigner(setup, database, self._trials)

    def app(self) -> Starlette:
        world, trial = "/v1/worlds/{name}", "/v1/trials/{id}"
        routes = [
            Route("/health", self._health),
            self._route("GET", "/metrics", lambda *_: Response(self._metrics.exposition(), media_type=_METRICS)),
            self._route("GET", "/v1/key", lambda *_: evidence.public_key(self._setup.signing_key.public_key())),
            self._route("GET", "/v1/time", lambda *_: {"now": timestamp(self._trials.now())}),
            self._route("GET", "/v1/contract", lambda *_: self._contract()),
            self._route("POST", "/v1/worlds", self._create_world, status=201),
            self._route("GET", world, self._get_world),
            self._route("DELETE", world, self._delete_world),
            self._route("POST", world + "/hooks/{hook}", self._call_hook),
            self._route("POST", world + "/tools/{tool}", self._call_tool),
            self._route("GET", world + "/unsettled", self._list_unsettled),
            self._route("POST", world + "/trials", self._start_trial, status=201),
            self._route("GET", "/v1/trials", self._list_trials),
            self._route("GET", trial, _of_trial(self._trials.get)),
            self._route("GET", trial + "/scenario", lambda request, _: self._trials.get(_id(request)).scenario),
            self._route("POST", trial + "/stop-clock", _of_trial(self._trials.stop_clock)),
            self._route("POST", trial + "/close", _of_trial(partial(self._finish, status=Status.CLOSED))),
            self._route("POST", trial + "/cancel", _of_trial(partial(self._finish, status=Status.CANCELLED))),
            self._route("POST", trial + "/workers/{worker}/expire", self._expire_worker),
            self._route("POST", trial + "/turns/{number:int}", self._begin_turn),
            self._route("GET", trial + "/actions", self._list_actions),
            self._route("POST", trial + "/admit", lambda request, body: self._signer.admit(_id(request), body)),
            self._route("POST", trial + "/result", self._post_result, limit=MAX_RESULT_BYTES),
            self._route("GET", trial + "/evidence", lambda request, _: self._signer.final(_id(request))),
        ]
        return Starlette(routes=routes, exception_handlers=problems.HANDLERS)

    def _route(self, method: str, path: str, handler: Handler, status: int = 200, limit: int = MAX_BODY_BYTES) -> Route:
        async def endpoint(request: Request) -> Response:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(token.encode(), self._setup.control_token.encode())
            if scheme.lower() != "bearer" or not is_right:
                raise HTTPException(401, "the control token is missing or wrong", {"WWW-Authenticate": "Bearer"})
            if "%00" in f"{request.scope['raw_path']}{request.url.query}":
                raise NotFoundError("no name holds a NUL character")
            body = bytearray()
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise HTTPException(413, f"the body is larger than {limit} bytes")
            answer = await to_thread.run_sync(handler, request, bytes(body), abandon_on_cancel=True)
            return answer if isinstance(answer, Response) else _json(answer, status)

        return Route(path, endpoint, methods=[method])

    async def _health(self, _: Request) -> Response:
        if self._dead_tasks:
            raise UnavailableError(f"the sidecar needs a restart, since its {self._dead_tasks[0]} has stopped")
        if problem := self._setup.seal.lists.problem():
            raise UnavailableError(f"the seal cannot be used: {problem}")
        try:
            await self._pipeline.look_up(None)
        except UnavailableError as error:
            # Anyone may ask, so the driver's words, which name hosts and users, stay out.
            raise UnavailableError("the database cannot be used") from error
        own = self._setup.identity
        return _json(Health(version=__version__, seal_digest=own.seal_digest, manifest_digest=own.manifest_digest))

    def _contract(self) -> Response:
        # As it was sealed: a schema's bounds may be larger than orjson can write.
        return Response(seal.build(self._setup.contract)[seal.CONTRACT], media_type="application/json")

    def _create_world(self, _: Request, body: bytes) -> Record:
        new = documents.validate(NewWorld, _parse(body), "world")
        location = self._setup.location(new.url, new.headers, new.operations, new.model_dump()["services"], new.secrets)
        with self._database.transaction() as connection:
            id = worlds.create(connection, self._scope, new.name, location)
        return self._setup.addresses(self._public_url, id, new.name)

    def _get_world(self, request: Request, _: bytes) -> Record:
        world = self._world(request)
        return self._setup.addresses(self._public_url, world.id, world.name)

    def _delete_world(self, request: Request, _: bytes) -> Record:
        name = request.path_params["name"]
        id = self._trials.remove_world(name, Status.CANCELLED)
        from_thread.run_sync(self._pipeline.forget, id)
        self._end_sessions()
        return self._setup.addresses(self._public_url, id, name)

    def _call_hook(self, request: Request, fixture: bytes) -> Record:
        contract, service = self._setup.contract, request.query_params.get("service")
        if service is not None and service not in contract.services:
            raise NotFoundError(unknown("service", service, contract.services))
        hooks, name = contract.hooks_of(service), request.path_params["hook"]
        if name not in hooks:
            raise NotFoundError(unknown("hook", name, hooks))
        if (world := self._world(request)).trial_id:
            closing.wait_for_calls(self._database, world.trial_id)
        head = [(b"content-type", b"application/json")] if fixture else []
        call = requests.Request(hooks[name].method, hooks[name].fill({}), "", head, fixture)
        return self._send(world, IncomingRequest(world.id, HARNESS, call, service=service))

    def _call_tool(self, request: Request, body: bytes) -> Record:
        contract, name, arguments = self._setup.contract, request.path_params["tool"], _parse(body or b"{}")
        if not (tool := contract.tools_by_name.get(name)):
            raise NotFoundError(unknown("tool", name, contract.tools))
        if not isinstance(arguments, dict):
            raise InputError("a tool's arguments are a JSON object")
        # Some worlds refuse a write that has no idempotency key.
        source, _, key = (contract.tools[name].idempotency_key or "").partition(":")
        head = [(key.lower().encode(), str(uuid4()).encode())] if source == "header" else []
        call, action = requests.build(contract.routers[tool.service], tool, arguments, head)
        if problem := action.flaw or action.ambiguity:
            raise InputError(problem)
        world = self._world(request)
        return self._send(world, IncomingRequest(world.id, HARNESS, call, action=action, service=tool.service))

    def _send(self, world: WorldRow, call: IncomingRequest) -> Record:
        answer = from_thread.run(self._pipeline.handle, call)
        body, redactor = from_thread.run(answer.read, MAX_SNAPSHOT_BYTES), self._setup.redactor_of(world)
        return HookAnswer(status=answer.status, result=redactor.value(body.json()) if body else None)

    def _list_unsettled(self, request: Request, _: bytes) -> dict[str, Any]:
        world, contract = self._world(request), self._setup.contract
        within = timedelta(seconds=max(UNSETTLED_SECONDS, 2 * self._setup.limits.world_seconds))
        servers = worlds.servers(world, self._setup.identity, contract.services)
        services = {server: name or None for name, server in servers.items()}
        calls = actions.unsettled(self._database, world, services, within)
        reads = {name: contract.effect(name) == "read" for name in contract.tools} if calls else {}
        writes = [
            {"id": c.id, "trial_id": c.trial_id, "seconds": c.age.total_seconds(), "service": services[c.server]}
            for c in calls
            if not reads.get(c.agent_tool or "", c.method in READ_METHODS)
        ]
        return {"writes": writes}

    def _start_trial(self, request: Request, body: bytes) -> Record:
        scenario = scenarios.validate(_parse(body or b"{}"), self._setup.contract)
        standing = request.query_params.get("standing") == "true"
        if standing and (scenario.document() or self._setup.manifest):
            raise InputError("a standing trial has no scenario, and evaluation mode has no standing trial")
        trial_id = str(uuid4())
        start = partial(self._trials.start, request.path_params["name"], None if standing else scenario, trial_id)
        if not (mcp := self._upstreams.mcp):
            return _trial(start())
        with mcp.starting(trial_id):
            return _trial(start(holds=from_thread.run(self._open_sessions, self._world(request).id, trial_id)))

    async def _open_sessions(self, world_id: str, trial_id: str) -> list[tuple[NoticeCode, str]]:
        if not self._upstreams.mcp or not (world := await self._pipeline.look_up(world_id)):
            return []
        world, services = replace(world, trial_id=trial_id), self._setup.contract.services
        return await self._upstreams.mcp.open(self._upstreams.of_service(world, service) for service in services)

    def _finish(self, trial_id: str, status: Status) -> TrialRow:
        trial = self._trials.finish(trial_id, status)
        self._end_sessions()
        return trial

    def _end_sessions(self) -> None:
        if self._upstreams.mcp:
            from_thread.run(self._upstreams.mcp.sweep)

    def _list_trials(self, request: Request, _: bytes) -> dict[str, Any]:
        found = self._trials.latest(request.query_params.get("world"), min(_number(request, "limit", 50), PAGE_ROWS))
        return {"trials": [_trial(trial).model_dump(mode="json") for trial in found]}

    def _expire_worker(self, request: Request, _: bytes) -> Record:
        worker, separate = request.path_params["worker"], self._setup.contract.address_envs
        if worker not in separate:
            raise InputError(unknown("separate worker", worker, separate))
        return _trial(self._trials.expire_worker(_id(request), worker))

    def _begin_turn(self, request: Request, _: bytes) -> Record:
        if not 0 < (number := request.path_params["number"]) < 2**31:
            raise InputError("turns are counted from 1")
        return _trial(self._trials.begin_turn(_id(request), number))

    def _list_actions(self, request: Request, _: bytes) -> Response:
        trial_id, last = self._trials.get(_id(request)).id, _number(request, "after", 0)
        page: list[bytes] = []
        size, following = 0, None
        for row in actions.read(self._database, actions.Selection(trial_id), after=last):
            if len(page) == PAGE_ROWS or size >= PAGE_BYTES:
                following = f"/v1/trials/{trial_id}/actions?after={last}"
                break
            page.append(orjson.dumps(row))
            size, last = size + len(page[-1]), row["id"]
        return _json({"actions": list(map(orjson.Fragment, page)), "next": following})

    def _post_result(self, request: Request, body: bytes) -> dict[str, Any]:
        result = _parse(body)
        if not isinstance(result, dict):
            raise InputError("a result is a JSON object")
        if request.query_params.get("parts") == "canonical":
            result = {key: _canonical_part(key, text) for key, text in result.items()}
        return self._signer.accept(_id(request), result)

    def _world(self, request: Request) -> WorldRow:
        with self._database.transaction() as connection:
            return worlds.find(connection, self._scope, request.path_params["name"])


def _of_trial(operation: Callable[[str], TrialRow]) -> Handler:
    return lambda request, _: _trial(operation(_id(request)))


def _trial(row: TrialRow) -> Trial:
    fields = {name: getattr(row, name) for name in Trial.model_fields.keys() - {"trial_id"}}
    return Trial.model_validate(fields | {"trial_id": row.id, "scenario": row.scenario.get("name", "unnamed")})


def _id(request: Request) -> str:
    return str(request.path_params["id"])


def _number(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, str(default))
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise InputError(f"{name} is not a whole number")
    return int(text)


def _canonical_part(key: str, text: object) -> Any:
    """Only what goes into the evidence is parsed. A part that is not canonical gets evidence that will not verify."""
    if not isinstance(text, str):
        raise InputError(f"{key[:100]}: should be the part's canonical JSON, as a string")
    data = text.encode(errors="replace")
    return _parse(data) if key in ("verdict", "enforcement") else Canonical(data)


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body, object_pairs_hook=values.unique_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not valid JSON: {error}") from error


def _json(content: Record | dict[str, Any], status: int = 200) -> Response:
    data = content.model_dump_json() if isinstance(content, Record) else orjson.dumps(content)
    return Response(data, status, media_type="application/json")
