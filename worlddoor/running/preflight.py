"""Checks a plan and its scenarios against the contract, and names every problem before anything runs."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import httpx
from jsonpointer import JsonPointer

from door.redaction import Redactor
from sealing.config.addresses import Address, check_headers, split_query
from sealing.config.contract import Contract
from sealing.config.documents import unknown
from sealing.config.settings import FILE_NAME
from sealing.errors import InputError
from worlddoor import time_limit
from worlddoor.running import cases, mcp_file
from worlddoor.running.cases import Case
from worlddoor.running.door import DoorConfig
from worlddoor.running.plan import MCP_CONFIG, Plan, worker_variable
from worlddoor.running.services import FOLDER_VARIABLE, Service, bind_mcp_file, label, names, registered

NO_PRODUCTION = "evaluation mode has no production route; the manifest names the sandboxes"
_OWN_PROCESS = "a Python service has no server: its functions run in the agent's own process"


def check(plan: Plan, config: DoorConfig, scenarios: Iterable[cases.Source]) -> tuple[Plan, list[Case]]:
    """Returns the plan with its MCP file read, and the scenarios. Raises one InputError with every problem."""
    time_limit.seconds()
    contract = config.seal.contract
    loaded, unreadable = cases.load_all(scenarios, contract)
    try:
        if plan.in_world:
            plan = replace(plan, services=registered(plan.services, contract))
        elif path := plan.mcp_config:
            plan = replace(plan, services=bind_mcp_file(plan.services, path, contract), mcp_names=mcp_file.names(path))
            plan = replace(plan, mcp_env_files=mcp_file.env_files(path))
        problems = list(_missing_services(plan, config, loaded))
    except InputError as error:
        problems = list(error.problems)
    problems += [*_world_problems(plan, config), *_agent_problems(plan, contract), *unreadable]
    problems += [*_agent_url_problems(plan), *_livekit_problems(plan, config), *_in_world_problems(plan, config)]
    problems += [f"{case.place}: {problem}" for case in loaded for problem in _hook_problems(plan, config, case)]
    problems += [f"{case.place}: {problem}" for case in loaded for problem in _step_problems(config, case)]
    problems += [f"{case.place}: {problem}" for case in loaded for problem in _reference_problems(plan, config, case)]
    if problems:
        raise InputError(*map(Redactor().plus(plan.secrets).text, problems))
    return plan, loaded


def service_problems(services: Mapping[str | None, Service], contract: Contract) -> Iterator[str]:
    """What is wrong for `serve` too."""
    for name, service in services.items():
        if name is None and contract.services:
            cure = f"give each of them a table in {FILE_NAME}, such as [services.{next(iter(contract.services))}]"
            yield f"{service.table}: the contract has services, so {cure}"
        elif name is not None and not contract.services:
            yield f"{service.table}: the contract has no services. Write [world] instead."
        elif name is not None and name not in contract.services:
            yield f"{service.table}: {unknown('service of the contract', name, contract.services)}"
        elif service.url is not None and contract.is_python(name):
            yield f"{service.place('url')}: {_OWN_PROCESS}"
        if service.url is not None and service.command is not None:
            yield f"{service.table}: give either {_either(service)}, not both"
        if service.path and not (service.command and service.path.startswith("/")):
            yield f"{service.place('path')}: it is the base path of a command, such as /v1. A URL holds its own."
        for key in ("headers", "path", "url"):
            try:
                _parse(service, key, is_mcp=contract.is_mcp(name))
            except ValueError as error:
                yield f"{service.place(key)}: {error}"


def warnings(plan: Plan, config: DoorConfig, trials: int) -> Iterator[str]:
    for name in _shared(plan, config) if trials > 1 else ():
        if not _has_hook(plan, config, name, "reset"):
            yield f"{label(name)} has no `reset` hook, so each trial finds it as the one before left it"
    for name in sorted(plan.mcp_names.keys() - set(filter(config.seal.contract.is_mcp, config.seal.contract.services))):
        yield f"{plan.mcp_config}: {plan.mcp_names[name]} is no MCP service of the contract, so it is left out"


def _shared(plan: Plan, config: DoorConfig) -> list[str | None]:
    """The services in which one trial could change what another finds."""
    return [name for name in names(config.seal.contract) if _is_shared(name, plan.service(name), config)]


def _has_hook(plan: Plan, config: DoorConfig, name: str | None, hook: str) -> bool:
    """A route counts only if something other than stubs answers for the service."""
    service, routes = plan.service(name), config.seal.contract.hooks_of(name)
    return bool(getattr(service, hook) or (hook in routes and (service.is_given or config.manifest or name is None)))


def _parse(service: Service, key: str, *, is_mcp: bool) -> None:
    if key == "headers":
        check_headers(service.headers)
    elif key == "path":
        Address.parse(f"http://localhost/{(service.path or '').removeprefix('/')}")
    elif service.url is not None:
        Address.parse(split_query(service.url)[0] if is_mcp else service.url)


def _either(service: Service) -> str:
    return "--world URL or --world-command CMD" if service.table.startswith("--") else "`url` or `command`"


def _sandboxes(name: str | None, config: DoorConfig) -> set[str]:
    """The URLs to which the manifest sends a service's calls."""
    assert config.manifest
    operations, tools = config.manifest.operations, config.seal.contract.tools.values()
    used = {config.manifest.capabilities[tool.capability or ""].operation for tool in tools if tool.service == name}
    return {operation.url for id, operation in operations.items() if operation.url and (name is None or id in used)}


