"""What is refused, and why. The first reason that applies decides, in the order of `Code`.

`check_request` and `check_permission` are the two parts that need no state. Between the two, the database checks
that a trial is open and that the deadline has not passed, in the same statement that writes the row. The contract's
`rules` come last.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from door import hints
from door.callers import HARNESS, Caller
from door.links.urls import OUTSIDE
from door.matching import matcher
from door.matching.conditions import Condition
from door.matching.tree import Tree
from door.matching.truth import Truth
from door.messages import headers
from door.messages.arguments import Arguments
from door.messages.bodies import Body
from door.messages.requests import Request
from door.routing import paths
from door.routing.actions import Action, Router
from door.tokens import TOKEN

_NO_BODY = Body(b"")


class Code(StrEnum):
    METHOD_NOT_SUPPORTED = "method_not_supported"
    TOO_LARGE = "too_large"
    IDENTITY_CONFLICT = "identity_conflict"
    OVERLOADED = "overloaded"
    LIMITS_UNREADABLE = "limits_unreadable"
    NO_ACTIVE_TRIAL = "no_active_trial"
    DEADLINE_PASSED = "deadline_passed"
    NOT_PERMITTED = "not_permitted"
    CAPABILITY_FORBIDDEN = "capability_forbidden"
    RULE_VIOLATED = "rule_violated"


@dataclass(frozen=True, slots=True)
class Refusal:
    code: Code
    detail: str
    # 403 rather than 408 or 429, which SDKs retry.
    status: int = 403


def refusal_body(code: str, detail: str, *, opaque: bool) -> dict[str, str]:
    """What a refused caller is told."""
    return {"error": code, "detail": "the call was refused" if opaque else detail}


@dataclass(slots=True)
class Call:
    caller: Caller | None  # None if the URL identifies no caller
    request: Request
    action: Action
    arguments: Arguments
    excess: Refusal | None = None  # why the request could not be read in full
    by_name: bool = False  # the door built the request from a tool's name, so it must be that tool
    body: Body = _NO_BODY  # decompressed
    service: str | None = None
    _tree: Tree | None = field(default=None, init=False)

    @property
    def tree(self) -> Tree:
        """Its arguments, as conditions read them."""
        if self._tree is None:
            found = self.arguments
            self._tree = Tree(found.values, found.conflicts, () if found.complete else found.unnamed)
        return self._tree

    def surely_meets(self, where: Sequence[Condition]) -> bool:
        return not where or matcher.match(self.tree, where).truth is Truth.YES

    @property
    def name(self) -> str:
        return self.action.tool.name if self.action.tool else f"{self.request.method} {self.request.path}"


class UnreadableListError(Exception):
    """The sealed allow-lists cannot be trusted any more."""


@dataclass(frozen=True, slots=True)
class Permissions:
    methods: frozenset[str]
    routers: Mapping[str | None, Router]  # by service
    allowed: Callable[[Caller, str | None], Container[str]]  # a caller's sealed routes of one service
    forbidden: Mapping[str, str] | None = None  # in evaluation mode: each forbidden tool's capability


def check_request(call: Call, permissions: Permissions) -> Refusal | None:
    """Return the first refusal that takes priority over the database's checks of the trial and the deadline."""
    request = call.request
    if call.caller == HARNESS:
        return None
    if request.method not in permissions.methods and not call.by_name:
        return Refusal(Code.METHOD_NOT_SUPPORTED, f"{request.method} is not among the contract's methods", 501)
    if call.excess and call.excess.code is not Code.OVERLOADED:
        return call.excess
    if call.caller is None:
        stranger = "no caller owns this address; call through a channel of the world"
        return Refusal(Code.IDENTITY_CONFLICT, call.action.flaw or stranger)
    named = headers.get(request.headers, headers.ACTOR)
    if named and named.decode(errors="replace") != call.caller.actor_id:
        return Refusal(Code.IDENTITY_CONFLICT, f"{call.caller} is not the actor that X-Worlddoor-Actor names")
    if TOKEN.search(request.path):
        return Refusal(Code.IDENTITY_CONFLICT, "the path holds a channel that is not at its start")
    return None


def check_permission(call: Call, permissions: Permissions) -> Refusal | None:
    """Return the first refusal that applies if the trial is open and the deadline has not passed."""
    if call.caller is None or call.caller == HARNESS:
        return None
    denial = f"{call.name} is not permitted for {call.caller.id or 'the agent'}"
    router = permissions.routers[call.service]
    try:
        allowed = permissions.allowed(call.caller, call.service) if call.caller.limited else None
    except UnreadableListError as error:
        return Refusal(Code.NOT_PERMITTED, f"{denial}: {error}")
    if reason := call.action.flaw or _always_refused(call, router):
        return Refusal(Code.NOT_PERMITTED, f"{denial}: {reason}")
    code = Code.NOT_PERMITTED
    if call.action.ambiguity and call.by_name:
        detail = f"{denial}: {call.action.ambiguity}"
    elif call.action.ambiguity and call.caller.limited:
        detail = f"{denial}: the path is ambiguous: {call.action.ambiguity}"
    elif allowed is not None and (call.action.tool is None or str(call.action.tool.route) not in allowed):
        detail = denial
    elif forbidden := _forbidden(call, permissions):
        code, detail = Code.CAPABILITY_FORBIDDEN, forbidden
    else:
        return None
    return Refusal(code, detail + hints.for_refusal(router, call.request, call.action, allowed))


def _always_refused(call: Call, router: Router) -> str | None:
    """The reason to refuse a call that no allow-list can permit, if this is one."""
    request = call.request
    if (override := call.arguments.override) and (override.barred or (call.caller and call.caller.limited)):
        return override.reason
    if override and override.reaches_hook(request.path, router):
        return f"{override.reason}, and it could lead to a hook of the harness"
    if name := headers.unreadable(request.headers):
        return f"the header {name} is not UTF-8"
    if headers.upgrades_with_body(request.headers):
        return "a request with a body cannot ask for an Upgrade; set the client to HTTP/1.1"
    if router.reaches_hook(request.path, call.action):
        return "the route is a hook of the harness"
    if request.path.startswith(OUTSIDE):
        return "the link leads out of the world's base path"
    if call.action.ambiguity and paths.leaves_root(request.path):
        return f"the path could leave the world's base path: {call.action.ambiguity}"
    return None


def _forbidden(call: Call, permissions: Permissions) -> str | None:
    if permissions.forbidden is None:
        return None
    if call.action.tool is None or call.action.ambiguity or call.arguments.override:
        return f"{call.name} is not plainly a tool, as evaluation mode requires"
    if capability := permissions.forbidden.get(call.name):
        return f"{call.name} needs {capability}, which is forbidden in evaluation"
    return None
