import inspect
import io
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from worlddoor.functions import values


class Size(Enum):
    LARGE = "L"


class Payee(BaseModel):
    account: str = Field(alias="IBAN")


@dataclass
class Item:
    size: Size
    payee: Payee


class RunContext:
    pass


class OwnContext(RunContext):
    pass


def logged(function, *args, unlogged=(), **kwargs):
    return values.arguments(inspect.signature(function).bind(*args, **kwargs), unlogged)


def test_arguments_are_logged_by_name_with_their_defaults():
    def refund(order_id, /, *notes, amount=None, reason="damaged", **extra): ...

    assert logged(refund, 7, "a", "b", amount=5, urgent=True) == {
        "order_id": 7,
        "notes": ["a", "b"],
        "amount": 5,
        "reason": "damaged",
        "urgent": True,
    }
    assert logged(refund, 7) == {"order_id": 7, "notes": [], "amount": None, "reason": "damaged"}


@pytest.mark.parametrize(
    ("value", "json"),
    [
        (Item(Size.LARGE, Payee(IBAN="b7")), {"size": "L", "payee": {"IBAN": "b7"}}),
        (datetime(2027, 3, 1, 9, tzinfo=UTC), "2027-03-01T09:00:00+00:00"),
        ({1: (date(2027, 3, 1), timedelta(minutes=1))}, {"1": ["2027-03-01", 60]}),
        ([Decimal("59.10"), PurePath("a/b"), UUID(int=0)], ["59.10", "a/b", "00000000-0000-0000-0000-000000000000"]),
        ({"b", "a"}, ["a", "b"]),
        (b"ok \xff", "ok \\xff"),
    ],
)
def test_usual_types_have_a_json_form(value, json):
    assert logged(lambda x: None, value) == {"x": json}
    assert values.result(value) == json


def circular():
    (items := []).append(items)
    return items


@pytest.mark.parametrize("value", [object(), [{"deep": object()}], {(1, 2): 3}, circular(), Payee, Item])
def test_an_argument_with_no_json_form_is_named(value):
    with pytest.raises(values.UnreadableError, match=r'its argument x is not JSON .* unlogged=\["x"\]'):
        logged(lambda x: None, value)


def test_looking_at_an_argument_never_uses_it_up():
    numbers, file = iter([1, 2]), io.StringIO("text")

    for value in (numbers, file):
        with pytest.raises(values.UnreadableError):
            logged(lambda x: None, value)
        values.result(value)

    assert (list(numbers), file.read()) == ([1, 2], "text")


def test_what_the_model_does_not_choose_is_left_out():
    missing = object()

    def refund(context, database, order_id, amount=missing): ...

    assert logged(refund, OwnContext(), object(), 7, unlogged=["database"]) == {"order_id": 7}


def test_a_result_with_no_json_form_is_logged_as_text():
    assert values.result({"ok": False, "cause": KeyError("x")}) == {"ok": False, "cause": "'x'"}
    assert values.result(circular()) == "[[...]]"
