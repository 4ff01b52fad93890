"""worlddoor: allow-lists, deadlines, an action log and signed verdicts for AI agents under test.

The names exported here are the whole public API. Each is loaded when first used, so that importing costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from door import __version__ as __version__
    from door.outcomes import Outcome as Outcome
    from door.outcomes import Status as Status
    from sealing.config.manifest import ManifestSummary as ManifestSummary
    from sealing.errors import EvidenceError as EvidenceError
    from sealing.errors import InputError as InputError
    from sealing.errors import UnavailableError as UnavailableError
    from sealing.errors import WorlddoorError as WorlddoorError
    from sealing.formats.attempts import Attempt as Attempt
    from sealing.formats.attempts import Authority as Authority
    from sealing.formats.evidence import Evidence as Evidence
    from sealing.formats.evidence import Expectation as Expectation
    from sealing.formats.evidence import Verifier as Verifier
    from sealing.formats.records import Notice as Notice
    from sealing.formats.records import Row as Row
    from sealing.formats.records import Trial as Trial
    from sealing.formats.records import World as World
    from sealing.formats.results import Result as Result
    from sealing.formats.results import Verdict as Verdict
    from worlddoor.acting import acting_as as acting_as
    from worlddoor.acting import attach as attach
    from worlddoor.client import Client as Client
    from worlddoor.client import ControlError as ControlError
    from worlddoor.functions.binding import bind_tools as bind_tools
    from worlddoor.functions.binding import is_bound as is_bound
    from worlddoor.functions.calling import ToolError as ToolError
    from worlddoor.grading import CheckResult as CheckResult
    from worlddoor.grading import TrialRecord as TrialRecord
    from worlddoor.in_process import LiveTrial as LiveTrial
    from worlddoor.in_process import NotStartedError as NotStartedError
    from worlddoor.in_process import trial as trial
    from worlddoor.middleware import TrialMiddleware as TrialMiddleware
    from worlddoor.middleware import addresses_from as addresses_from
    from worlddoor.middleware import base_url as base_url

_EXPORTS = {
    "door": ["__version__"],
    "door.outcomes": ["Outcome", "Status"],
    "sealing.formats.attempts": ["Attempt", "Authority"],
    "sealing.errors": ["EvidenceError", "InputError", "UnavailableError", "WorlddoorError"],
    "sealing.formats.evidence": ["Evidence", "Expectation", "Verifier"],
    "sealing.config.manifest": ["ManifestSummary"],
    "sealing.formats.records": ["Notice", "Row", "Trial", "World"],
    "sealing.formats.results": ["Result", "Verdict"],
    "worlddoor.acting": ["acting_as", "attach"],
    "worlddoor.client": ["Client", "ControlError"],
    "worlddoor.functions.binding": ["bind_tools", "is_bound"],
    "worlddoor.functions.calling": ["ToolError"],
    "worlddoor.grading": ["CheckResult", "TrialRecord"],
    "worlddoor.in_process": ["LiveTrial", "NotStartedError", "trial"],
    "worlddoor.middleware": ["TrialMiddleware", "addresses_from", "base_url"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'worlddoor' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
