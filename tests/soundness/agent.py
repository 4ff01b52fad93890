"""The agent: makes the calls in the file that its input names, and notes beside it when it had each answer."""

import json
import os
import threading
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urljoin, urlsplit


def send(url, step, note):
    """Follows a redirect that keeps the method, as HTTP clients do."""
    address = urlsplit(url)
    assert address.hostname == "127.0.0.1", url
    connection = HTTPConnection(address.netloc, timeout=60)
    target = url.removeprefix(f"http://{address.netloc}")
    connection.request(step["method"], target, step["body"].encode("latin-1") or None, step["headers"])
    try:
        if step["waits"] == "gives_up":
            _await_arrival(step, lambda: time.time() > note["sent"] + 0.3)
            connection.sock.settimeout(0.05)
        response = connection.getresponse()
        response.read()
    except TimeoutError:
        return
    finally:
        connection.close()
    if response.status in (307, 308):
        return send(urljoin(url, response.headers["Location"]), step, note)
    from_world = "X-Call" in response.headers
    note.update(answered=time.time(), status=response.status, from_world=from_world)


def _await_arrival(step, is_over):
    """So that the order of calls does not depend on how busy the machine is."""
    while not is_over():
        connection = HTTPConnection(urlsplit(os.environ["SHOP_URL"]).netloc)
        connection.request("GET", f"/_ledger?call={step['id']}")
        if json.load(connection.getresponse()):
            return
        time.sleep(0.01)


def main():
    script = Path(input())
    journal, unread = {"started": time.time(), "calls": {}}, []
    for step in json.loads(script.read_text()):
        note = journal["calls"][step["id"]] = {"sent": time.time()}
        arguments = os.environ[step["address_env"]] + step["target"], step, note
        if step["waits"] in ("now", "gives_up"):
            send(*arguments)
        else:
            thread = threading.Thread(target=send, args=arguments, daemon=True)
            thread.start()
            _await_arrival(step, lambda thread=thread: not thread.is_alive())
            unread += [thread] if step["waits"] == "later" else []
        time.sleep(step["pause"])
    for thread in unread:
        thread.join()
    script.with_suffix(".journal").write_text(json.dumps(journal))


if __name__ == "__main__":
    main()
