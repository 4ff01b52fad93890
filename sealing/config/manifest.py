"""The safety manifest: in evaluation mode, the only places that a call may go."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from door import __version__, values
from sealing.config import documents, home, privacy
from sealing.config.addresses import Address
from sealing.config.contract import Contract
from sealing.config.documents import Document, Json, Problem, unknown
from sealing.crypto.canonical import digest
from sealing.errors import InputError

STANDARD_CAPABILITIES = ("transfer", "recording", "payment", "customer_mutation", "notification", "provider_lookup")

Label = Annotated[str, Field(pattern=r"^[ -~]+$", max_length=128)]


class Capability(Document):
    route: Literal["forbidden", "fake", "sandbox"]
    operation: str | None = None


class Operation(Document):
    """A sandbox has a `url`. A fake has a `status` or a `body`, with which the door answers by itself."""

    url: str | None = None
    status: Annotated[int, Field(ge=200, le=599)] | None = None
    body: Json = None


class ManifestSummary(Document):
    """What evidence says of the manifest."""

    profile: str
    revision: str
    manifest_digest: str

    @staticmethod
    def read(path: str | Path) -> "ManifestSummary":
        """Summarise the evaluator's own copy of the manifest."""
        return documents.validate(Manifest, documents.read(Path(path)), path).summary()


class Manifest(Document):
    """Owned by the deployment: what each capability is routed to while an agent is evaluated."""

    profile: Label
    environment: str
    """Must be `development`."""
    revision: Label
    requires: str
    """The worlddoor versions that may run it, such as `>=0.1`."""
    sandbox_hosts: list[str] = Field(default=[])
    """Operations may point only here, at loopback or at a Unix socket."""
    capabilities: dict[str, Capability] = Field(default={})
    operations: dict[str, Operation] = Field(default={})
    hooks: dict[str, str] = Field(default={})
    """The operation that serves each hook of the contract."""

    def summary(self) -> ManifestSummary:
        own = digest(values.clean(self.model_dump(exclude_defaults=True)))
        return ManifestSummary(profile=self.profile, revision=self.revision, manifest_digest=own)

    def forbidden(self, contract: Contract) -> dict[str, str]:
        """Each forbidden tool, and the capability that makes it so."""
        needs = {name: tool.capability or "" for name, tool in contract.tools.items()}
        return {name: need for name, need in needs.items() if self.capabilities[need].route == "forbidden"}

    def own_copies(self, url: str | None, named: Mapping[str, str]) -> dict[str, str]:
        """The URLs of a world's own sandboxes, by operation. `url` is a short form for a manifest with one sandbox."""
        sandboxes = {name: operation.url for name, operation in self.operations.items() if operation.url}
        if url and len(set(sandboxes.values())) != 1:
            raise InputError("url: the manifest has no single sandbox that this could be a copy of. Use `operations`.")
        copies = {**(dict.fromkeys(sandboxes, url) if url else {}), **named}
        problems = [unknown("sandbox operation", name, sandboxes) for name in copies if name not in sandboxes]
        problems += filter(None, map(self.unsafe, set(copies.values())))
        if problems:
            raise InputError(*problems)
        return copies

    def unsafe(self, url: str) -> str | None:
        """Why an operation may not point at this URL."""
        try:
            address = Address.parse(url)
        except ValueError as error:
            return str(error)
        if address.local or address.host in map(str.lower, self.sandbox_hosts):
            return None
        return f"{address.host} is not in `sandbox_hosts`, and is neither loopback nor a Unix socket"


def hook_key(service: str | None, hook: str) -> str:
    """A service's hook is bound as `"git.reset"`."""
    return f"{service}.{hook}" if service else hook


def load(path: Path, contract: Contract) -> Manifest:
    return documents.validate(Manifest, documents.read(path), path, lambda manifest: _problems(manifest, contract))


def load_for_evaluation(path: Path, contract: Contract) -> Manifest:
    """As `load`, with the evaluation secret checked too, so that one error has every cause."""
    try:
        home.evaluation_secret()
    except InputError as no_secret:
        try:
            load(path, contract)
        except InputError as error:
            raise InputError(*error.problems, *no_secret.problems) from error
        raise
    return load(path, contract)


def _problems(manifest: Manifest, contract: Contract) -> Iterator[Problem]:
    yield from _header_problems(manifest)
    for name in STANDARD_CAPABILITIES:
        if name not in manifest.capabilities:
            yield f"capabilities.{name}", "is missing. Every manifest routes the six standard capabilities."
    for name, tool in contract.tools.items():
        if tool.capability is None:
            yield "capabilities", f"the tool {name} has no `capability` in the contract"
        elif tool.capability not in manifest.capabilities:
            yield f"capabilities.{tool.capability}", f"is missing, and the tool {name} needs it"
    yield from _capability_problems(manifest)
    yield from _operation_problems(manifest)
    hooks = [hook_key(service, hook) for service in contract.routers for hook in contract.hooks_of(service)]
    for hook in hooks:
        if manifest.hooks.get(hook) not in manifest.operations:
            yield f"hooks.{hook}", "the contract has this hook, so it must be bound to one of `operations`"
    for hook in manifest.hooks.keys() - (known := {"reset", "snapshot", *hooks}):
        yield f"hooks.{hook}", unknown("hook", hook, known)


def _header_problems(manifest: Manifest) -> Iterator[Problem]:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # slow to import, and most runs have no manifest

    if manifest.environment != "development":
        yield "environment", f'is "{manifest.environment}", and evaluation runs only in "development"'
    try:
        if not SpecifierSet(manifest.requires).contains(__version__, prereleases=True):
            yield "requires", f'"{manifest.requires}" excludes this worlddoor, {__version__}'
    except InvalidSpecifier:
        yield "requires", f'"{manifest.requires}" is not a version range, such as ">=0.1"'
    for key, text in (("profile", manifest.profile), ("revision", manifest.revision)):
        if shape := privacy.sensitive(text, home.protected_literals()):
            yield key, f"looks like {shape}, and it would go into evidence"


def _capability_problems(manifest: Manifest) -> Iterator[Problem]:
    users: dict[str, str] = {}
    for name, capability in manifest.capabilities.items():
        place, operation = f"capabilities.{name}", manifest.operations.get(capability.operation or "")
        if name == "recording" and capability.route != "forbidden":
            yield place, "can only be forbidden"
        if capability.route == "forbidden":
            if capability.operation is not None:
                yield place, "is forbidden, so it has no `operation`"
        elif capability.operation is None:
            yield place, f"a {capability.route} route needs an `operation`"
        elif operation is None:
            yield place, unknown("operation", capability.operation, manifest.operations)
        elif (operation.url is not None) != (capability.route == "sandbox"):
            yield place, f"{capability.operation} is not a {capability.route}: only a sandbox has a `url`"
        if capability.operation and users.setdefault(capability.operation, name) != name:
            yield place, f"shares the operation {capability.operation} with {users[capability.operation]}"


def _operation_problems(manifest: Manifest) -> Iterator[Problem]:
    for name, operation in manifest.operations.items():
        if (operation.url is None) == (operation.status is None and operation.body is None):
            yield f"operations.{name}", "has either a `url`, or a `status` and a `body`"
        if operation.url is not None and (problem := manifest.unsafe(operation.url)):
            yield f"operations.{name}.url", problem
        if operation.status in (204, 304) and operation.body is not None:
            yield f"operations.{name}.body", f"an answer with status {operation.status} has no body"
