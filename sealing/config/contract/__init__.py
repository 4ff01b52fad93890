"""The contract: the file that declares tools, workers, actors and rules, and the only source of permissions."""

from pathlib import Path
from typing import Any

from sealing.config import documents
from sealing.config.contract.model import AGENT_ENV, ID_PATTERN, MCP_PATH, Contract, Effect, ToolEntry
from sealing.config.contract.problems import problems
from sealing.config.contract.references import argument_problem, caller_problems, selector_problems, unknown_tools
from sealing.config.contract.rule_problems import impossible
from sealing.config.contract.selection import selects

__all__ = [
    "AGENT_ENV",
    "ID_PATTERN",
    "MCP_PATH",
    "Contract",
    "Effect",
    "ToolEntry",
    "argument_problem",
    "caller_problems",
    "impossible",
    "load",
    "selector_problems",
    "selects",
    "unknown_tools",
    "validate",
]


def load(path: Path) -> Contract:
    return validate(documents.read(path), path)


def validate(data: Any, source: object = "contract") -> Contract:
    return documents.validate(Contract, data, source, problems)
