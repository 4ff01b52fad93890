from concurrent.futures import ThreadPoolExecutor

import pytest

from sealing.config import home


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("SECRET", "CONTROL_TOKEN", "EVALUATION_SECRET"):
        monkeypatch.delenv(f"WORLDDOOR_{name}", raising=False)
    monkeypatch.setenv("WORLDDOOR_HOME", str(tmp_path / "fresh"))
    return tmp_path / "fresh"


def test_commands_that_start_at_once_agree_on_one_private_secret(folder):
    with ThreadPoolExecutor(8) as pool:
        secrets = set(pool.map(lambda _: home.secret(), range(8)))

    assert secrets == {(folder / "secret").read_text()}
    assert [file.stat().st_mode & 0o777 for file in (folder, *folder.iterdir())] == [0o700, 0o600]
    assert home.control_token() not in secrets


def test_a_folder_that_was_already_there_keeps_its_mode(folder):
    folder.mkdir()
    folder.chmod(0o755)

    assert home.made().stat().st_mode & 0o777 == 0o755


def test_nothing_is_written_when_the_secret_is_set_or_may_not_be_made(folder, monkeypatch, problems):
    assert "WORLDDOOR_SECRET is not set" in problems(lambda: home.secret(create=False))[0]
    monkeypatch.setenv("WORLDDOOR_SECRET", "shared\n")
    assert home.secret() == "shared"
    assert not folder.exists()


@pytest.mark.parametrize(("make", "cause"), [("touch", "is empty"), ("mkdir", "Is a directory")])
def test_an_unusable_secret_file_is_named(problems, make, cause):
    getattr(home.made() / "secret", make)()

    assert cause in problems(home.secret)[0]


@pytest.mark.parametrize(("secret", "cause"), [(None, "is not set"), ("x" * 31, "is too short")])
def test_evaluation_needs_a_long_secret(problems, secret, cause):
    assert cause in problems(home.evaluation_secret, secret)[0]


def test_protected_literals_are_one_a_line(monkeypatch):
    monkeypatch.setenv("WORLDDOOR_PROTECTED_LITERALS", "Ann Lee, Jr\r\n\r\n 4111 \n")

    assert home.protected_literals() == ["Ann Lee, Jr", "4111"]
