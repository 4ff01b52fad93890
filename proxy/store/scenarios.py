"""Writes down what a trial's scenario will make happen, where every replica counts it alike."""

from proxy.store.database import Connection
from sealing.config.scenario import Scenario

_ADD_FAULT = """
    INSERT INTO worlddoor.faults (trial_id, position, label, mode, reaches_world, status, on_call, optional)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s)"""
_ADD_STUB = "INSERT INTO worlddoor.stubs (trial_id, position, on_call) VALUES (%s, %s, %s)"
_ADD_STEP = "INSERT INTO worlddoor.actor_steps (trial_id, position, label) VALUES (%s, %s, %s)"


def store(connection: Connection, trial_id: str, scenario: Scenario) -> None:
    for position, entry in enumerate(scenario.faults):
        mode, target = entry.mode, entry.tool or entry.route or ", ".join(entry.tools or ())
        label, status = f"faults[{position}], {mode} on {target},", entry.status or mode.status.value
        row = trial_id, position, label, mode.value, mode.reaches_world, status, _listed(entry.on_call), entry.optional
        connection.execute(_ADD_FAULT, row)
    for position, stub in enumerate(scenario.stubs):
        connection.execute(_ADD_STUB, (trial_id, position, _listed(stub.on_call)))
    for position, step in enumerate(scenario.actor_steps):
        label = f"actor_steps[{position}], {step.tool} by {step.actor} on {step.on_tool},"
        connection.execute(_ADD_STEP, (trial_id, position, label))


def _listed(on_call: int | list[int] | None) -> list[int] | None:
    return [on_call] if isinstance(on_call, int) else on_call
