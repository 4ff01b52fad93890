"""The process's end of the exchange that `door.messages.functions` describes.

It uses http.client, since httpx reads no response until it has sent the whole request.
"""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlsplit

from door.messages import functions
from door.messages.functions import Word
from sealing.errors import InputError, UnavailableError, WorlddoorError

# For the head of a response, which the door sends at once. A fault may then hold the rest back for any time.
_HEAD_SECONDS = 30


class Connection:
    """To the door, on one channel. It blocks. A second thread may use `say` and `hang_up`."""

    def __init__(self, address: str) -> None:
        try:
            url = urlsplit(address)
            kind = {"http": HTTPConnection, "https": HTTPSConnection}[url.scheme]
            self._http = kind(url.netloc, timeout=_HEAD_SECONDS)
        except (KeyError, ValueError, HTTPException):
            raise InputError("the door's address is not an http:// or https:// URL") from None
        # The rest of the address is a token, and stays out of errors.
        self._origin, self._path = f"{url.scheme}://{url.netloc}", url.path.rstrip("/") + functions.PATH
        self._response: HTTPResponse | None = None
        self._has_hung_up, self._saying = False, threading.Lock()

    def declared(self) -> list[str]:
        """The contract's Python tools."""
        with closing(self), self._talking():
            self._http.request("GET", self._path)
            response = self._http.getresponse()
            with suppress(ValueError, LookupError, TypeError):
                return list(json.loads(response.read())["functions"])
        raise self._no_door(response)

    def open(self, name: str, word: Word, value: Any) -> None:
        with self._talking():
            self._http.putrequest("POST", f"{self._path}/{quote(name)}")
            self._http.putheader("Content-Type", functions.MEDIA_TYPE)
            self._http.putheader("Transfer-Encoding", "chunked")
            self._http.endheaders()
            self.say(word, value)
            self._response = self._http.getresponse()
            if self._response.headers.get_content_type() != functions.MEDIA_TYPE or self._response.will_close:
                raise self._no_door(self._response)
            self._http.sock.settimeout(None)

    def say(self, word: Word, value: Any = None) -> None:
        line = functions.line(word, value)
        # The door may have answered already and closed, so what counts is whether that answer can be read.
        with self._saying, suppress(OSError):
            if sock := self._http.sock:
                sock.sendall(b"%x\r\n%b\r\n" % (len(line), line))

    def hear(self) -> tuple[str, Any]:
        assert self._response
        with self._talking():
            if self._has_hung_up or not (line := self._response.readline()).endswith(b"\n"):
                raise ConnectionError("the connection was closed")
        word, value = functions.split(line)
        return word, json.loads(value)

    def hang_up(self) -> None:
        """Also wakes a thread that waits in `hear`."""
        self._has_hung_up = True
        if sock := self._http.sock:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException) as error:
            cause = str(error) if isinstance(error, OSError) else type(error).__name__
            if isinstance(error, TimeoutError):
                cause += ". A proxy before it must not wait for the end of a request"
            raise UnavailableError(f"the door at {self._origin} did not answer: {cause}") from None

    def _no_door(self, response: HTTPResponse) -> WorlddoorError:
        return (UnavailableError if response.status >= 500 else InputError)(
            f"{self._origin} did not answer as a door (status {response.status}). Is the address a channel of a"
            " running worlddoor?"
        )
