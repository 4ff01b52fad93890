import pytest

from sealing.config.contract.selection import ToolIndex, selects

TOOLS = {"get_b": ("read", "git"), "put_a": ("write", "git"), "get_a": ("read", None), "get": ("write", "chat")}


@pytest.mark.parametrize(
    "selector",
    [
        "get",
        "get*",
        "*_a",
        "*",
        "g*a",
        "???",
        "get_[ab]",
        "[gp]*",
        "*[!a]",
        "none*",
        "effect:read",
        "service:git",
        "service:x",
    ],
)
def test_the_index_selects_what_trying_each_tool_does_in_the_contracts_order(selector):
    assert ToolIndex(TOOLS).selected(selector) == [name for name, own in TOOLS.items() if selects(selector, name, *own)]
