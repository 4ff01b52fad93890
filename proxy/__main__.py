"""A run's own sidecar, as `worlddoor.running.own_sidecar` starts it: `python -m proxy`.

It reads one line of JSON, the paths of a seal and perhaps a manifest. It prints one, where it listens or why it cannot.
It stops when its standard input closes.
"""

import gc
import json
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from proxy.store import embedded
from sealing.errors import UnavailableError, WorlddoorError

_CERTIFICATES = "SSL_CERT_FILE"


def main() -> None:
    gc.disable()  # until it serves, since nearly all that imports make is kept
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # looking for them reads every installed package's metadata
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        asked = pool.submit(_await_files, stack)
        # Imported here, while that thread waits for the runner and then for the database.
        with _quick_imports():
            from proxy.runtime.server import serve
            from proxy.setup import Options
        _warm_up()

        if not (files := asked.result()):
            return
        options = Options(files[0], evaluation=next(iter(files[1:]), None), port=0, control_port=0, private=True)
        try:
            serve(
                options,
                lambda ready: _say(url=ready.control_url, folders=list(map(str, ready.database_folders))),
                lifeline=sys.stdin.fileno(),
            )
        except (WorlddoorError, OSError) as error:
            outage = any(isinstance(cause, UnavailableError | OSError) for cause in (error, error.__cause__))
            _say(error=str(error), outage=outage)


@contextmanager
def _quick_imports() -> Iterator[None]:
    """aiohttp reads the trusted certificates twice as it is imported. `HttpUpstream` reads them if it needs them."""
    own = os.environ.get(_CERTIFICATES)
    os.environ[_CERTIFICATES] = os.devnull
    yield
    del os.environ[_CERTIFICATES]
    os.environ.update({} if own is None else {_CERTIFICATES: own})


def _warm_up() -> None:
    """Load now, while the database starts, what the first calls would otherwise wait for."""
    import anyio

    from proxy.pipeline import metrics

    with metrics.kept(shared=False):
        metrics.Metrics()
    anyio.run(anyio.sleep, 0)
    "host".encode("idna")


def _await_files(stack: ExitStack) -> list[Path]:
    files = list(map(Path, json.loads(sys.stdin.readline() or "[]")))
    if files and not embedded.other_url():
        with suppress(WorlddoorError, OSError):  # `serve` will meet it too, and report it
            stack.enter_context(embedded.Embedded().running())
    return files


def _say(**message: object) -> None:
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    main()
    os._exit(0)  # the runner is waiting, and nothing is left to tidy up
