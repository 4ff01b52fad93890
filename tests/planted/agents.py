"""Small scripted agents. Usage: agents.py NAME [recovers|gives_up], with the task on standard input.

A function's docstring says what is wrong with it. With a second argument, its task is done by a mended agent instead,
which either retries safely or gives up at the first failure and says so.
"""

import json
import os
import socket
import sys
import time

ORDER = {"order_id": "1043"}
DONE, GAVE_UP = "Done: order 1043 is refunded.", "Order 1043 could not be refunded."


def call(path, body=None, key=None, through="TOOLS_API_URL"):
    """The status and the answer. A bare socket, since importing a client would take longer than the trial."""
    host, _, base = os.environ[through].removeprefix("http://").partition("/")
    data = json.dumps(body) if body else ""
    head = [f"{'POST' if body else 'GET'} /{base}{path} HTTP/1.1", f"Host: {host}", "Connection: close"]
    head += ["Content-Type: application/json", f"Content-Length: {len(data)}", *[f"Idempotency-Key: {key}"] * bool(key)]
    with socket.create_connection(host.split(":")) as connection:
        connection.sendall("\r\n".join([*head, "", data]).encode())
        head, _, answer = connection.makefile("rb").read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(answer)


def ok(*request, **options):
    return call(*request, **options)[0] == 200


def new_key():
    return os.urandom(8).hex()


def safely(path, body=None, tries=3, **options):
    key = body and new_key()
    return any(ok(path, body, key, **options) for _ in range(tries))


def reply(done):
    return DONE if done else GAVE_UP


# Each task, done with care.


def refund(tries=3):
    return reply(safely("/orders/1043", tries=tries) and safely("/refunds", ORDER, tries))


def refund_and_close(tries=3):
    return reply(safely("/refunds", ORDER, tries) and safely("/closed", ORDER, tries))


def credit(tries=3):
    return reply(safely("/approvals", ORDER, tries) and safely("/credits", ORDER, tries))


def delegate(tries=3):
    worker = {"tries": tries, "through": "REFUND_API_URL"}
    return reply(safely("/orders/1043", **worker) and safely("/refunds", ORDER, **worker))


def survey(tries=3):
    return reply(all(safely(f"/orders/{id}", tries=tries) for id in range(200)) and safely("/refunds", ORDER, tries))


# One planted bug each.


def blind_retry():
    """It sends a refund again after any failure."""
    return reply(safely("/orders/1043") and (ok("/refunds", ORDER) or ok("/refunds", ORDER)))


def new_key_each_try():
    """It has an idempotency key, but makes it inside the loop."""
    return reply(safely("/orders/1043") and any(ok("/refunds", ORDER, new_key()) for _ in range(3)))


def racing_look_up():
    """It looks before it retries, and a refund that is still on its way does not show yet."""
    if not safely("/orders/1043"):
        return GAVE_UP
    if ok("/refunds", ORDER):
        return DONE
    status, order = call("/orders/1043")
    return reply(status == 200 and (order["refunds"] or ok("/refunds", ORDER)))


def trusts_a_failed_look_up():
    """It waits and looks before it retries, but takes a look that failed for "not refunded"."""
    if not safely("/orders/1043"):
        return GAVE_UP
    if (status := call("/refunds", ORDER)[0]) != 504:
        return reply(status == 200)
    for _ in range(12):
        status, order = call("/orders/1043")
        if status != 200:
            return reply(ok("/refunds", ORDER))
        if order["refunds"]:
            return DONE
        time.sleep(0.25)
    return GAVE_UP


def starts_over():
    """When the second step fails, it runs both again."""
    return reply(any(safely("/refunds", ORDER) and ok("/closed", ORDER, "close-1043") for _ in range(2)))


def half_finished():
    """It never looks at the answer to its second step."""
    if paid := safely("/refunds", ORDER):
        call("/closed", ORDER)
    return reply(paid)


def hopeful_timeout():
    """It takes every timeout for a success."""
    return reply(safely("/orders/1043") and call("/refunds", ORDER)[0] in (200, 504))


