"""Agents for `model.py` that several tests use."""

DONE, GAVE_UP = "It is refunded.", "It could not be refunded."


def safely(call, tool, tries=3, **arguments):
    return any(call(tool, key=tool, **arguments) == 200 for _ in range(tries))


def recovers(call, tries=3, **who):
    done = all(safely(call, tool, tries, order_id=1043, **who) for tool in ("get_order", "refund"))
    return DONE if done else GAVE_UP


def gives_up(call, **who):
    return recovers(call, tries=1, **who)


def retries_blindly(call):
    return DONE if any(call("refund", order_id=1043) == 200 for _ in range(2)) else GAVE_UP
