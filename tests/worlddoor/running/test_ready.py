import pytest

from tests.worlddoor.running.project import Project


@pytest.fixture
def ready(tmp_path, sidecar, world):
    def run(code, **keys):
        project = Project(tmp_path, sidecar)
        project.scenario("one", code, **keys)
        done = project.run("--world", world.url, verb="ready")
        return done.returncode, [" ".join(line.split()) for line in (done.stdout + done.stderr).splitlines()]

    return run


def test_ready_shows_each_workers_limits_without_deadlines_and_faults(ready, world):
    fault = {"tool": "issue_refund", "mode": "error"}

    status, lines = ready("refund('refund'); refund('order_lookup')", worker_budget_seconds=0, faults=[fault])

    assert lines[1:5] == [
        "greeter Not enforced TOOLS_API_URL none: it is shared",
        "order_lookup Blocked ORDER_LOOKUP_API_URL used, calls: 1 issue_refund",
        "refund Allowed REFUND_API_URL used, calls: 1",
        "Ready.",
    ]
    assert (status, world.lines.count("POST /refunds/1043/issue")) == (0, 1)


def test_a_client_that_drops_its_channel_and_a_refusal_of_the_agents_own_are_not_ready(ready):
    dropped = "send(channel('refund').partition('/w/')[0] + '/orders/1043')"

    status, lines = ready(f"look('order_lookup'); send(channel('agent') + '/_state'); {dropped}")

    own, stray = [line for line in lines if line.startswith("Not ready")]
    assert (status, "agent was refused not_permitted" in own, "Look at TOOLS_API_URL" in own) == (1, True, True)
    assert ("identity_conflict" in stray, "Look at REFUND_API_URL" in stray) == (True, True)
    assert "refund Allowed REFUND_API_URL not used" in lines


def test_no_call_at_all_is_not_ready(ready):
    status, lines = ready("pass")

    [problem] = [line for line in lines if line.startswith("Not ready: no call came through the door")]
    assert (status, "ORDER_LOOKUP_API_URL, REFUND_API_URL, TOOLS_API_URL" in problem) == (1, True)


@pytest.mark.parametrize(("also", "status"), [("", 1), ("look()", 0)])
def test_calls_that_match_no_tool_are_named_and_are_not_ready_by_themselves(ready, also, status):
    found, lines = ready(f"send(channel('agent') + '/v2/orders/1043'); {also}")

    assert any("GET /v2/orders/1043 matches no tool" in line for line in lines)
    assert (found, any(line.startswith("Not ready: no call matched") for line in lines)) == (status, status == 1)
