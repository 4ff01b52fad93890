"""What `bind_tools` does before any door is asked."""

import asyncio
import functools
import inspect
import socket
import subprocess
import sys
import typing
from decimal import Decimal

import pytest

from worlddoor import InputError, UnavailableError, bind_tools, is_bound


@pytest.fixture(autouse=True)
def _no_trial(monkeypatch):
    monkeypatch.delenv("TOOLS_API_URL", raising=False)


def get_order(order_id: int, *, limit: "Decimal | None" = None) -> dict:
    """Look an order up."""
    raise AssertionError("it ran")


async def refund(order_id: int) -> str:
    """Pay an order back."""
    raise AssertionError("it ran")


def test_a_framework_sees_the_same_function():
    for bound, function in zip(bind_tools([get_order, refund]), [get_order, refund], strict=True):
        assert (bound.__name__, bound.__doc__) == (function.__name__, function.__doc__)
        assert inspect.signature(bound) == inspect.signature(function)
        assert typing.get_type_hints(bound) == typing.get_type_hints(function)
        assert inspect.iscoroutinefunction(bound) == inspect.iscoroutinefunction(function)


def test_outside_a_trial_a_call_is_an_error_and_the_body_never_runs():
    plain, asynchronous = bind_tools([get_order, refund])

    with pytest.raises(InputError, match="get_order is bound to worlddoor, and was called outside a trial"):
        plain(1)
    with pytest.raises(InputError, match="outside a trial"):
        asyncio.run(asynchronous(1))


def test_is_bound_sees_through_a_wrapper_and_nothing_is_bound_twice():
    [bound] = bind_tools([get_order])

    assert [is_bound(each) for each in (bound, functools.wraps(bound)(lambda: None), get_order)] == [True, True, False]
    assert bind_tools([bound]) == [bound]


def test_every_function_that_cannot_be_bound_is_named():
    def pages():
        yield

    with pytest.raises(InputError) as caught:
        bind_tools([get_order, get_order, pages, functools.partial(refund, 1)])

    assert caught.value.problems == (
        "pages is a generator, so it has no one result to log. Have it return a list.",
        "bind_tools takes functions and methods, not a partial. Bind first, and then register.",
        "2 functions are named get_order",
    )
    with pytest.raises(InputError, match="takes lists"):
        bind_tools(get_order)


def test_an_address_that_is_no_door_is_an_error_without_its_token(world, monkeypatch):
    monkeypatch.setenv("TOOLS_API_URL", f"{world.url}/w/secret")
    with pytest.raises(InputError, match=f"^{world.url} did not answer as a door"):
        bind_tools([get_order])

    monkeypatch.setenv("TOOLS_API_URL", "localhost:9100")
    with pytest.raises(InputError, match="is not an http:// or https:// URL"):
        bind_tools([get_order])

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TOOLS_API_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/w/secret")
        with pytest.raises(UnavailableError, match=r"the door at http://127.0.0.1:\d+ did not answer: .*refused"):
            bind_tools([get_order])


def test_importing_it_loads_only_the_standard_library():
    code = """
import sys
before = set(sys.modules)
from worlddoor import ToolError, acting_as, bind_tools
print(*sorted({name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)

    assert set(done.stdout.split()) - {"_missing_stdlib_info"} == {"door", "sealing", "worlddoor"}  # Python 3.15's own
