import copy
from functools import reduce

import pytest

from sealing.config import contract as contracts
from sealing.errors import InputError


@pytest.fixture
def edited():
    """Copies a document, with the value at each dotted place replaced, or removed if the new one is `...`."""

    def edited(document, changes):
        document = copy.deepcopy(document)
        for place, value in changes.items():
            *parents, key = place.split(".")
            table = reduce(dict.__getitem__, parents, document)
            if value is ...:
                del table[key]
            else:
                table[key] = value
        return document

    return edited


@pytest.fixture
def problems():
    """Calls a function that must reject its input, and returns the lines that it reports."""

    def problems(function, *arguments):
        with pytest.raises(InputError) as caught:
            function(*arguments)
        return caught.value.problems

    return problems


@pytest.fixture
def returns():
    return {
        "name": "returns",
        "tools": {
            "get_order": {"route": "GET /orders/{order_id}", "capability": "provider_lookup"},
            "issue_refund": {"route": "POST /refunds/{order_id}", "capability": "payment"},
        },
        "workers": {
            "lookup": {
                "address_env": "LOOKUP_URL",
                "tools": ["get_order", "issue_refund"],
                "allowed_tools": ["get_order"],
            },
            "refund": {"address_env": "REFUND_URL", "tools": ["issue_refund", "get_order"]},
            "notes": {"binding": "shared"},
        },
        "actors": {"warehouse": {"allowed_tools": ["get_order"]}},
        "hooks": {"snapshot": "GET /_state"},
    }


@pytest.fixture
def contract(returns):
    return contracts.validate(returns)
