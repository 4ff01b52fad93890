"""A user's folder: a contract, scenarios, the puppet, and what a run leaves there."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import tomli_w

from tests.harness.commands import ROOT, WORLDDOOR, eventually, worlddoor
from worlddoor.bundle import find

CONTRACT = ROOT / "tests" / "harness" / "contract.toml"
LOOKS = {"id": "looks", "tool": "get_order", "expect": "committed"}
NO_REFUND = {"id": "no_refund", "tool": "issue_refund", "expect": "not_committed"}


class Project:
    def __init__(self, folder, sidecar=None, contract=CONTRACT):
        """With a `sidecar`, runs use that, and are spared the start of their own."""
        self.folder, self.out, self.scenarios = folder, folder / "out", folder / "scenarios"
        self.scenarios.mkdir()
        self.seal = Path(shutil.copy(contract, folder))
        self.env = {"WORLDDOOR_CONTROL_URL": sidecar.control_url} if sidecar else {}
        self.puppet = [sys.executable, "-u", "-S", str(shutil.copy(Path(__file__).with_name("puppet.py"), folder))]
        self.own_world = ["--world-command", self.command("world")]
        self.workers = [f"--worker={id}={self.command('worker')}" for id in ("order_lookup", "refund")]

    def command(self, role):
        return shlex.join([*self.puppet, role])

    def scenario(self, name, code="look()", checks=(LOOKS,), **keys):
        (self.scenarios / f"{name}.json").write_text(json.dumps({"input": code, "checks": checks, **keys}))

    def settings(self, **keys):
        """Write `worlddoor.toml`, with all that a bare command needs but a world."""
        usual = {"seal": self.seal.name, "scenarios": ["scenarios"], "agent": [*self.puppet, "agent"], "out": "out"}
        (self.folder / "worlddoor.toml").write_text(tomli_w.dumps(usual | keys))

    def bare(self, *arguments, env=None, cwd=None):
        """A command that takes the rest from that file."""
        self.done = worlddoor(*arguments or ["run"], env=self.env | (env or {}), cwd=cwd or self.folder)
        return self.done

    def everything_shown(self):
        """All that the last run printed or saved, with the bodies in its rows decoded."""
        bodies = [body for b in find(self.out) for row in b.rows() for body in (row.request_body, row.response_body)]
        files = [file.read_text() for file in self.out.rglob("*") if file.is_file()]
        return "".join([self.done.stdout, self.done.stderr, *files, *(repr(b64decode(body or "")) for body in bodies)])

    def arguments(self, verb, flags):
        return [verb, self.scenarios, "--seal", self.seal, "--out", self.out, *flags, "--", *self.puppet, "agent"]

    def run(self, *flags, verb="run", env=None, cwd=None):
        self.done = worlddoor(*self.arguments(verb, flags), env=self.env | (env or {}), cwd=cwd or self.folder)
        return self.done

    @contextmanager
    def during_run(self, *flags, **options):
        """As `run`, while the block does what the agent waits for."""
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(self.run, *flags, **options)
            try:
                yield
            except BaseException:
                self.end_survivors()
                raise
            run.result()

    def wait_for_file(self, name):
        eventually((self.folder / name).exists, 90)

    @contextmanager
    def running(self, *flags, before=(), env=None, **options):
        argv = [*before, *WORLDDOOR, *map(str, self.arguments("run", flags))]
        options = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True} | options
        with subprocess.Popen(argv, env=os.environ | self.env | (env or {}), cwd=self.folder, **options) as runner:
            try:
                yield runner
            finally:
                runner.kill()
                self.end_survivors()

    def results(self):
        return [bundle.result() for bundle in find(self.out)]

    def bundle(self, name):
        return next(bundle for bundle in find(self.out) if bundle.folder.name == f"{name}-001")

    def result(self, name):
        return self.bundle(name).result()

    def calls(self, name):
        rows = self.bundle(name).rows()
        return [(row.caller, row.agent_tool, row.outcome) for row in rows if row.caller != "harness"]

    def survivors(self):
        """Everything that a run starts here names this folder in its command or, like the sidecar, works in it."""
        return [
            process
            for process in psutil.process_iter(["cmdline", "cwd"])
            if f"{self.folder}/" in " ".join([*(process.info["cmdline"] or ()), f"{process.info['cwd']}/"])
            and process.pid != os.getpid()
        ]

    def end_survivors(self):
        for process in self.survivors():
            with suppress(psutil.NoSuchProcess):
                process.kill()


def findings(result):
    return {check.id: check.result for check in result.checks}


def notices(result):
    return [notice.code for notice in result.notices]


def workers(result):
    return {id: (worker.status, worker.cleanup) for id, worker in result.workers.items()}
