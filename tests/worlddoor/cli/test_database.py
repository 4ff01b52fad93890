import csv
import json
import signal
import subprocess

import psycopg
import pytest

from tests.harness.commands import WORLDDOOR
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401


@pytest.fixture(autouse=True)
def _keep_signal_handler():
    """`log` sets its own."""
    before = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, before)


def test_log_gives_the_control_apis_rows_by_caller_and_outcome(cli, door):
    door.call("order_lookup", "GET", "/orders/1")
    door.call("order_lookup", "POST", "/orders/update_status")
    door.call("agent", "GET", "/orders/2")
    rows = list(door.client.raw_actions(door.trial.trial_id))

    def log(*options):
        return list(map(json.loads, cli("log", door.trial.trial_id, "--format", "jsonl", *options).stdout.splitlines()))

    assert log() == rows
    assert log("--caller", "worker:order_lookup") == rows[:2]
    assert log("--caller", "worker:order_lookup", "--outcome", "refused") == [rows[1]]


@pytest.mark.parametrize("form", ["table", "csv", "jsonl"])
def test_log_prints_control_characters_and_markup_as_text(cli, door, sql, form):
    sql.execute(
        "INSERT INTO worlddoor.action_log (trial_id, method, path, outcome) VALUES (%s, 'GET', %s, 'refused')",
        [door.trial.trial_id, "/[red]:smile:[/x]\x1b[2J\x9b\u202e\r\n"],
    )

    printed = cli("log", door.trial.trial_id, "--format", form).stdout

    assert "/[red]:smile:[/x]\\" in printed
    assert all(line.isprintable() for line in printed.split("\n"))
    assert printed.count("\n") == (1 if form == "jsonl" else 2)


def test_no_cell_of_the_csv_starts_a_formula(cli, door):
    queries = ["=1+1", "+1", "-1", "@SUM(A1)", 'a",=1']
    for query in queries:
        door.raw("agent", "GET", f"/orders/1?{query}")

    rows = csv.DictReader(cli("log", door.trial.trial_id, "--format", "csv").stdout.splitlines())

    assert [row["query"] for row in rows] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", 'a",=1']


def test_log_follows_calls_as_they_come_until_it_is_stopped(door):
    door.call("agent", "GET", "/before")
    command = [*WORLDDOOR, "log", door.trial.trial_id, "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as log:
        try:
            assert log.stdout.readline().startswith("id ")
            assert "GET /before" in log.stdout.readline()
            door.call("order_lookup", "GET", "/after")
            assert "not_permitted: GET /after" in log.stdout.readline()
        finally:
            log.terminate()

    assert log.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log", "mistyped"], 'no trial has the id "mistyped"'),
        (["log", "\udcff"], "cannot be written as utf-8"),
        (["log", "--caller", "refund"], "worker:ID"),
        (["db", "prune", "--older-than", "-1"], "write it as 30d"),
    ],
)
def test_a_bad_argument_exits_2_with_its_cause(cli, postgres, arguments, cause):
    done = cli(*arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("url", "status", "cause"),
    [
        ("mysql://ann:hunter2@/x", 2, "WORLDDOOR_DATABASE_URL is not a URL"),
        ("postgresql://ann:a@hunter2@/x", 2, "write @ as %40"),
        ("postgresql://localhost:hunter2/a@/x", 2, "and / as %2F"),
        ("postgresql://ann:hunter2%40%2F@/x?host={folder}/a@b", 3, "the database cannot be used: "),
        ("postgresql://ann:hunter2@/x?host={folder}", 3, "the database cannot be used: "),
    ],
)
def test_a_wrong_database_url_is_one_line_without_its_password(cli, monkeypatch, tmp_path, url, status, cause):
    monkeypatch.setenv("WORLDDOOR_DATABASE_URL", url.format(folder=tmp_path))

    done = cli("db", "migrate")

    [line] = done.stderr.splitlines()
    assert done.returncode == status
    assert cause in line
    assert "hunter2" not in line


def test_db_url_is_one_that_libpq_takes_and_plain_database_url_is_never_read(cli, monkeypatch, empty_database):
    monkeypatch.setenv("DATABASE_URL", empty_database)
    assert cli("db", "migrate").returncode == 0
    with psycopg.connect(empty_database) as connection:
        assert connection.execute("SELECT to_regclass('worlddoor.action_log')").fetchone() == (None,)

    monkeypatch.setenv("WORLDDOOR_DATABASE_URL", empty_database.replace("postgresql:", "postgresql+psycopg:"))

    assert cli("db", "url").stdout.strip() == empty_database


def test_prune_deletes_old_trials_whole_and_no_row_of_another(cli, door, sql):
    def trial_with_an_old_row():
        door.start()
        door.call("agent", "GET", "/orders/1")
        sql.execute(
            "INSERT INTO worlddoor.action_log (at, trial_id, method, path, outcome)"
            " VALUES (now() - interval '40 days', %s, 'GET', '/old', 'refused')",
            [door.trial.trial_id],
        )
        sql.execute("INSERT INTO worlddoor.counters VALUES (%s, 'key', 1)", [door.trial.trial_id])
        return door.trial.trial_id

    old, recent, still_open = (trial_with_an_old_row() for _ in range(3))
    sql.execute("UPDATE worlddoor.trials SET ended_at = now() - interval '31 days' WHERE id = %s", [old])

    assert cli("db", "prune").returncode == 0

    counted = "SELECT count(*) FROM worlddoor.action_log WHERE trial_id = %s"
    assert [sql.execute(counted, [id]).fetchone()[0] for id in (old, recent, still_open)] == [0, 2, 2]
    counted = counted.replace("action_log", "counters")
    assert [sql.execute(counted, [id]).fetchone()[0] for id in (old, recent, still_open)] == [0, 1, 1]
    assert [trial.trial_id for trial in door.client.list_trials(world=door.world.name)][:2] == [still_open, recent]
    assert cli("log", old).returncode == 2
