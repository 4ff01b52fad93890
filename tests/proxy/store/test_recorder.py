import asyncio
import secrets
from dataclasses import replace

import pytest

from door.decision import Code, Refusal
from proxy.store.database import Database
from proxy.store.entries import Admit, NewRow
from proxy.store.recorder import Recorder
from proxy.store.worlds import Identity
from sealing.errors import UnavailableError


def _refusal(tag, number, **changes):
    row = NewRow("GET", f"/{tag}", str(number), arguments={}, argument_conflicts=[], flags=[])
    return Admit(None, replace(row, **changes), request_refusal=Refusal(Code.IDENTITY_CONFLICT, "no one's"))


def _record(postgres, entries):
    """The answers, and how many commits they took."""

    async def run():
        recorder = Recorder(Database(postgres), Identity("shop", "shop", "digest", None, "key"), commits.append)
        answers = await asyncio.gather(*map(recorder.admit, entries), return_exceptions=True)
        await recorder.close()
        return answers

    commits = []
    return asyncio.run(run()), len(commits)


def _stored(sql, tag):
    return sql.execute("SELECT query::int, id FROM worlddoor.action_log WHERE path = %s ORDER BY id", [f"/{tag}"])


def test_calls_that_come_together_share_a_commit_and_each_gets_its_own_answer(postgres, sql):
    tag = secrets.token_hex()

    answers, commits = _record(postgres, [_refusal(tag, number) for number in range(40)])

    assert commits == 1
    assert list(_stored(sql, tag)) == list(enumerate(answer.id for answer in answers))


@pytest.mark.parametrize(
    "unstorable", [{"arguments": {"a": "\0"}}, {"method": None}, {"request_body": "not base64!"}, {"parent_id": 1e30}]
)
def test_a_row_that_cannot_be_stored_fails_alone(postgres, sql, unstorable):
    tag, bad = secrets.token_hex(), {0, 17, 18, 39}

    answers, _ = _record(postgres, [_refusal(tag, n, **unstorable if n in bad else {}) for n in range(40)])

    assert {number for number, answer in enumerate(answers) if isinstance(answer, UnavailableError)} == bad
    assert list(_stored(sql, tag)) == [(n, answer.id) for n, answer in enumerate(answers) if n not in bad]
