"""Wraps Python functions, so that the door decides and logs each call before the function's body runs."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial, wraps
from typing import Any, TypeVar, cast

from door.messages.functions import Word
from sealing.errors import InputError
from worlddoor import acting
from worlddoor.functions import values
from worlddoor.functions.calling import Call
from worlddoor.functions.connection import Connection

F = TypeVar("F", bound=Callable[..., Any])

# `functools.wraps` copies it, so a framework's wrapper of a bound function is bound too.
_MARK = "__worlddoor_bound__"
_NO_TRIAL = (
    "is bound to worlddoor, and was called outside a trial. Call it under `worlddoor run`, or inside `worlddoor.trial`."
    " A new thread needs `contextvars.copy_context().run`, and a `--worker` process needs `acting_as`."
)


class UndeclaredFunctionError(InputError):
    """The door answered, and its contract lacks a bound function."""


def bind_tools(functions: Iterable[F], *, unlogged: Collection[str] = ()) -> list[F]:
    """The same functions, in order, for any framework to register. Each is the contract's Python tool of its name.

    A call goes to the door first, as the worker of `acting_as` or else as the agent. It raises `ToolError` if it is
    refused or faulted. `unlogged` names arguments that stay out of the log, such as a database connection.
    """
    if callable(functions) or isinstance(unlogged, str):
        raise InputError('bind_tools takes lists, as in bind_tools([get_order], unlogged=["database"])')
    given = list(functions)
    if problems := list(_problems(given)):
        raise InputError(*problems)
    tools = _Tools({function.__name__: function for function in given}, {"self", *unlogged})
    if address := acting.address():
        tools.check(address)
    return [function if is_bound(function) else cast(F, tools.bind(function)) for function in given]


def is_bound(function: object) -> bool:
    """Whether `bind_tools` returned this function, or one that it wraps by `functools.wraps`."""
    return getattr(function, _MARK, None) is True


def _problems(functions: list[F]) -> Iterator[str]:
    names = Counter[str]()
    for function in functions:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            kind = type(function).__name__
            yield f"bind_tools takes functions and methods, not a {kind}. Bind first, and then register."
            continue
        names[function.__name__] += 1
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            yield f"{function.__name__} is a generator, so it has no one result to log. Have it return a list."
    yield from (f"{count} functions are named {name}" for name, count in names.items() if count > 1)


class _Tools:
    """The functions of one `bind_tools`."""

    def __init__(self, functions: dict[str, Callable[..., Any]], unlogged: Collection[str]) -> None:
        self._names, self._unlogged = list(functions), unlogged
        self._bodies = {name: function for name, function in functions.items() if not is_bound(function)}
        self._checked_at = ""

    def check(self, address: str) -> None:
        """Raises InputError unless the contract behind this address declares every function."""
        if address != self._checked_at:
            declared = Connection(address).declared()
            if strangers := [name for name in self._names if name not in declared]:
                raise UndeclaredFunctionError(
                    f"the contract does not declare {', '.join(strangers)}. A bound function is the tool of its name,"
                    f' in a service with protocol = "python". Those tools are: {", ".join(declared) or "none"}.'
                )
            self._checked_at = address

    def bind(self, function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)

        def plain(*args: Any, **kwargs: Any) -> Any:
            call, start = self._call(function, signature, args, kwargs)
            return call.run(start)

        async def asynchronous(*args: Any, **kwargs: Any) -> Any:
            call, start = self._call(function, signature, args, kwargs)
            return await call.run_async(start)

        bound = wraps(function)(asynchronous if inspect.iscoroutinefunction(function) else plain)
        setattr(bound, _MARK, True)
        return bound

    def _call(
        self, function: Callable[..., Any], signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Call, Callable[[], None]]:
        """A call, and the blocking step that starts it."""
        name, trial = function.__name__, acting.channels.get()
        if not (address := acting.address(calling=True)):
            raise InputError(f"{name} {_NO_TRIAL}")
        try:
            opening: tuple[Word, Any] = Word.CALL, values.arguments(signature.bind(*args, **kwargs), self._unlogged)
        except values.UnreadableError as error:
            opening = Word.UNREADABLE, str(error)
        connection = Connection(address)

        def start() -> None:
            try:
                self.check(address)
            except InputError as error:
                # They were bound before the trial, and a framework may now take this for a tool's failure, and go on.
                if trial:
                    trial.failures.append(str(error))
                elif isinstance(error, UndeclaredFunctionError):  # a `--worker` process, which can tell only by a row
                    connection.open(name, Word.UNREADABLE, str(error))
                    connection.hear()
                raise
            connection.open(name, *opening)

        return Call(connection, name, partial(function, *args, **kwargs), self._bodies), start
