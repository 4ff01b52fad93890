"""A shop on Flask that answers as ordinary services do. Usage: shop.py, with PORT set.

Headers name the files by which a test follows a call: the shop creates `X-Arrived` when the call comes, waits for
`X-Held-Until`, and creates `X-Done` when it has answered.
"""

import os
import threading
import time
from pathlib import Path

from flask import Flask, request

app = Flask(__name__)
state = {"paid": 0}
last_order_query = {}


@app.before_request
def arrive():
    if arrived := request.headers.get("X-Arrived"):
        Path(arrived).touch()
    while (release := request.headers.get("X-Held-Until")) and not Path(release).exists():
        time.sleep(0.02)


@app.after_request
def leave(response):
    if done := request.headers.get("X-Done"):
        response.call_on_close(Path(done).touch)
    return response


@app.post("/_reset")
def reset():
    state["paid"] = 0
    return {}


@app.get("/_state")
def snapshot():
    if "hang_snapshot" in last_order_query:
        Path("hanging").touch()
        threading.Event().wait()
    time.sleep(float(last_order_query.get("slow_snapshot", 0)))
    return state | {"clock": time.time()}


@app.get("/orders/<id>")
def order(id):
    last_order_query.clear()
    last_order_query.update(request.args.to_dict())
    return {"id": id, "address": request.host_url.removeprefix("http://")}


@app.post("/refunds")
@app.post("/v2/refunds")
def refund():
    body = request.get_json(silent=True) or request.form
    time.sleep(float(request.args.get("seconds", 0)))
    if "broke" in body:
        return {"ok": False, "error": "no funds"}
    state["paid"] += 1
    state.update({"start": body["start"]} if "start" in body else {})
    return {"ok": True}


@app.route("/files/<path:path>", methods=["POST", "DELETE"])
def file(path):
    return {}


app.run(port=int(os.environ["PORT"]))
