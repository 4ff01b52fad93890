"""The product as users install it, far from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.harness.commands import ROOT

UV = shutil.which("uv", path=os.pathsep.join([f"{sys.prefix}/bin", os.environ["PATH"]]))

pytestmark = pytest.mark.skipif(not UV, reason="uv is not installed")


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(UV, "build", "--out-dir", folder, ROOT)  # by way of the source archive, so that is tested too
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_works_outside_the_checkout(source, tmp_path):
    environment = tmp_path / "environment"
    run(UV, "venv", "--python", sys.executable, environment)
    run(UV, "pip", "install", "--python", environment, "--constraint", ROOT / "constraints.txt", source(tmp_path))
    # A user's own module of this name must not be taken for the sidecar.
    (tmp_path / "proxy.py").write_text("raise SystemExit('the wrong proxy')")
    elsewhere = {"cwd": tmp_path, "env": {"PATH": os.defpath, "WORLDDOOR_HOME": str(tmp_path / "home")}}

    run(environment / "bin" / "worlddoor", "demo", **elsewhere)
    verified = run(environment / "bin" / "worlddoor", "verify", "worlddoor-out", **elsewhere)
    run(environment / "bin" / "worlddoor", "init", **elsewhere)

    assert verified.count(": passed,") == len(list((ROOT / "examples/returns/scenarios").glob("*.toml")))
    assert "refund_answer_is_lost" in (tmp_path / "worlddoor-out" / "report.html").read_text()
    assert (tmp_path / "contract.toml").exists()
    assert not list(environment.glob("lib/*/site-packages/migrations"))
