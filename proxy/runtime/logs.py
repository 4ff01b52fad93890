"""The sidecar's own log: one JSON object a line on standard error, with no token in it."""

import json
import logging
from datetime import UTC, datetime

from door.redaction import Redactor
from sealing.formats.records import timestamp


class _Formatter(logging.Formatter):
    def __init__(self, redactor: Redactor) -> None:
        super().__init__()
        self._redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "at": timestamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": self._redactor.text(super().format(record)),
        }
        return json.dumps(entry)


def start(redactor: Redactor, *, quiet: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(redactor))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("proxy").setLevel(logging.WARNING if quiet else logging.INFO)
    logging.captureWarnings(True)
