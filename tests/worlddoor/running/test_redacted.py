"""What is kept out of a bundle never turns a check's answer round."""

from tests.harness.commands import worlddoor
from tests.worlddoor.running.project import LOOKS, Project, findings

PROTECTED = {"WORLDDOOR_PROTECTED_LITERALS": "Jane Roe"}


def test_a_check_that_hangs_on_what_was_redacted_from_the_reply_is_inconclusive(tmp_path, sidecar, world):
    project = Project(tmp_path, sidecar)
    (project.scenarios / "own.py").write_text("def discreet(record):\n    return 'Jane' not in record.reply\n")
    patterns = {"names_the_shop": "acme-books", "greets": "Welcome", "apologises": "sorry", "lucky": "redacted"}
    checks = [{"id": id, "reply_matches": pattern} for id, pattern in patterns.items()]
    checks.append({"id": "discreet", "python": "own.py:discreet"})
    project.scenario("one", "print('Welcome to acme-books, Jane Roe')", checks)

    project.run("--world", world.url, "--world-header", "X-Tenant: acme-books", env=PROTECTED)

    result = project.result("one")
    assert result.reply == "Welcome to [redacted], [redacted]\n"
    assert findings(result) == {
        "greets": "passed",
        "apologises": "failed",
        **dict.fromkeys(("names_the_shop", "lucky", "discreet"), "inconclusive"),
    }
    assert "inconclusive discreet" in worlddoor("grade", project.out).stdout


def test_a_scenario_that_would_act_or_grade_otherwise_once_redacted_is_rejected(tmp_path, sidecar, world):
    project = Project(tmp_path, sidecar)
    (project.scenarios / "own.py").write_text("def names(record):\n    return 'Jane Roe' in record.reply\n")
    step = {"actor": "warehouse", "on_tool": "get_order", "tool": "update_order_status"}
    project.scenario(
        "one",
        "print('Jane Roe')",
        [LOOKS, {"id": "a", "reply_matches": "Jane Roe"}, {"id": "b", "python": "own.py:names"}],
        actor_steps=[step | {"arguments": {"by": "Jane Roe"}}],
        faults=[{"tool": "get_order", "mode": "error", "body": "Jane Roe"}],
    )

    done = project.run("--world", world.url, env=PROTECTED)

    places = [line.split(": ")[2] for line in done.stderr.splitlines() if "holds a protected literal" in line]
    assert places == ["faults[0]", "actor_steps[0]", "checks[1]", "own.py"]
    assert (done.returncode, world.requests, "Jane" in done.stderr) == (2, [], False)
