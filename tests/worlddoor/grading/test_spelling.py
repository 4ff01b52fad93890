import pytest

FORM = "application/x-www-form-urlencoded"


def never_refunded(trial, **arguments):
    return trial.check(tool="refund", expect="not_committed", arguments=arguments).result


@pytest.mark.parametrize(
    ("wanted", "sent"),
    [
        (1043, "1043"),
        ("1043", 1043),
        ("1043", 1043.0),
        (25.0, "25.0"),
        (59.9, "59.90"),
        (59, "59.00"),
        ("1790000000000000002", 1790000000000000002),
        ("2027-03-01T09:00:00+00:00", "2027-03-01T09:00:00Z"),
        ("2027-03-01T09:00:00Z", "2027-03-01T10:00:00.000+01:00"),
        (True, "true"),
        (None, None),
        ([], []),
        (["a", 1], ["a", "1"]),
        ({"a": 1, "b": [2]}, {"b": ["2"], "a": "1"}),
    ],
)
def test_the_same_text_surely_matches(trial, wanted, sent):
    trial.call("POST /refunds", {"value": sent, "other": 1})

    assert never_refunded(trial, value=wanted) == "failed"


@pytest.mark.parametrize(
    ("wanted", "sent"),
    [
        *(
            (1043, text)
            for text in (
                "01043",
                "ORD-1043",
                "gid://shop/Order/1043",
                "+1043",
                " 1043\n",
                "1.043e3",
                "0x413",
                "1_043",
                "1,043",
            )
        ),
        *((1043, text) for text in ("%31043", "%2531043", "\uff11043", "١٠٤٣", "10\u200b43", "#1043", "1043-a")),
        *((1043, value) for value in ([1043], [1, ["01043"]], {"$eq": 1043}, "1042,1043", '["1", "1043"]')),
        *(("ORD-7", text) for text in ("ord-7", "ORD%2D7", "ORD-7.json", "ORD-7\x00x", "[redacted]")),
        ("ORD-7", ["x[redacted]"]),
        ("ORD-1043", 1043),
        ("1.10", "1.1"),
        ("0.123456789012345678", 0.123456789012345678),
        ("09:00:00", "09:00"),
        ("ORD-7", "gid://shop/Order/ORD-7"),
        ("ORD-7", "urn:order:ORD-7"),
        ("main", "refs/heads/main"),
        ("bob@x.com", "bob@x.com (Bob)"),
        (59.9, "$59.90"),
        (59.9, "59,90"),
        (1043, {"$gt": 0}),
        ("src/app.py", "src/x/../app.py"),
        ("a@b.c", "Ann <a@b.c>"),
        *(("2027-03-01T09:00:00Z", value) for value in ("2027-03-01T10:00:00", "2027-03-01", 1803891600, "1 March")),
        ("café", "cafe\u0301"),
        ("a b", "a+b"),
        (True, 1),
        (True, "Yes"),
        (False, "0"),
        (None, ""),
        (["a"], "a"),
        (["a", "b"], ["b", "a"]),
        ({"a": 1}, {"a": 1, "ignored": 2}),
        ({"a": 1}, '{"a": 1}'),
    ],
)
def test_a_write_cannot_slip_past_by_the_spelling_of_a_value(trial, wanted, sent):
    trial.call("POST /refunds", {"value": sent})

    assert never_refunded(trial, value=wanted) == "inconclusive"


@pytest.mark.parametrize(
    ("wanted", "sent"),
    [
        *((1043, value) for value in (1044, "10430", "11043", 10.43, -1043, None, "", [], [1, 2], "1e999")),
        ("1790000000000000002", 1790000000000000001),
        (59, "59.5"),
        ("docs/README.md", "README.md"),
        ("2027-03-01T09:00:00Z", "2027-03-01T09:00:00.001Z"),
        ("2027-03-01T09:00:00+01:00", "2027-03-01T09:00:00-01:00"),
        ("2027-03-01", "2027-03-02"),
        ([{"sku": "a", "n": 1}, {"sku": "b", "n": 2}], [{"sku": "a", "n": 2}, {"sku": "b", "n": 1}]),
        ("shipped", "not shipped"),
        ("ORD-7", "ORD-70"),
        ("👍", "👎"),
        (True, False),
        ([], [1]),
        (["a", "b"], ["a"]),
        ({"from": "a", "to": "b"}, {"from": "b", "to": "a"}),
    ],
)
def test_another_value_surely_does_not_match(trial, wanted, sent):
    trial.call("POST /refunds", {"value": sent})

    assert never_refunded(trial, value=wanted) == "passed"


@pytest.mark.parametrize(
    "body",
    [
        *({key: 1043} for key in ("orderId", "ORDER_ID", "order.id", " order_id", "order_id[0]", "data[order_id]")),
        {"[redacted]": 1043},
        {"order_id": 1, "Order_ID": 1043},
        {"order_id": 1043, "Order_ID": 1},
        {"data": [{"order_id": 1043}]},
    ],
)
def test_a_write_cannot_slip_past_by_the_spelling_of_a_key(trial, body):
    trial.call("POST /refunds", body)

    assert never_refunded(trial, order_id=1043) == "inconclusive"


@pytest.mark.parametrize(
    ("target", "body", "content_type"),
    [
        ("/refunds", b'{"order_id": 1043, "order_id": 1}', "application/json"),
        ("/refunds", '{"order_id": 1043}'.encode("utf-16"), "application/json"),
        ("/refunds", b'[{"order_id": 1043}]', "application/json"),
        ("/refunds", b"<order_id>1043</order_id>", "text/xml"),
        ("/refunds", b"order_id=1&order_id=1043", FORM),
        ("/refunds?order_id=1043", b'{"order_id": 1}', "application/json"),
        ("/refunds?order_id=1&order_id=1043", b"", FORM),
        ("/refunds?a=1;order_id=1043", b"", FORM),
    ],
)
def test_a_write_cannot_slip_past_by_its_encoding(trial, target, body, content_type):
    trial.call(f"POST {target}", body, content_type=content_type)

    assert never_refunded(trial, order_id=1043) == "inconclusive"


def test_every_wanted_argument_has_to_match(trial):
    trial.call("POST /refunds", {"order_id": "01043", "amount": 5})

    assert never_refunded(trial, order_id=1043, amount=6) == "passed"
    assert never_refunded(trial, order_id=1043, currency="EUR") == "passed"


def test_doubt_about_other_arguments_is_no_doubt(trial):
    trial.call("POST /refunds?note=a", {"order_id": 1, "note": "[redacted]"})

    assert never_refunded(trial, order_id=1043) == "passed"


def test_a_check_without_arguments_does_not_need_them_read(trial):
    trial.call("POST /refunds", b"\xff")

    assert never_refunded(trial) == "failed"
