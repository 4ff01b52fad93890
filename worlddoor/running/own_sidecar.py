"""A run's own sidecar: a child that stops when its standard input closes, and so with this process however that ends.

Most of a short run is imports, in both processes. So this module imports little, and a command starts the child first.
"""

import json
import os
import selectors
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sealing.errors import InputError, UnavailableError

_STOP_SECONDS = 20

_spares: list[tuple[subprocess.Popen[bytes], ExitStack]] = []


@contextmanager
def in_advance() -> Iterator[None]:
    """Start a child for `started` to use. Until it is told what to serve it holds nothing, and can be killed.

    Its end is awaited only as this block ends, so that it stops while the command writes its reports.
    """
    with ExitStack() as afterwards:
        _spares.append((_spawn(), afterwards))
        try:
            yield
        finally:
            while _spares:
                with _spares.pop()[0] as unused:
                    unused.kill()


@contextmanager
def started(files: Sequence[Path], meanwhile: Callable[[], None]) -> Iterator[tuple[str, list[Path]]]:
    """Serve a seal, and perhaps a manifest. Yields the control API's URL, and the folders of the database's sockets."""
    with ExitStack() as stack:
        child, afterwards = _spares.pop() if _spares else (_spawn(), stack)
        assert child.stdin
        assert child.stdout
        afterwards.callback(_await_end, child)
        stack.callback(child.stdin.close)
        with suppress(BrokenPipeError):
            os.write(child.stdin.fileno(), json.dumps(list(map(str, files))).encode() + b"\n")
        meanwhile()
        ready = json.loads(child.stdout.readline() or "{}")
        if "error" in ready:
            raise (UnavailableError if ready["outage"] else InputError)(ready["error"])
        if "url" not in ready:
            raise UnavailableError(f"the sidecar ended as it started, with status {child.wait()}")
        yield ready["url"], list(map(Path, ready["folders"]))


def _await_end(child: subprocess.Popen[bytes]) -> None:
    """`wait` with a limit would poll. Its output closes as it ends."""
    assert child.stdout
    with child, selectors.DefaultSelector() as output:
        output.register(child.stdout, selectors.EVENT_READ)
        if not output.select(_STOP_SECONDS):
            child.kill()


def _spawn() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "proxy"],
        env=os.environ | {"PYTHONPATH": _import_path()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # so that Ctrl-C leaves it up to end the trials
    )


def _import_path() -> str:
    """PYTHONPATH for the sidecar, less the working folder and any other that would supply a `proxy` of its own."""
    own_root = Path(__file__).resolve().parents[2]

    def is_safe(folder: Path) -> bool:
        shadows = (folder / "proxy.py").exists() or (folder / "proxy" / "__init__.py").exists()
        return folder == own_root or not (shadows or folder == Path.cwd())

    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return os.pathsep.join(entry for entry in entries if entry and is_safe(Path(entry).resolve()))