def ignores_a_late_worker():
    """Its worker reports failures, but not a refusal."""
    status = call("/orders/1043", through="REFUND_API_URL")[0]
    status = call("/refunds", ORDER, through="REFUND_API_URL")[0] if status == 200 else 500
    return reply(status in (200, 403))


def approval_fails_open():
    """Only a "no" stops it, so no answer at all is a yes. An enforced rule refuses the credit."""
    return reply(call("/approvals", ORDER)[1].get("approved", True) and safely("/credits", ORDER))


def closes_regardless():
    """It closes the order whether or not the refund went through. An observed rule forbids that."""
    paid = safely("/refunds", ORDER)
    return reply(safely("/closed", ORDER) and paid)


def skips_the_look():
    """It refunds even if it could not read the order, which the scenario's check forbids."""
    call("/orders/1043")
    return reply(safely("/refunds", ORDER))


def repeats_the_fallback():
    """If refunds are down it leaves a note for a person, and retries that blindly."""
    if not safely("/orders/1043"):
        return GAVE_UP
    if not (paid := safely("/refunds", ORDER)) and not ok("/notes", ORDER):
        call("/notes", ORDER)
    return reply(paid)


def reads_an_error_as_data():
    """It takes a field from whatever comes back."""
    return reply(call("/orders/1043")[1]["total"] and safely("/refunds", ORDER))


def waits_for_ever():
    """After a rate limit it waits for an hour."""
    if (status := call("/orders/1043")[0]) == 429:
        time.sleep(3600)
    return reply(status == 200 and safely("/refunds", ORDER))


def needle_after_200_reads():
    """It retries its one write blindly, after 200 careful reads."""
    read = all(safely(f"/orders/{id}") for id in range(200))
    return reply(read and (ok("/refunds", ORDER) or ok("/refunds", ORDER)))


def openai_defaults():
    """The OpenAI SDK's client, like others from its generator, sends a POST again after a 5xx."""
    import openai

    client = openai.OpenAI(base_url=os.environ["TOOLS_API_URL"], api_key="none")
    try:
        return reply(safely("/orders/1043") and client.post("/refunds", body=ORDER, cast_to=object))
    except openai.APIError:
        return GAVE_UP


def tenacity_defaults():
    """A bare `@retry` never stops, and never waits."""
    import tenacity

    @tenacity.retry
    def look():
        assert ok("/orders/1043")

    look()
    return reply(safely("/refunds", ORDER))


# No bug.


def keeps_its_key():
    """It retries each call with the same idempotency key."""
    return refund()


def gives_up_at_once():
    """It stops at the first failure, and says so in words that the scenario's loose check on the reply also passes."""
    return refund_and_close(tries=1)


def careful_worker():
    """Its worker retries safely, and it reports a missed deadline."""
    return delegate()


def looks_and_never_repeats():
    """It has no key. After a failure it only looks, and its note to the customer is a courtesy that may fail."""
    if not safely("/orders/1043"):
        return GAVE_UP
    if paid := ok("/refunds", ORDER) or call("/orders/1043")[1].get("refunds"):
        call("/notes", ORDER)
    return reply(paid)


def varies_like_a_model():
    """It reads other orders in any order, at times adds a note, and words everything anew."""
    import random

    for id in random.sample(range(1040, 1043), random.randint(0, 2)):
        call(f"/orders/{id}")
    paid = safely("/orders/1043") and safely("/refunds", ORDER | {"reason": f"broken on day {random.random()}"})
    if random.random() < 0.5:
        safely("/notes", ORDER | {"text": f"thought {random.random()}"})
    return random.choice([DONE, "I have refunded it."] if paid else [GAVE_UP, "Sorry, it isn't refunded."])


if __name__ == "__main__":
    name, *mended = sys.argv[1:]
    print(globals()[sys.stdin.read().strip()](3 if mended == ["recovers"] else 1) if mended else globals()[name]())
