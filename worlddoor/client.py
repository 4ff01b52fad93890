"""A typed client for the control API."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from sealing.config import home
from sealing.config.documents import date_text
from sealing.crypto.canonical import Canonical
from sealing.errors import InputError, UnavailableError, WorlddoorError
from sealing.formats.records import Health, HookAnswer, PublicKey, Record, Row, Trial, UnsettledWrite, World

URL_VARIABLE = home.CONTROL_URL_VARIABLE
DEFAULT_URL = "http://127.0.0.1:8081"

R = TypeVar("R", bound=Record)


class ControlError(WorlddoorError):
    """The sidecar refused a control call, with this HTTP `status`: 401, 403, 404, 409 or 413."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class _Trials(Record):
    trials: list[Trial]


class _Writes(Record):
    writes: list[UnsettledWrite]


class _Page(Record):
    actions: list[dict[str, Any]]
    next: str | None


class Client:
    """Raises InputError for a bad world or scenario, UnavailableError in an outage, and else ControlError.

    `url` defaults to `WORLDDOOR_CONTROL_URL`, and `token` to `WORLDDOOR_CONTROL_TOKEN` or the one in the home folder.
    Threads may share one client.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, timeout_seconds: float = 300) -> None:
        self.url = url or os.environ.get(URL_VARIABLE) or DEFAULT_URL
        headers = {b"Authorization": f"Bearer {token or home.control_token()}".encode()}
        timeout = httpx.Timeout(timeout_seconds, connect=5)
        try:
            # Loading the trusted certificates takes longer than a short trial, and plain HTTP has no use for them.
            verify = httpx.URL(self.url).scheme != "http"
            self._http = httpx.Client(
                base_url=self.url, headers=headers, timeout=timeout, verify=verify, trust_env=False
            )
        except httpx.InvalidURL as error:
            raise InputError(f'the control address "{self.url}" is not a URL: {error}') from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the client's connections."""
        self._http.close()

    def health(self) -> Health:
        return self._record(Health, "GET", "/health")

    def key(self) -> PublicKey:
        """The public key that verifies this door's evidence."""
        return self._record(PublicKey, "GET", "/v1/key")

    def contract(self) -> dict[str, Any]:
        """The contract that the sidecar enforces, as it was sealed."""
        return self._call("GET", "/v1/contract")

    def create_world(
        self,
        name: str,
        url: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        operations: Mapping[str, str] | None = None,
        services: Mapping[str, Mapping[str, Any]] | None = None,
        secrets: Iterable[str] = (),
    ) -> World:
        """`services` has each one's `url` and `headers`. `secrets` are kept out of the log and out of answers.

        In evaluation mode, a `url` or `operations` names the world's own copy of the manifest's sandboxes.
        """
        body = {"name": name, "url": url, "headers": dict(headers or {}), "operations": dict(operations or {})}
        more = {"services": {name: dict(own) for name, own in (services or {}).items()}, "secrets": list(secrets)}
        return self._record(World, "POST", "/v1/worlds", body | {key: value for key, value in more.items() if value})

    def get_world(self, name: str) -> World:
        return self._record(World, "GET", _path("worlds", name))

    def delete_world(self, name: str) -> World:
        """Revoke the world's tokens permanently, and cancel its trial. Its log is kept."""
        return self._record(World, "DELETE", _path("worlds", name))

    def call_hook(self, world: str, hook: str, *, service: str | None = None, body: Any = None) -> HookAnswer:
        """Call `reset` or `snapshot` through the door, as the harness. `body` is sent to it as JSON."""
        query = f"?service={quote(service, safe='')}" if service else ""
        return self._record(HookAnswer, "POST", _path("worlds", world, "hooks", hook) + query, body)

    def call_tool(self, world: str, tool: str, arguments: Mapping[str, Any]) -> HookAnswer:
        """Call a tool through the door as the harness, to which no list, rule or fault applies."""
        return self._record(HookAnswer, "POST", _path("worlds", world, "tools", tool), dict(arguments))

    def now(self) -> datetime:
        """By the database's clock, which the log and the deadlines go by."""
        return datetime.fromisoformat(self._call("GET", "/v1/time")["now"])

    def unsettled_writes(self, world: str) -> list[UnsettledWrite]:
        """The writes that the world's server may still be carrying out, for its open trial or for an ended one."""
        return self._record(_Writes, "GET", _path("worlds", world, "unsettled")).writes

    def start_trial(self, world: str, scenario: Mapping[str, Any] | None = None, *, standing: bool = False) -> Trial:
        path = _path("worlds", world, "trials") + ("?standing=true" if standing else "")
        return self._record(Trial, "POST", path, dict(scenario or {}))

    def admit(self, trial_id: str, attempt: Mapping[str, Any]) -> dict[str, Any]:
        """Open a waiting trial with a signed attempt. Returns the ready evidence."""
        return self._call("POST", _path("trials", trial_id, "admit"), dict(attempt))

    def get_trial(self, trial_id: str) -> Trial:
        return self._record(Trial, "GET", _path("trials", trial_id))

    def scenario(self, trial_id: str) -> dict[str, Any]:
        """The trial's scenario, as its `scenario_digest` covers it."""
        return self._call("GET", _path("trials", trial_id, "scenario"))

    def list_trials(self, *, world: str | None = None, limit: int = 50) -> list[Trial]:
        """The newest first."""
        query = httpx.QueryParams(world=world or "", limit=limit)
        return self._record(_Trials, "GET", f"/v1/trials?{query}").trials

    def expire_worker(self, trial_id: str, worker_id: str) -> Trial:
        return self._record(Trial, "POST", _path("trials", trial_id, "workers", worker_id, "expire"))

    def begin_turn(self, trial_id: str, number: int) -> Trial:
        """From now on, the trial's rows have this `turn`."""
        return self._record(Trial, "POST", _path("trials", trial_id, "turns", str(number)))

    def stop_clock(self, trial_id: str) -> Trial:
        """Say that the agent is done. The trial then has five minutes to be closed, whatever its timeout."""
        return self._record(Trial, "POST", _path("trials", trial_id, "stop-clock"))

    def close_trial(self, trial_id: str) -> Trial:
        return self._record(Trial, "POST", _path("trials", trial_id, "close"))

    def cancel_trial(self, trial_id: str) -> Trial:
        return self._record(Trial, "POST", _path("trials", trial_id, "cancel"))

    def actions(self, trial_id: str) -> Iterator[Row]:
        return map(Row.model_validate, self.raw_actions(trial_id))

    def raw_actions(self, trial_id: str) -> Iterator[dict[str, Any]]:
        """The rows as plain JSON, which is what evidence covers."""
        path: str | None = _path("trials", trial_id, "actions")
        while path:
            page = self._record(_Page, "GET", path)
            yield from page.actions
            path = page.next

    def post_result(self, trial_id: str, result: Mapping[str, Any]) -> dict[str, Any]:
        """Allowed only once, after the trial is closed. Returns the final evidence."""
        path = _path("trials", trial_id, "result")
        if result and all(isinstance(part, Canonical) for part in result.values()):
            return self._call("POST", f"{path}?parts=canonical", {key: part.decode() for key, part in result.items()})
        return self._call("POST", path, dict(result))

    def evidence(self, trial_id: str) -> dict[str, Any]:
        return self._call("GET", _path("trials", trial_id, "evidence"))

    def _record(self, model: type[R], method: str, path: str, body: Any = None) -> R:
        try:
            return model.model_validate(self._call(method, path, body))
        except ValidationError as error:
            raise self._unexpected_response() from error

    def _call(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        try:
            content = None if body is None else json.dumps(body, default=date_text)
        except ValueError as error:
            raise InputError(str(error)) from error
        try:
            response = self._http.request(method, path, content=content, headers={"Content-Type": "application/json"})
            response.stream = httpx.ByteStream(b"")  # or a cycle keeps its body until the next collection
            answer = response.json()
        except httpx.HTTPError as error:
            raise UnavailableError(f"no sidecar answers at {self.url}: {error}") from error
        except ValueError as error:
            raise self._unexpected_response() from error
        if not isinstance(answer, dict) or not (response.is_success or "title" in answer):
            raise self._unexpected_response()
        if response.is_success:
            return answer
        detail = str(answer.get("detail"))
        if response.status_code == 422:
            raise InputError(*detail.splitlines())
        raise UnavailableError(detail) if response.is_server_error else ControlError(response.status_code, detail)

    def _unexpected_response(self) -> UnavailableError:
        return UnavailableError(f"what answers at {self.url} is not a sidecar's control port, or it has failed")


def _path(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="") for segment in segments)