def _is_shared(name: str | None, service: Service, config: DoorConfig) -> bool:
    contract = config.seal.contract
    if service.command:
        return False
    if service.stdio or (contract.is_python(name) and not config.manifest):
        # The process is the trial's own, but state that a command can reach lies outside it.
        return bool(service.reset or service.snapshot) and not service.has_own_folder
    effects = {contract.effect(id) for id, tool in contract.tools.items() if tool.service == name}
    if name is not None and effects == {"read"} and not service.reset and "reset" not in contract.hooks_of(name):
        return False
    return bool(_sandboxes(name, config)) if config.manifest else service.is_given


def _world_problems(plan: Plan, config: DoorConfig) -> Iterator[str]:
    contract = config.seal.contract
    yield from service_problems(plan.services, contract)
    if not contract.services and not config.manifest and not plan.service(None).is_given:
        yield f"give either --world URL or --world-command CMD, or `url` or `command` under [world] in {FILE_NAME}"
    if plan.in_world:
        return
    for name, service in () if config.manifest else plan.services.items():
        if service.command and contract.is_python(name):
            yield f"{service.place('command')}: {_OWN_PROCESS}"
    for name, service in plan.services.items() if config.manifest else ():
        if service.url is not None:
            yield f"{service.place('url')}: {NO_PRODUCTION}"
        elif service.is_given and name is None and (count := len(_sandboxes(name, config))) != 1:
            yield f"{service.place('command')}: it stands for one sandbox, and the manifest has {count}"
    for name in _shared(plan, config) if plan.jobs > 1 else ():
        cure = "Give it a `command`" if plan.service(name).table != "--world" else "Use --world-command"
        if plan.service(name).stdio:
            cure = f"Have its server and its commands keep the state in ${{{FOLDER_VARIABLE}}}"
        yield f"--jobs: trials that share {label(name)} would change each other's state. {cure}, or run one job."


def _agent_problems(plan: Plan, contract: Contract) -> Iterator[str]:
    for program in plan.agent[:1]:
        if not shutil.which(Path(plan.agent_folder or "", program).absolute() if "/" in program else program):
            yield f"agent: the command {program} was not found or cannot be run. Check its path and its mode."
    has_mcp = contract.mcp or any(map(contract.is_mcp, contract.services))
    for key, words in (("agent", plan.agent), ("--worker", plan.workers.values())):
        if not has_mcp and any(MCP_CONFIG in word for word in words):
            yield f"{key}: {MCP_CONFIG} needs an MCP service in the contract, or `mcp = true` there"
    owners = {variable: f"the channel of {id}" for id, variable in contract.address_envs.items()}
    for id in plan.workers:
        if id not in contract.address_envs:
            is_shared = f"{id} is a shared worker, with no channel of its own"
            yield f"--worker: {is_shared if id in contract.workers else unknown('worker', id, contract.address_envs)}"
        elif (owner := owners.setdefault(worker_variable(id), id)) != id:
            yield f"--worker: {id} and {owner} would both be in {worker_variable(id)}"


def _agent_url_problems(plan: Plan) -> Iterator[str]:
    if plan.agent_url is None:
        return
    try:
        url = httpx.URL(plan.agent_url)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        yield "--agent-url: write it as a whole URL, such as http://127.0.0.1:8000/v1/chat/completions"
    if plan.agent:
        yield "--agent-url: give either this or the agent's command, not both"
    if plan.workers or plan.isolate:
        yield "--agent-url: that agent is running already, so --worker and --isolate cannot apply to it"
    try:
        check_headers(plan.agent_headers)
    except ValueError as error:
        yield f"--agent-header: {error}"


