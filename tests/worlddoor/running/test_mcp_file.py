import json

import pytest

from sealing.errors import InputError
from worlddoor.running import mcp_file
from worlddoor.running.mcp_file import McpServer
from worlddoor.running.services import Service


@pytest.fixture
def file(tmp_path):
    def write(servers):
        (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers, "theme": "dark"}))
        return path

    return write


def test_commands_and_urls_are_read_with_their_variables(file, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    path = file(
        {
            "files": {
                "command": "npx",
                "args": ["-y", 8, "${MODE:-ro}"],
                "env": {"K": "${env:KEY}"},
                "autoApprove": [],
            },
            "line": {"command": "uvx 'my server'", "cwd": "sub"},
            "web": {"type": "streamable-http", "url": "https://x.test/mcp/?a=b", "headers": {"A": "Bearer ${KEY}"}},
            "off": {"command": "${UNSET}", "disabled": True},
        }
    )

    servers = mcp_file.read(path)

    read = {"KEY": "s3cret"}
    assert servers == {
        "files": McpServer("files", ["npx", "-y", "8", "ro"], {"K": "s3cret"}, tmp_path, variables=read),
        "line": McpServer("line", ["uvx", "my server"], cwd=tmp_path / "sub"),
        "web": McpServer("web", url="https://x.test/mcp/?a=b", headers={"A": "Bearer s3cret"}, variables=read),
    }
    assert "s3cret" not in repr(servers)


def test_an_editors_file_may_have_comments_and_runs_in_the_project(tmp_path):
    (path := tmp_path / ".vscode" / "mcp.json").parent.mkdir()
    path.write_text('// mine\n{"servers": {/* "x" */ "a": {"command": "a//b", "args": ["${workspaceFolder},]",],},}}')

    assert mcp_file.read(path) == {"a": McpServer("a", ["a//b", f"{tmp_path},]"], cwd=tmp_path)}


def test_names_become_service_names_whatever_their_order(file):
    given = ["a_b", "a b", "a/b", "github.com/org/server", "mcp", "日本語", "Brave-Search"]

    forwards, backwards = (mcp_file.names(file({name: {} for name in order})) for order in (given, given[::-1]))

    assert forwards == backwards
    assert list(forwards.values()) == given
    assert {"a_b", "github_com_org_server", "mcp_server", "Brave-Search"} < set(forwards)
    assert forwards["a_b"] == "a_b"


def test_every_problem_is_reported_with_its_key_and_without_its_value(file):
    path = file(
        {
            "old": {"type": "sse", "url": "http://x.test/events"},
            "guessed": {"url": "http://x.test/sse/?key=s3cret"},
            "unset": {"command": "x", "env": {"K": "${NO_SUCH_VARIABLE}"}, "args": "a b"},
            "keyed": {"url": "https://x.test/mcp?key=s3cret#1"},
            "filed": {"command": "x", "envFile": "${NO_SUCH_VARIABLE}/.env"},
            "empty": 3,
            "fine": {"command": "x"},
        }
    )

    with pytest.raises(InputError) as raised:
        mcp_file.read(path)

    places = [problem.split(": ")[1].removeprefix("mcpServers.") for problem in raised.value.problems]
    assert places == ["old", "guessed", "unset.args", "unset.env.K", "keyed.url", "filed.envFile", "empty"]
    assert "the old SSE transport is not supported" in str(raised.value)
    assert "NO_SUCH_VARIABLE is not set" in str(raised.value)
    assert "s3cret" not in str(raised.value)
    assert list(mcp_file.read(path, only=["fine"])) == ["fine"]


@pytest.mark.parametrize("text", ["", "[]", '{"mcpServers": []}', '{"mcpServers": {"a": {}, "a": {}}}'])
def test_what_is_no_table_of_servers_is_refused(tmp_path, text):
    (path := tmp_path / "mcp.json").write_text(text)

    with pytest.raises(InputError, match=r"mcp\.json: "):
        mcp_file.read(path)


def test_an_env_file_is_read_as_it_is_saved_and_env_wins_over_it(file, tmp_path):
    lines = ["# mine", "export A = one # why", "", 'B="two', 'lines"', "C='${A} #'", "D=file", "E="]
    (tmp_path / ".env").write_text("\r\n".join(lines), "utf-8-sig")

    server = mcp_file.read(file({"a": {"command": "x", "envFile": ".env", "env": {"D": "table"}}}))["a"]

    assert server.env == {"A": "one", "B": "two\nlines", "C": "${A} #", "D": "table", "E": ""}


@pytest.mark.parametrize("line", ["s3cret", "KEY: s3cret", 'KEY="s3cret', "KEY=s3cret\0", None])
def test_an_env_file_that_cannot_be_read_is_an_error_that_shows_no_value(file, tmp_path, line):
    if line:
        (tmp_path / ".env").write_text(f"A=1\n\n{line}\n")

    with pytest.raises(InputError, match=r"mcpServers\.a\.envFile: ") as raised:
        mcp_file.read(file({"a": {"command": "x", "envFile": ".env"}}))

    assert str(raised.value).endswith("line 3 should be NAME=value" if line else "No such file or directory")
    assert "s3cret" not in str(raised.value)


def test_the_env_files_of_servers_that_cannot_be_used_are_known_too(file, tmp_path):
    path = file(
        {"a": {"command": "${UNSET}", "envFile": "a.env"}, "b": {"url": 1, "envFile": "b.env"}, "c": {}, "d": 1}
    )

    assert mcp_file.env_files(path) == [tmp_path / "a.env", tmp_path / "b.env"]


def test_a_value_that_is_written_out_is_a_secret_if_it_looks_like_one():
    env = {"DB_PASS": "secret-1", "SECRET_KEY_BASE": "secret-2", "DATABASE_URL": "postgres://me:secret-3@db/shop"}
    env |= {"POSTGRES_PASSWORD": "postgres", "KEYBOARD": "dvorak-left", "TOKEN_URL": "https://x.test:1/a@b"}
    url = f"https://x.test/mcp?project_ref={'p' * 20}&code={'c' * 32}&exaApiKey=secret-4"

    assert sorted(Service(stdio=McpServer("a", env=env)).withheld) == ["secret-1", "secret-2", "secret-3"]
    assert Service(url).withheld == ["c" * 32, "secret-4"]


def test_a_url_from_a_variable_stays_a_secret_without_its_query():
    url = "https://x.test/s/secret-1/mcp?id=secret+2"

    withheld = Service(url, variables={"MCP_URL": url}).withheld

    assert withheld == [url, "https://x.test/s/secret-1/mcp", "id=secret+2", "id=secret 2"]
