"""The world: a shop that does whatever it is asked, on the Unix socket that is its argument. It imports little."""

import json
import socket
import sys

state = {"refunds": [], "credits": [], "notes": [], "closed": []}
answers_by_key = {}


def answer(method, path, body, key):
    match method, path.strip("/").split("/"):
        case "GET", ["_state"]:
            return state
        case "GET", ["orders", id]:
            return {"total": 59, "refunds": state["refunds"].count(id)}
        case "POST", ["approvals"]:
            return {"approved": True}
        case "POST", [kind] if key not in answers_by_key:
            state[kind].append(body["order_id"])
            made = {"number": len(state[kind])}
            return answers_by_key.setdefault(key, made) if key else made
    return answers_by_key[key]


def serve(connection):
    stream = connection.makefile("rb")
    if not (line := stream.readline()):
        return
    method, path, _ = line.decode().split()
    headers = dict(each.decode().lower().strip().split(": ", 1) for each in iter(stream.readline, b"\r\n"))
    body = json.loads(stream.read(int(headers.get("content-length", 0))) or "{}")
    data = json.dumps(answer(method, path, body, headers.get("idempotency-key"))).encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
    connection.sendall(head % len(data) + data)


with socket.socket(socket.AF_UNIX) as listener:
    listener.bind(sys.argv[1])
    listener.listen()
    while True:
        with listener.accept()[0] as accepted:
            serve(accepted)