def _livekit_problems(plan: Plan, config: DoorConfig) -> Iterator[str]:
    if plan.livekit is None:
        return
    if plan.agent or plan.agent_url:
        yield "--livekit: give only one of this, --agent-url and the agent's command"
    if plan.workers or plan.isolate or plan.in_world:
        yield "--livekit: each trial has a job of a running worker, so --worker, --isolate and --in-world cannot apply"
    if not config.manifest:
        yield "--livekit: it works only in evaluation mode. Give --evaluation MANIFEST."
    if unset := [name for name in ("LIVEKIT_URL", "LIVEKIT_API_KEY", "LIVEKIT_API_SECRET") if not os.environ.get(name)]:
        yield f"--livekit: set {', '.join(unset)}, as for the worker"
    if (url := os.environ.get("LIVEKIT_URL")) and not url.startswith(("ws://", "wss://", "http://", "https://")):
        yield "--livekit: LIVEKIT_URL must be a whole URL, such as ws://127.0.0.1:7880"
    try:
        import_module("worlddoor.running.livekit_agent")
    except ModuleNotFoundError as error:
        yield f"--livekit: install the extra worlddoor[livekit] ({error})"


def _in_world_problems(plan: Plan, config: DoorConfig) -> Iterator[str]:
    if plan.in_world is None:
        return
    if not plan.in_world:
        yield "--in-world: name a world of the running sidecar, such as default"
    elif config.manifest and not plan.in_world.startswith("room_"):
        yield "--in-world: in evaluation mode a world is named by worlddoor.Authority.new_room()"
    if not plan.quiet_seconds >= 0:
        yield "--quiet-seconds: write it as a number, such as 3"
    if plan.jobs > 1:
        yield "--jobs: trials that share one world's addresses cannot be told apart. With --in-world, run one job."
    if plan.isolate:
        yield "--isolate: it cannot hold under --in-world, where the agent is deployed already"


def _missing_services(plan: Plan, config: DoorConfig, loaded: Sequence[Case]) -> Iterator[str]:
    contract, file = config.seal.contract, plan.settings_file or FILE_NAME
    for name in () if config.manifest else contract.services:
        own = set(contract.select([f"service:{name}"]))
        bare = [case for case in loaded if all(own.isdisjoint(s.selected(contract)) for s in case.scenario.stubs)]
        if bare and not contract.is_python(name) and not plan.service(name).is_given:
            cure = "Give it a `url` or a `command`"
            if contract.is_mcp(name):
                cure = f"Add a server of that name to {plan.mcp_config or 'an MCP file, and give that as `mcp_config`'}"
            yield f"{file}: services.{name}: nothing answers for it. {cure}, or stub its tools in {bare[0].place}."


def _step_problems(config: DoorConfig, case: Case) -> Iterator[str]:
    """The door can reach the agent's process only while that is calling a function."""
    contract = config.seal.contract
    stubbed = {name for stub in case.scenario.stubs for name in stub.selected(contract)}
    for at, step in enumerate(() if config.manifest else case.scenario.actor_steps):
        runs, sets_off = (contract.is_python(contract.tools[name].service) for name in (step.tool, step.on_tool))
        if runs and not sets_off and step.tool not in stubbed:
            yield f"actor_steps[{at}]: {step.tool} is a Python function, so only another one can set it off"


def _hook_problems(plan: Plan, config: DoorConfig, case: Case) -> Iterator[str]:
    contract, cure = config.seal.contract, f"Add a route to the contract's hooks, or a command to {FILE_NAME}."
    resets, snapshots = ({n for n in names(contract) if _has_hook(plan, config, n, h)} for h in ("reset", "snapshot"))
    if case.scenario.fixture is not None and not resets:
        yield f"fixture: needs a `reset` hook to take it. {cure}"
    for at, check in enumerate(case.scenario.checks):
        place = f"checks[{at}].{check.state_key}"
        if check.state_key and not snapshots:
            yield f"{place}: needs a `snapshot` hook. {cure}"
        elif contract.services:
            known = ", ".join(sorted(f"/{name}" for name in snapshots))
            firsts = snapshots if check.state else {*snapshots, "*"}
            for pointer in filter(None, check.state or check.changes_only or ()):
                if JsonPointer(pointer).parts[0] not in firsts:
                    yield f'{place}: "{pointer}" must start with a service that has a snapshot: {known}'


def _reference_problems(plan: Plan, config: DoorConfig, case: Case) -> Iterator[str]:
    """A reference call must reach a world, and must not stay in the one that the agent gets."""
    contract, stubs = config.seal.contract, case.scenario.stubs
    stubbed = {name for stub in stubs if not (stub.where or stub.on_call) for name in stub.selected(contract)}
    lasting = {name for name in _shared(plan, config) if not _has_hook(plan, config, name, "reset")}
    for at, check in enumerate(case.scenario.checks):
        for tool in dict.fromkeys(call.tool for call in check.state_like or ()):
            place, name = f"checks[{at}].state_like", contract.tools[tool].service
            if tool in stubbed or not (name is None or plan.service(name).is_given or config.manifest):
                yield f"{place}: only a stub answers {tool}, so it changes no state. Leave it out."
            elif name in lasting and contract.effect(tool) == "write":
                cure = "Give it a `reset` hook, or a `command` that starts it for each trial."
                yield f"{place}: what {tool} does to {label(name)} would still be there when the agent starts. {cure}"
