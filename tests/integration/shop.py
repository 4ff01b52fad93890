"""A shop on Flask that answers as ordinary services do. Usage: shop.py, with PORT set."""

import os
import time

from flask import Flask, request

app = Flask(__name__)
state = {"paid": 0}
snapshot_seconds = [0]


@app.post("/_reset")
def reset():
    state["paid"] = 0
    return {}


@app.get("/_state")
def snapshot():
    time.sleep(snapshot_seconds[0])
    return state | {"clock": time.time()}


@app.get("/orders/<id>")
def order(id):
    snapshot_seconds[0] = float(request.args.get("slow_snapshot", 0))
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
