"""JSON over HTTP from the standard library. Any client will do, if it keeps the path of its base URL."""

import json
import os
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit


class Answer(NamedTuple):
    status: int
    body: Any

    @property
    def ok(self) -> bool:
        return self.status < 300


class Client:
    def __init__(self, address_env: str) -> None:
        self._base = urlsplit(os.environ[address_env])

    def get(self, path: str) -> Answer:
        return self._call("GET", path, None)

    def post(self, path: str, **body: Any) -> Answer:
        return self._call("POST", path, json.dumps(body))

    def _call(self, method: str, path: str, body: str | None) -> Answer:
        connection = HTTPConnection(self._base.netloc, timeout=60)
        try:
            connection.request(method, self._base.path + path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return Answer(response.status, json.load(response))
        finally:
            connection.close()
