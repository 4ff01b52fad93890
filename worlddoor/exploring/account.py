"""What a search found and covered: `explore.json`, from which the exit status, the terminal and the page are drawn."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from door import __version__
from worlddoor.exit_status import Exit
from worlddoor.exploring import harms as harming
from worlddoor.exploring import wording
from worlddoor.exploring.harms import Harm
from worlddoor.exploring.search import Attempt, Outcome, Search, Subject, Suspect
from worlddoor.exploring.symptoms import Symptom
from worlddoor.exploring.targets import Target
from worlddoor.exploring.wording import counted

FORMAT = 1


def document(search: Search, files: Mapping[str, str], stops: Sequence[str] = ()) -> dict[str, Any]:
    """`files` has each finding's file, by the name of its scenario. `stops` says what ended the search early."""
    findings, problems = search.findings, [*stops, *_problems(search)]
    status = Exit.FAILED if findings else Exit.NO_VERDICT if problems else Exit.FINE
    found = (
        counted(len(findings), "finding") if findings else "No verdict, and no finding" if problems else "No finding"
    )
    confirmed = {each.symptom for each in findings}
    unconfirmed = {each.symptom: each for each in search.suspects if each.symptom not in confirmed}
    outcomes = Counter(attempt.outcome for subject in search.subjects for attempt in subject.attempts)
    return {
        "format": FORMAT,
        "version": __version__,
        "exit_status": int(status),
        "headline": f"{found} in {counted(search.schedule.begun, 'trial')}.",
        "findings": [_finding(search, each, files) for each in findings],
        "unconfirmed": [_unconfirmed(each) for each in unconfirmed.values()],
        "problems": problems,
        "coverage": {
            "trials": search.schedule.begun,
            "budget": search.limits.budget,
            "depth": search.limits.depth,
            **{str(outcome): outcomes[outcome] for outcome in Outcome},
            "summary": list(_coverage(search, outcomes, stopped=bool(stops))),
            "modes": list(map(str, harming.MODES)),
            "scenarios": [_scenario(subject, confirmed) for subject in search.subjects],
        },
    }


def told(finding: Suspect) -> str:
    return wording.sentence(finding.harms, finding.symptom.deed, finding.came, finding.runs)


def _finding(search: Search, finding: Suspect, files: Mapping[str, str]) -> dict[str, Any]:
    assert finding.scenario
    scenario = finding.scenario.document()
    also = [
        {"scenario": subject.scenario.name, "when": wording.when(attempt.harms), "bundle": attempt.bundle}
        for subject in search.subjects
        for attempt in subject.attempts
        if finding.symptom in attempt.symptoms
        and (subject.scenario.name, attempt.harms) != (finding.origin, finding.harms)
    ]
    return {
        "kind": str(finding.symptom.kind),
        "scenario": finding.origin,
        "file": files.get(finding.scenario.name),
        "faults": scenario.get("faults", []),
        "worker_budget_seconds": scenario.get("worker_budget_seconds"),
        "sentence": told(finding),
        "note": finding.symptom.note or None,
        "came": finding.came,
        "runs": finding.runs,
        "unharmed_runs": finding.unharmed_runs,
        "first_trial": finding.first_trial,
        "bundle": finding.bundle,
        "also": also,
    }


def _unconfirmed(suspect: Suspect) -> dict[str, Any]:
    why = "the search ended before it could be confirmed"
    if suspect.came_unharmed:
        why = f"it also came in {suspect.came_unharmed} of {counted(suspect.unharmed_runs, 'unharmed run')}"
    elif suspect.runs:
        why = f"it did not come again in {counted(suspect.runs, 'run')}"
    seen = wording.sentence(suspect.harms, suspect.symptom.deed, 0, 0)
    return {
        "kind": str(suspect.symptom.kind),
        "scenario": suspect.origin,
        "sentence": f"{seen} It is no finding: {why}.",
        "bundle": suspect.bundle,
    }


