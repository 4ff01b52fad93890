"""An agent that is running already, behind an OpenAI-compatible chat completions URL."""

import secrets
import ssl
import threading
from concurrent.futures import wait
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import httpx

from door import values
from door.redaction import Redactor
from sealing.errors import WorlddoorError
from sealing.formats.records import Trial, World
from sealing.formats.results import ProcessFacts
from worlddoor.running.agents import AGENT, AgentDriver, AgentFacts
from worlddoor.running.cases import Case
from worlddoor.running.conversation import AgentError, Conversation
from worlddoor.running.fixed_world import LATE_SECONDS, trace_id
from worlddoor.running.json_lines import MESSAGE_BYTES, quoted
from worlddoor.running.plan import RunContext
from worlddoor.running.waiting import in_background

DEFAULT_MODEL = "agent"

_CONNECT_SECONDS = 10
# A gateway gives these in the agent's place, so the agent may still be at work.
_FROM_GATEWAY = (502, 504)
_NO_ROUTE = "Give the whole URL, which usually ends in /chat/completions"
_NO_KEY = "Give its credential with --agent-header"
_CURES = {401: _NO_KEY, 403: _NO_KEY, 404: f"{_NO_ROUTE}, and any --agent-model", 405: _NO_ROUTE, 429: "Lower --jobs"}


class UrlAgent(AgentDriver):
    def __init__(self, run: RunContext, case: Case, cleanup: ExitStack) -> None:
        self._run, self._plan, self._talk = run, run.plan, Conversation(run, case, cleanup)
        # Past the trial's end, to learn whether an agent that ran out of time is still at work.
        self._timeout = httpx.Timeout(case.scenario.timeout_seconds + LATE_SECONDS, connect=_CONNECT_SECONDS)
        self._messages: list[dict[str, str]] = []
        self._addresses: dict[str, str] = {}
        self._idle = threading.Event()
        self._idle.set()
        self._may_answer_late = False

    def prepare(self, world: World) -> None:
        self._talk.prepare()

    def start(self, world: World, trial: Trial) -> None:
        self._addresses = world.env
        self._talk.start(trial)

    def wait(self, trial: Trial) -> float | None:
        self._talk.play(self._ask)
        return self._talk.ended_at()

    def stop(self) -> AgentFacts:
        # There is no process, so its facts say only whether the agent was left at work.
        own = ProcessFacts(exit_code=0 if self._idle.is_set() else None)
        idle = self._idle if self._may_answer_late else None
        return self._talk.finish(AgentFacts(processes={AGENT: own} if self._addresses else {}, idle=idle))

    def _ask(self, message: str) -> str | None:
        self._messages.append({"role": "user", "content": message})
        model = self._plan.agent_model or DEFAULT_MODEL
        request = {"model": model, "messages": self._messages, "metadata": self._addresses, "stream": False}
        self._idle.clear()
        response = in_background(partial(self._post, request))
        if not self._talk.watch.until(lambda seconds: wait([response], seconds).done):
            self._may_answer_late = True
            return None
        try:
            answer = read_answer(*response.result(), self._run.redactor)
        except AgentError as error:
            raise AgentError(f"in turn {self._talk.turn} the agent {error}") from error
        self._messages.append({"role": "assistant", "content": answer})
        return answer

    def _post(self, request: dict[str, Any]) -> tuple[int, bytes]:
        traceparent = f"00-{trace_id(self._talk.watch.trial)}-{secrets.token_hex(8)}-01"
        headers = httpx.Headers({"Accept-Encoding": "identity", "traceparent": traceparent})
        headers.update({name.encode(): value.strip().encode() for name, value in self._plan.agent_headers.items()})
        url, body = self._plan.agent_url or "", bytearray()
        try:
            with httpx.stream(
                "POST", url, json=request, headers=headers, timeout=self._timeout, verify=_tls(), trust_env=False
            ) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MESSAGE_BYTES:
                        raise AgentError(f"answered with more than {MESSAGE_BYTES // 2**20} MiB")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            self._idle.set()
            raise WorlddoorError(f"no agent answers at {httpx.URL(url).netloc.decode()}: {error}") from error
        except httpx.HTTPError as error:
            raise AgentError(f"broke off its answer: {error}") from error
        if response.status_code not in _FROM_GATEWAY:
            self._idle.set()
        return response.status_code, bytes(body)


def read_answer(status: int, body: bytes, redactor: Redactor) -> str:
    """The text of a chat completion. A request that is turned away is the harness's fault, the rest the agent's."""
    try:
        completion = values.parse(body)
    except ValueError:
        completion = None
    match completion:
        case {"error": {"message": str(cause)}}:
            body = cause.encode()
    if status >= 500:
        raise AgentError(f"failed with status {status}: {quoted(body, redactor)}")
    if status >= 300:
        cure = _CURES.get(status, "If that names no cause, check --agent-url and --agent-model")
        raise WorlddoorError(f"the agent's URL answered with status {status}: {quoted(body, redactor)}. {cure}")
    match completion:
        case {"choices": [{"message": dict(message)}, *_]}:
            text = _text(message.get("refusal") or message.get("content"))
            if not text and message.get("tool_calls"):
                raise AgentError("asked for a tool call. It must call its tools itself, and answer with text")
            if text is not None:
                return text
    cure = "Its text must be in choices[0].message.content, as JSON and not as a stream"
    raise AgentError(f"answered with no chat completion: {quoted(body, redactor)}. {cure}")


def _text(content: object) -> str | None:
    match content:
        case str(text) | {"text": str(text)} | {"refusal": str(text)}:
            return text
        case list(parts) if None not in (texts := [_text(part) for part in parts]):
            return "".join(filter(None, texts))
    return None


@cache
def _tls() -> ssl.SSLContext:
    """With the system's authorities, or those of SSL_CERT_FILE."""
    return ssl.create_default_context()
