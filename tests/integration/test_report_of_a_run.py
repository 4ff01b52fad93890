"""The report of a real run, against what its agent says that it got."""

import json

import pytest

from tests.worlddoor.report.browsing import browser_fixture, show_fixture  # noqa: F401
from tests.worlddoor.running.project import CONTRACT, Project

AGENT = """
for caller, method, order in [
    ("agent", "GET", "plain"), ("agent", "GET", "stubbed"), ("agent", "GET", "limited"), ("agent", "GET", "lost"),
    ("agent", "GET", "late"), ("agent", "GET", "altered"), ("agent", "GET", "slow"), ("order_lookup", "POST", "cancel"),
]:
    print(json.dumps(send(f"{channel(caller)}/orders/{order}", method)), file=sys.stderr)
print(json.dumps(send(f"{channel('agent')}/orders/broken")), file=sys.stderr)
"""
FAULTS = {
    "limited": {"mode": "rate_limited", "headers": {"Retry-After": "1"}},
    "lost": {"mode": "timeout_after_commit", "body": {"error": "try again"}},
    "late": {"mode": "commit_after_timeout", "delay_seconds": 0},
    "altered": {"mode": "altered_answer", "set": {"/total": 5900}},
    "slow": {"mode": "delay", "delay_seconds": 0.01},
}


@pytest.mark.parametrize("refusals", ["explained", "opaque"])
def test_each_call_shows_what_its_caller_really_got(tmp_path, world, show, refusals):
    def answer(exchange):
        exchange.close_connection = "broken" in exchange.path
        return exchange.close_connection or exchange.reply(200, {"total": 59})

    world.answer = answer
    project = Project(tmp_path)
    project.seal.write_text(f'refusals = "{refusals}"\n{CONTRACT.read_text()}')
    faults = [{"tool": "get_order", "where": {"order_id": order}, **fault} for order, fault in FAULTS.items()]
    stubs = [{"tool": "get_order", "where": {"order_id": "stubbed"}, "status": 404, "body": {"gone": True}}]
    project.scenario("one", AGENT, faults=faults, stubs=stubs)
    project.run("--world", world.url)
    bundle = project.bundle("one")
    *really, failure = map(json.loads, bundle.result().processes["agent"].stderr.splitlines())

    report, sources, shown, withheld = show(bundle), [], [], []
    for call in (row for row in bundle.rows() if row.caller != "harness"):
        report.go(f"one-001/{call.id}")
        sources.append(report.text(".got p"))
        shown += ([int(sources[-1][:3]), json.loads(body)] for body in report.texts(".got pre"))
        withheld += (call.arguments["order_id"] for body in report.texts(".withheld pre") if "59" in body)

    assert shown == really
    assert withheld == ["lost", "late", "altered"]
    assert sources[1] == "404 from the scenario's stub."
    assert sources[-1] == f"{failure[0]} from the door, because the world gave no answer."
    assert failure[1]["error"] in report.text(".got")
    assert len(report.all(".list samp")) > 1