def _problems(search: Search) -> Iterator[str]:
    """Why the search cannot vouch for the agent."""
    for subject in search.subjects:
        name, outcomes = subject.scenario.name, {attempt.outcome for attempt in subject.attempts}
        if subject.problem:
            yield f"{name}: {subject.problem}"
        if doubts := [attempt for attempt in subject.attempts if attempt.outcome is Outcome.IN_DOUBT]:
            yield f"{name}: {counted(len(doubts), 'trial')} could not be judged. {doubts[0].bundle}: {doubts[0].reason}"
        elif outcomes and outcomes <= {Outcome.NOT_FIRED, Outcome.LEFT_OUT}:
            yield f"{name}: no fault fired" if Outcome.NOT_FIRED in outcomes else f"{name}: no fault was tried"
    for suspect in search.suspects:
        if not (suspect.confirmed or suspect.runs or suspect.came_unharmed):
            yield f"{suspect.origin}: {suspect.bundle} may show a bug, and could not be played again"


def _coverage(search: Search, outcomes: Counter[Outcome], *, stopped: bool) -> Iterator[str]:
    subjects = [subject for subject in search.subjects if subject.calls]
    tried = [attempt for subject in subjects for attempt in subject.attempts if attempt.bundle]
    if subjects:
        calls, scenarios = counted(sum(s.calls for s in subjects), "call"), counted(len(subjects), "scenario")
        deeper = sum(len(attempt.harms) > 1 for attempt in tried)
        yield (
            f"Tried {counted(len(tried), 'way')} to break the {calls} of {scenarios}"
            f"{f', {deeper:,} with more than one fault' if deeper else ''}."
            f" The agent coped with {outcomes[Outcome.COPED]:,}."
        )
    if left := outcomes[Outcome.LEFT_OUT]:
        cause = "The early end" if stopped else f"The budget of {counted(search.limits.budget, 'trial')}"
        tools = {a.harms[-1].target.tool: None for s in subjects for a in s.attempts if a.outcome is Outcome.LEFT_OUT}
        named = ", ".join(list(tools)[:5]) + ", …" * (len(tools) > 5)
        yield f"{cause} left out {left:,} more, at {named}, and whatever those would have led to."
    if alike := sum(subject.alike_calls for subject in subjects):
        yield f"Skipped {counted(alike, 'call')} like others that were tried."
    if skipped := outcomes[Outcome.SKIPPED]:
        yield f"Skipped {counted(skipped, 'fault')} at calls where the agent is known to hang."
    if unfired := outcomes[Outcome.NOT_FIRED]:
        yield f"{counted(unfired, 'fault')} did not fire, which proves nothing: the agent made other calls."
    if others := sum(subject.other_calls for subject in subjects):
        yield f"Did not break {counted(others, 'call')} of routes that are no tools. Declare them in the contract."
    if blind := [subject.scenario.name for subject in subjects if not subject.judges_claims]:
        yield f"Could not look for false success in {', '.join(blind)}: it needs a `reply_matches` check."


def _scenario(subject: Subject, found: set[Symptom]) -> dict[str, Any]:
    """Its grid has a row for each call, under the harms that lead to it."""
    rows: dict[tuple[tuple[Harm, ...], Target], list[Attempt]] = {}
    for attempt in subject.attempts:
        rows.setdefault((attempt.harms[:-1], attempt.harms[-1].target), []).append(attempt)
    order = {target: at for at, target in enumerate(subject.targets)}
    groups = {after: at for at, after in enumerate(dict.fromkeys(after for after, _ in rows))}
    return {
        "scenario": subject.scenario.name,
        "problem": subject.problem,
        "unharmed": subject.unharmed,
        "calls": subject.calls,
        "alike_calls": subject.alike_calls,
        "grid": [
            {
                "after": wording.when(after) or None,
                "call": wording.call(target),
                "tool": target.tool,
                "caller": target.caller,
                "cells": [_cell(attempt, found) for attempt in rows[after, target]],
            }
            for after, target in sorted(rows, key=lambda row: (groups[row[0]], order.get(row[1], len(order))))
        ],
    }


def _cell(attempt: Attempt, found: set[Symptom]) -> dict[str, Any]:
    confirmed = [symptom for symptom in attempt.symptoms if symptom in found]
    outcome = "finding" if confirmed else "unconfirmed" if attempt.symptoms else str(attempt.outcome)
    return {
        "mode": str(attempt.harms[-1].mode),
        "lasting": attempt.harms[-1].lasting,
        "outcome": outcome,
        "kinds": [str(symptom.kind) for symptom in confirmed],
        "reason": "; ".join(f"the agent {each.deed}" for each in attempt.symptoms) or attempt.reason or None,
        "bundle": attempt.bundle,
    }
