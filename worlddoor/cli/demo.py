"""`demo`: the returns example, end to end."""

import os
import shlex
import sys
import threading
from dataclasses import replace
from pathlib import Path

import click
import httpx

from proxy.packaged import RETURNS_EXAMPLE as EXAMPLE
from sealing.errors import UnavailableError
from worlddoor.cli.exploring import Exploration
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, say
from worlddoor.cli.session import Session
from worlddoor.client import URL_VARIABLE
from worlddoor.exploring.search import Limits
from worlddoor.report import terminal
from worlddoor.running import door, ports
from worlddoor.running.plan import Plan
from worlddoor.running.processes import ProcessGroup
from worlddoor.running.services import Service
from worlddoor.running.suite import DEFAULT_OUT

_TRIALS_TO_EXPLORE = 10


@click.command()
@click.option("--out", type=PATH, default=DEFAULT_OUT, show_default=True, metavar="DIR", help="Where to save results.")
def demo(out: Path) -> int:
    """Test an example refund agent against an example shop. Needs no set-up and no model key."""
    os.environ.pop(URL_VARIABLE, None)
    contract, ledger = EXAMPLE / "contract.toml", [sys.executable, str(EXAMPLE / "ledger.py")]
    plan = Plan(
        agent=[sys.executable, str(EXAMPLE / "agent.py")], services={None: Service(command=shlex.join(ledger))}, jobs=3
    )
    slowest_first = [EXAMPLE / "scenarios" / "refund_worker_runs_out_of_time.toml", EXAMPLE / "scenarios"]
    careful = Session(slowest_first, contract, None, plan)
    happy_path = EXAMPLE / "scenarios" / "refund_inside_the_window.toml"
    careless = Session([happy_path], contract, None, replace(plan, agent=[*plan.agent, "--careless"]))
    assert careful.config
    with door.opened(careful.config) as own_door:
        say("A shop's refund agent and its two workers. They are scripted: no model is called.")
        _heading("1. The door decides each call, and logs it in PostgreSQL")
        _show_example_calls(own_door, ledger)
        _heading("2. worlddoor run: the careful agent, in every scenario")
        if status := careful.report(out, at=own_door, brief=True).exit_status:
            return status
        say(f"Check its evidence: worlddoor verify {shlex.quote(str(out))}")
        _heading("3. worlddoor explore: a careless agent passes a plain refund, until its calls are broken")
        explored = Exploration(careless, Limits(budget=_TRIALS_TO_EXPLORE), out / "explore").report(own_door)
    return Exit.FINE if explored["exit_status"] == Exit.FAILED else Exit.NO_VERDICT


def _show_example_calls(own_door: door.Door, ledger: list[str]) -> None:
    """Make and print one call that is allowed, and one for each way in which a worker can be refused."""
    with ports.free_port() as port, httpx.Client(trust_env=False) as http:
        url, process = f"http://127.0.0.1:{port}", ProcessGroup(ledger, {"PORT": str(port)})
        try:
            if problem := ports.await_listener(url, process, threading.Event()):
                raise UnavailableError(f"the ledger {problem}")
            world = own_door.client.create_world("demo", url)
            trial = own_door.client.start_trial(world.name, {"worker_budget_seconds": {"refund": 0}})
            lookup, refund = world.env["ORDER_LOOKUP_API_URL"], world.env["REFUND_API_URL"]
            http.get(f"{lookup}/orders/1043")
            http.post(f"{lookup}/orders/update_status", json={"order_id": "1043", "status": "returned"})
            http.post(f"{refund}/refunds/1043/issue")
            http.get(f"{lookup}/orders/1043", headers={"X-Worlddoor-Actor": "warehouse"})
            own_door.client.close_trial(trial.trial_id)
        finally:
            process.facts()
    rows = own_door.client.actions(trial.trial_id)
    terminal.print_table(
        ("caller", "tool", "outcome", "why"), [(r.caller, r.agent_tool, r.outcome, r.refusal_code) for r in rows]
    )


def _heading(text: str) -> None:
    terminal.console().print(f"\n{text}\n", style="bold")
