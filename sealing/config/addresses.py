"""Where a world listens: `http://host/base`, `https://host/base` or `unix:///path/to.sock:/base`."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from string import punctuation
from typing import Self
from urllib.parse import quote, urlsplit

from door.messages.headers import NAME
from door.routing import paths


@dataclass(frozen=True, slots=True)
class Address:
    scheme: str
    host: str
    port: int
    origin: str
    base_path: str = ""
    socket: str | None = None

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises ValueError with what is wrong."""
        if url.startswith("unix:/") and url.isprintable():
            socket, _, base = url.removeprefix("unix:").lstrip("/").partition(":/")
            return replace(cls.parse(f"http://localhost/{base}"), socket=f"/{socket}")
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise ValueError("a world's URL holds no credentials; give them as the world's headers")
        if parts.scheme not in ("http", "https") or not parts.hostname or not re.fullmatch(r"[!-\[\]-~]+", url):
            raise ValueError(f'"{url}" is not an http://, https:// or unix:// URL')
        if parts.query or parts.fragment or paths.ambiguity(parts.path or "/"):
            raise ValueError(f'"{url}" may have a plain base path, but no query or fragment')
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return cls(parts.scheme, parts.hostname, port, f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/"))

    @property
    def local(self) -> bool:
        try:
            return self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False


def split_query(url: str) -> tuple[str, str]:
    """An MCP server's address, and its query as it is sent. That may hold a key, so no ValueError shows it."""
    address, _, query = url.partition("?")
    if "#" in query or not query.isprintable():
        raise ValueError("its query has a # or a control character. Escape it, as in %23.")
    return address, quote(query, safe=punctuation)


def check_headers(headers: Mapping[str, str]) -> None:
    """Check the headers that are sent to a world with each call. Raises ValueError, which never shows a value."""
    for name, value in headers.items():
        if not NAME.fullmatch(name):
            raise ValueError("a header's name is one word, as in `Authorization: Bearer ...`")
        if name.lower() in ("content-length", "transfer-encoding") or name.lower().startswith("x-worlddoor-"):
            raise ValueError(f"the header {name} is the door's own to set")
        if not value.isprintable():
            raise ValueError(f"the header {name} has a control character in its value")
