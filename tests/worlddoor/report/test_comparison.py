"""`compare`. Each letter is a trial, as `saved.KINDS` has them."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from tests.worlddoor.report.saved import call, saved_run


@pytest.fixture
def compare(cli):
    def compare(old, new, calls=None, **gate):
        saved_run(Path("old"), old, calls)
        saved_run(Path("new"), new, calls, **gate)
        done = cli("compare", "old", "new", "--markdown", "out/comment.md")
        done.lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
        done.markdown = Path("out/comment.md").read_text(encoding="utf-8")
        return done

    return compare


@pytest.mark.parametrize(
    ("old", "new", "kind", "status"),
    [
        (".", "F", "regressed", 1),
        ("..", "FF", "regressed", 1),
        (".....", ".FFFF", "regressed", 1),
        (".....", "...FF", "within noise", 0),
        (".....", "....X", "regressed", 1),
        ("....X", "...XX", "within noise", 0),
        ("F", "X", "regressed", 1),
        ("1", "X", "unchanged", 0),
        ("F", ".", "mended", 0),
        ("FFFF.", ".....", "mended", 0),
        ("F", "F", "unchanged", 0),
        (".F", "..FF", "unchanged", 0),
        (".", "r", "unchanged", 0),
        (".", "w", "unchanged", 0),
        (".", "I", "not judged", 3),
        (".", "?", "not judged", 3),
        ("..", ".-", "not judged", 3),
        ("I", "F", "new", 0),
    ],
)
def test_a_change_is_told_from_noise_and_from_the_harnesss_faults(compare, old, new, kind, status):
    done = compare({"a": old, "steady": "."}, {"a": new, "steady": "."})

    assert done.returncode == status
    assert done.lines[-1].endswith("2 unchanged." if kind == "unchanged" else f"1 {kind}, 1 unchanged.")
    assert done.markdown.startswith(f"### worlddoor: {done.lines[-1]}\n")


def test_the_new_runs_strict_workers_applies_to_both(compare):
    done = compare({"a": ".", "b": "w"}, {"a": "w", "b": "w"}, strict_workers=True)

    assert (done.returncode, done.lines[-1]) == (1, "Worse. Scenarios: 1 regressed, 1 unchanged.")


def test_small_falls_that_add_up_are_a_regression(compare):
    done = compare(dict.fromkeys("abcde", "..."), dict.fromkeys("abcde", "..F"))

    assert (done.returncode, done.lines[-1]) == (1, "Worse. Scenarios: 5 within noise.")
    assert "passes fell from 15 of 15 to 10 of 15, which is no noise (p: 0.031)" in done.stdout


def test_runs_with_nothing_in_common_are_no_pass(compare):
    done = compare({"a": "."}, {"b": "."})

    assert (done.returncode, done.lines[-1]) == (3, "No verdict. Scenarios: 1 new, 1 gone.")


def test_a_run_that_never_used_the_door_is_no_pass(compare):
    assert compare({"a": "."}, {"a": "0"}).returncode == 3


def test_trials_part_where_a_call_differs_and_not_where_workers_interleave_or_a_key_is_new(compare):
    look, other = call("look", "worker:a"), call("look", "worker:b")
    calls = {
        "w": [call("guess")],
        ".": [look, other, call("pay", key=1, sum=59), call("tell")],
        "F": [other, look, call("snapshot", "harness"), call("pay", key=2, sum=59), call("pay", key=3, sum=59)],
    }

    done = compare({"a": "w."}, {"a": "FF"}, calls)

    assert done.lines[2:5] == [
        "calls old a-002 and new a-001 part at call 4",
        "old agent tell {}: committed, 200 (row 4)",
        'new agent pay {"sum": 59}: committed, 200 (row 5)',
    ]


def test_a_trials_text_stays_text_in_markdown(compare):
    text = "a|b\\|c `` [x](http://e.test) <img src=x> @team\n# ![y](z)`"

    done = compare({text: "."}, {text: "F"}, {"F": [call(text)]})

    tokens = MarkdownIt("commonmark").enable("table").parse(done.markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert ["@team" in child.content for child in inline if child.type == "text"].count(True) == 0
    assert sum("@team" in child.content for child in inline) == 3
    assert sum(token.type == "td_open" for token in tokens) == 5


def test_markdown_fits_in_a_comment_and_says_if_it_is_cut(compare):
    names = [f"{number}{'`' * 190}" for number in range(40)]

    done = compare(dict.fromkeys(names, "."), dict.fromkeys(names, "F"), {"F": [call("pay", text="`" * 400)]})

    assert len(done.markdown) < 65_536
    assert "There is more than fits here" in done.markdown


def test_a_folder_that_holds_no_run_is_named(cli):
    done = cli("compare", "nowhere", "nowhere")

    assert (done.returncode, "nowhere: is not a bundle" in done.stderr) == (2, True)


def test_a_regression_that_needs_no_test_names_the_offence(compare):
    assert compare({"a": "..."}, {"a": ".FR"}).lines[1] == "failed at any rate a-003: limit: it was 600"


@pytest.mark.parametrize(("last", "parts_at"), [("delete", 2), ("tell", 1)])
def test_an_argument_that_is_new_in_every_pass_counts_only_if_nothing_else_differs(compare, last, parts_at):
    calls = {letter: [call("pay", sum=59, request=letter), call("tell")] for letter in ".w"}
    calls["F"] = [call("pay", sum=59, request="F"), call(last)]

    assert compare({"a": ".w"}, {"a": "FF"}, calls).lines[2].endswith(f"part at call {parts_at}")
