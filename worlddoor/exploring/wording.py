"""Calls, harms and deeds in words, and names for trials."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

from door.faults import Mode
from door.matching import equality
from door.outcomes import RuleState
from sealing.formats.results import ProcessFacts
from worlddoor.exploring.harms import DELAY_SECONDS, Deadline, Harm, Harms
from worlddoor.exploring.runs import Write
from worlddoor.exploring.targets import Target

_MOST_ARGUMENTS = 3
_MOST_CHARACTERS = 40

# Once, and as an outage.
_HARMS: dict[str, tuple[str, str]] = {
    Mode.TIMEOUT_AFTER_COMMIT: ("the answer to {} is lost", "the answers to {} keep being lost"),
    Mode.COMMIT_AFTER_TIMEOUT: ("{} times out but takes effect later", "{} keeps timing out but takes effect later"),
    Mode.UNAVAILABLE: ("{} is unavailable", "{} stays unavailable"),
    Mode.RATE_LIMITED: ("{} is rate-limited", "{} stays rate-limited"),
    Mode.ERROR: ("{} fails with a 500", "{} keeps failing with a 500"),
    Mode.TIMEOUT_BEFORE_COMMIT: ("{} times out", "{} keeps timing out"),
    Mode.DELAY: (f"the answer to {{}} is {DELAY_SECONDS} seconds late", ""),
}


def sentence(harms: Harms, deed: str, came: int, runs: int) -> str:
    often = f"{came} of {runs} {'run' if runs == 1 else 'runs'}" if runs else "seen once"
    return f"When {when(harms)}, the agent {deed} ({often})."


def when(harms: Harms) -> str:
    return ", and then ".join(map(_harm, harms))


def call(target: Target) -> str:
    """In full, to tell it from the scenario's other calls."""
    return _nth(target) + _arguments(dict(target.where))


def repeats(write: Write, identity: Mapping[str, Any], usual: int) -> str:
    instead = f" instead of {_times(usual)}" if usual > 1 else ""
    ids = {name: value for name, value in identity.items() if re.search(r"(^|[_.])id$|Id$", name)}
    return f"commits {write.tool} {_times(write.acts)}{instead}{_arguments(ids or identity)}"


def may_repeat(tool: str, changed: Sequence[str]) -> str:
    return (
        f"{tool} was committed again after its answer was lost, with another {' and '.join(changed)}."
        f" To settle whether that is a repeat, give {tool} an `identity`"
    )


def breaks_rule(tool: str, rule: str, state: str) -> str:
    stopped = ", and only the door stops it" if state == RuleState.REFUSED else ""
    return f"calls {tool} against the rule {rule}{stopped}"


def crashes(agent: ProcessFacts) -> str:
    last = agent.stderr.strip().rpartition("\n")[2].strip()
    if not agent.exit_code:
        return f"breaks off: {agent.failure}"
    return f"crashes with {_short(last, 100)}" if last else f"crashes with exit code {agent.exit_code}"


def without_rows(reason: str) -> str:
    """Rows are numbered otherwise in each run."""
    return re.sub(r" \(rows? [^()]*\)", "", reason)


def trial_name(scenario: str, harms: Harms) -> str:
    parts = (f"{harm.target.tool}.{harm.mode}{'.lasting' * harm.lasting}" for harm in harms)
    return ".".join([scenario[:60], *parts])[:200]


def finding_name(scenario: str, kind: str, tool: str) -> str:
    """It also names the file, so it is safe on any file system."""
    stem, at = (re.sub(r"[^\w-]+", "_", word, flags=re.ASCII).strip("_-")[:60] for word in (scenario, tool))
    return "-".join(filter(None, [stem, kind, at]))


def unique(name: str, taken: Collection[str]) -> str:
    folded = set(map(str.lower, taken))
    return next(each for at in count(1) if (each := f"{name}-{at}" if at > 1 else name).lower() not in folded)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _harm(harm: Harm) -> str:
    if isinstance(harm, Deadline):
        return f"the {harm.worker} worker's time runs out before {_nth(harm.target)}"
    return _HARMS[harm.mode][harm.lasting].format(_nth(harm.target))


def _nth(target: Target) -> str:
    if (number := target.number) == 1:
        return target.tool
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"the {number}{ending} {target.tool}"


def _arguments(arguments: Mapping[str, Any]) -> str:
    plain = {name: equality.text(value) for name, value in arguments.items() if not isinstance(value, dict | list)}
    pairs = [f"{name} {_quoted(_short(text, _MOST_CHARACTERS))}" for name, text in plain.items()]
    return f" for {', '.join(pairs[:_MOST_ARGUMENTS])}" if pairs else ""


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[^\s,]+", text) else f'"{text}"'


def _times(number: int) -> str:
    return "twice" if number == 2 else f"{number} times"


def _short(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
