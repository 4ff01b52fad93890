import json

import pytest

from door.callers import Caller
from door.decision import UnreadableListError
from sealing.config import contract as contracts
from sealing.config import seal
from sealing.config.seal import Seal
from sealing.crypto.canonical import sha256
from sealing.errors import BrokenSealError

LOOKUP = Caller.parse("worker:lookup")
GET, REFUND = {"method": "GET", "route": "/orders/{order_id}"}, {"method": "POST", "route": "/refunds/{order_id}"}


@pytest.fixture
def folder(contract, tmp_path):
    seal.write(contract, tmp_path / "seal")
    return tmp_path / "seal"


def rewrite_index(folder, **keys):
    (folder / "door.json").write_text(json.dumps(json.loads((folder / "door.json").read_text()) | keys))


def test_permissions_are_sealed_as_method_and_route(folder):
    assert json.loads((folder / "permissions.json").read_text()) == {
        "workers": {"lookup": [GET], "refund": [GET, REFUND], "notes": []},
        "actors": {"warehouse": [GET]},
    }


def test_the_index_pins_every_other_file_and_is_the_seals_digest(folder):
    files = {file.name: sha256(file.read_bytes()) for file in folder.iterdir()}

    assert Seal.open(folder).digest == files.pop("door.json")
    assert json.loads((folder / "door.json").read_text()) == {
        "format": 1,
        "files": files,
        "enforces": ["worker_permissions", "worker_deadlines"],
    }


def test_a_contract_sealed_on_the_fly_is_the_same_seal_in_any_order_of_keys(folder, returns, contract, tmp_path):
    (tmp_path / "returns.json").write_text(json.dumps(returns, sort_keys=True))

    opened = Seal.open(tmp_path / "returns.json")

    assert (opened.digest, opened.contract) == (Seal.open(folder).digest, contract)
    assert opened.lists.of(LOOKUP) == {"GET /orders/{order_id}"}


def test_with_no_workers_or_actors_there_are_no_permissions_even_from_an_earlier_seal(folder, returns, edited):
    seal.write(contracts.validate(edited(returns, {"workers": ..., "actors": ...})), folder)

    opened = Seal.open(folder)

    assert not (folder / "permissions.json").exists()
    assert (opened.enforces, opened.lists.of(LOOKUP), opened.unenforced(deadlines=False)) == (set(), set(), [])


@pytest.mark.parametrize(("target", "cause"), [(".", "is no seal's"), ("contract.json", "cannot be written")])
def test_sealing_overwrites_no_file_of_the_users(contract, tmp_path, problems, target, cause):
    (tmp_path / "contract.json").write_text("mine")

    assert cause in problems(seal.write, contract, tmp_path / target)[0]
    assert (tmp_path / "contract.json").read_text() == "mine"


@pytest.mark.parametrize("name", ["door.json", "contract.json", "permissions.json"])
@pytest.mark.parametrize("content", [None, "{", "{}", "[]"])
def test_a_seal_with_a_missing_or_changed_file_does_not_open(folder, name, content):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)

    with pytest.raises(BrokenSealError, match="Seal the contract again"):
        Seal.open(folder)


def test_a_seal_of_a_newer_format_asks_for_an_upgrade(folder, problems):
    rewrite_index(folder, format=2)

    assert "newer worlddoor" in problems(Seal.open, folder)[0]


def test_lists_hold_only_while_their_file_is_the_one_that_was_sealed(folder):
    lists, file = Seal.open(folder).lists, folder / "permissions.json"
    sealed = file.read_bytes()
    assert lists.problem() is None

    file.write_bytes(sealed + b" ")
    with pytest.raises(UnreadableListError, match="does not match its digest"):
        lists.of(LOOKUP)
    file.unlink()
    with pytest.raises(UnreadableListError, match="is missing"):
        lists.of(LOOKUP)
    file.write_bytes(sealed)
    assert lists.of(LOOKUP) == {"GET /orders/{order_id}"}


def test_limits_that_the_index_does_not_list_are_unenforced(folder):
    assert Seal.open(folder).unenforced(deadlines=True) == []

    rewrite_index(folder, enforces=[])

    assert Seal.open(folder).unenforced(deadlines=False) == ["worker_permissions"]
    assert Seal.open(folder).unenforced(deadlines=True) == ["worker_permissions", "worker_deadlines"]


def test_permissions_that_the_index_does_not_pin_are_unenforced(folder):
    rewrite_index(folder, files={"contract.json": sha256((folder / "contract.json").read_bytes())})

    assert Seal.open(folder).unenforced(deadlines=False) == ["worker_permissions"]
