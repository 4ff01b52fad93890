import subprocess
import sys

STUCK = """
import signal, threading
from worlddoor.running import interruption

interruption.STOP_SECONDS = 0
with interruption.deferred(), interruption.before_giving_up(lambda: print("reported", flush=True)):
    with interruption.before_giving_up(lambda: 1 / 0):
        signal.raise_signal(signal.SIGTERM)
        threading.Event().wait()
"""


def test_a_run_that_cannot_stop_is_reported_and_ended_even_if_a_last_act_fails():
    done = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True, timeout=60)

    assert (done.returncode, done.stdout) == (3, "reported\n")
    assert done.stderr == "error: interrupted, and the trials could not be closed in time\n"
