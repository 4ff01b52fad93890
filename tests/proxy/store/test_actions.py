"""Following the log. Rows are written by hand here, to choose the order in which they commit."""

import secrets
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice

import psycopg
import pytest

from proxy.store import actions
from proxy.store.database import Database

INSERT = "INSERT INTO worlddoor.action_log (trial_id, method, path, outcome) VALUES (%s, 'GET', %s, %s)"


@pytest.fixture
def trial():
    return secrets.token_hex(8)


@pytest.fixture
def follow(postgres, sql, trial):
    """Starts to follow, and gives a future of the first rows' paths and outcomes."""
    database = Database(postgres)
    with ThreadPoolExecutor() as pool:

        def follow(count, outcome=None):
            rows = islice(actions.follow(database, actions.Selection(trial, outcome=outcome)), count)
            return pool.submit(lambda: [(row["path"], row["outcome"]) for row in rows])

        yield follow
        for _ in range(2):  # so that a follower which has missed a row ends too
            sql.execute(INSERT, [trial, "/end", "committed"])
    database.disconnect()


def test_following_skips_no_row_whose_id_commits_out_of_order(postgres, sql, trial, follow):
    with psycopg.connect(postgres) as slow:
        slow.execute(INSERT, [trial, "/lower", "refused"])
        sql.execute(INSERT, [trial, "/higher", "refused"])
        rows = follow(2)
        wait([rows], 0.5)

    assert rows.result(20) == [("/lower", "refused"), ("/higher", "refused")]


def test_a_row_is_given_once_it_has_settled_and_holds_up_no_later_one(sql, trial, follow):
    sql.execute(INSERT, [trial, "/slow", "pending"])
    sql.execute(INSERT, [trial, "/quick", "committed"])
    rows = follow(2)
    assert follow(1).result(20) == [("/quick", "committed")]

    sql.execute("UPDATE worlddoor.action_log SET outcome = 'failed' WHERE trial_id = %s AND path = '/slow'", [trial])

    assert sorted(rows.result(20)) == [("/quick", "committed"), ("/slow", "failed")]


def test_a_row_that_is_long_pending_is_shown_so_and_is_not_lost_to_a_filter(sql, trial, follow, monkeypatch):
    monkeypatch.setattr(actions, "_LONGEST_WAIT_SECONDS", 0.1)
    sql.execute(INSERT, [trial, "/slow", "pending"])
    committed = follow(1, "committed")
    assert follow(1).result(20) == [("/slow", "pending")]
    wait([committed], 0.3)

    sql.execute("UPDATE worlddoor.action_log SET outcome = 'committed' WHERE trial_id = %s", [trial])

    assert committed.result(20) == [("/slow", "committed")]
