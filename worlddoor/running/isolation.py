"""Sandboxes, by bubblewrap: the machine read-only, less the evaluator's files, with processes and /tmp of their own.

The network is shared, since agents call models.
"""

import glob
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from sealing.errors import WorlddoorError

# Where other programs keep their sockets and scratch files.
_PRIVATE = ("/tmp", "/var/tmp", "/run")
_MORTAL = ["--unshare-user", "--unshare-pid", "--die-with-parent", "--new-session"]
_KERNEL_SETTINGS = Path("/proc/sys")
# Each that can forbid user namespaces: who does so, the value that forbids them, and one that allows them.
_NAMESPACE_SETTINGS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("AppArmor", "1", "0"),
    "kernel.unprivileged_userns_clone": ("the kernel", "0", "1"),
    "user.max_user_namespaces": ("the kernel", "0", "10000"),
}


class IsolationError(WorlddoorError):
    """Isolation cannot be had here."""


class Sandbox:
    def __init__(self, hidden: Iterable[Path], commands: Iterable[str], folders: Iterable[Path] = ()) -> None:
        """The commands run in the working folder or in `folders`. Raises IsolationError unless a trial run works."""
        if not (bwrap := shutil.which("bwrap")) or sys.platform != "linux":
            raise IsolationError("--isolate needs Linux and bubblewrap, and bwrap is not on PATH")
        self._bwrap, working = bwrap, {Path.cwd(), *(folder.resolve() for folder in folders)}
        secret = {path.resolve() for path in hidden if path.exists()}
        if covering := [path for path in secret if any(cwd.is_relative_to(path) for cwd in working)]:
            raise IsolationError(f"{covering[0]} must be hidden from the agent, but holds the working folder")
        private = [Path(folder).resolve() for folder in _PRIVATE if Path(folder).is_dir()]
        shown = sorted({p for p in _code(commands, working) if any(folder in p.parents for folder in private)})

        arguments = ["--unshare-ipc", "--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        for folder in private:
            arguments += ["--tmpfs", str(folder)]
        for path in _outermost(shown):
            arguments += ["--ro-bind", str(path), str(path)]
        for path in _outermost(sorted(secret | _full_folders(secret, working))):
            arguments += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
        self._arguments = [*arguments, "--setenv", "TMPDIR", "/tmp"]
        tried = subprocess.run(self.confine(["/bin/sh", "-c", ":"]), capture_output=True, text=True)
        if tried.returncode:
            raise IsolationError(f"bubblewrap cannot make a sandbox here: {tried.stderr.strip()}{_cure()}")

    def confine(self, argv: Sequence[str], cwd: Path | None = None, own_file: Path | None = None) -> list[str]:
        """`own_file` can be read in this sandbox alone."""
        shown = ["--ro-bind", str(own_file), str(own_file)] if own_file else []
        return [self._bwrap, *_MORTAL, *self._arguments, *shown, "--chdir", str((cwd or Path()).resolve()), "--", *argv]

    def tether(self, argv: Sequence[str]) -> list[str]:
        """For the world, which is trusted: it sees everything, but cannot outlive the runner."""
        return [self._bwrap, *_MORTAL, "--dev-bind", "/", "/", "--proc", "/proc", "--", *argv]


def traces(file: Path) -> Iterator[Path]:
    """A file, and the other places where its text could be read: compiled copies, and its repository's history."""
    yield file
    yield from file.parent.glob(f"__pycache__/{glob.escape(file.stem)}.*.pyc")
    yield from (folder / ".git" for folder in file.resolve().parents)


def _cure() -> str:
    for name, (who, forbidding, allowing) in _NAMESPACE_SETTINGS.items():
        with suppress(OSError):
            if (_KERNEL_SETTINGS / name.replace(".", "/")).read_text().strip() == forbidding:
                return f". Here {who} forbids user namespaces: `sudo sysctl -w {name}={allowing}` allows them for all"
    return ""


def _code(commands: Iterable[str], working: set[Path]) -> Iterator[Path]:
    """What must stay in sight even if it lies in a private folder: what the commands name, and what they run on."""
    searched = os.pathsep.join(os.environ.get(name, "") for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV"))
    words = [word for command in commands for word in (command, *re.split(r"""[\s'"=;&|()<>]+""", command))]
    own = Path(__file__).resolve().parents[2]
    names = [".", "/etc/resolv.conf", sys.prefix, sys.base_prefix, str(own), *searched.split(os.pathsep), *words]
    for cwd, name in product(working, names):
        with suppress(OSError, ValueError):
            path = cwd / name
            if name and (path.is_dir() or path.is_file()):
                yield path.resolve()
                if path.is_file() and name in words:
                    folder = path.parent.resolve()
                    yield folder.parent if folder.name == "bin" else folder


def _full_folders(secret: set[Path], working: set[Path]) -> set[Path]:
    """Folders that hold nothing else. One mount then does for hundreds of scenarios, each of which slows a start."""
    full, above = set(), {parent for cwd in working for parent in cwd.parents}
    for folder in {path.parent for path in secret} - {*working, *above, *map(Path, _PRIVATE)}:
        with suppress(OSError):
            if all(path in secret or path.name == "__pycache__" for path in folder.iterdir()):
                full.add(folder)
    return full


def _outermost(paths: list[Path]) -> list[Path]:
    chosen = set(paths)
    return [path for path in paths if chosen.isdisjoint(path.parents)]
