import pytest

from door.routing import paths


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        *((f"/orders/a{escape}b", "an escaped slash") for escape in ("%2F", "%2f", "%5C", "%5c", "%2E", "%2e")),
        ("/orders/a\\b", "a backslash"),
        ("/orders/.", "'.' or '..'"),
        ("/orders/../admin", "'.' or '..'"),
        ("/orders//1043", "an empty segment"),
        ("/orders/1043;v=1", "';'"),
        ("/orders/1043%3Bv=1", "';'"),
        ("/orders/10\t43", "a control character"),
        ("/orders/1043%0A", "a control character"),
        ("/orders/%00", "a control character"),
        ("/orders/%C2%85", "a control character"),
        ("/orders/100%", "a broken escape"),
        ("/orders/%zz", "a broken escape"),
        ("/orders/caf%E9", "not UTF-8"),
        ("/orders/%C0%AF", "not UTF-8"),
        *((f"/orders/a%25{code}", "a second decoding") for code in ("2F", "5c", "2e", "3B", "00", "252F")),
        ("/orders/a%EF%BC%8Fb", "normalises to a separator"),
        ("*", "no leading slash"),
    ],
)
def test_a_spelling_on_which_servers_differ_is_named(path, rule):
    assert rule in paths.ambiguity(path)


@pytest.mark.parametrize(
    "path", ["/..", "/a/../..", "/%2e%2e/a", "/%252e%252e", "/..;/a", "/;a/..", "/..\\a", "//..", "*"]
)
def test_a_path_that_some_server_reads_as_above_its_start_climbs(path):
    assert paths.leaves_root(path)


def test_an_escaped_slash_buys_no_level_to_climb_back_from():
    assert paths.leaves_root("/a%2Fb/../..")


def test_a_path_escaped_too_often_to_read_is_taken_to_climb():
    assert paths.leaves_root("/%" + "25" * 8 + "2e")


@pytest.mark.parametrize("path", ["/", "/a/..", "/a/./b/../c", "/a%2Fb", "/a/..b", "/a//b"])
def test_a_path_that_stays_below_its_start_does_not_climb(path):
    assert not paths.leaves_root(path)
