import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

SCRIPT = """
import signal, sys
from rmvit import cli
from rmvit.cli import signals

def run_command(prog_name):
    try:
        signal.raise_signal(signal.{first_signal})
    except KeyboardInterrupt as error:
        signal.raise_signal(signal.SIGINT)
        print("cleaned up")
        raise ImportError("initialization failed") from error

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.{hangup_handler})
cli.app, signals.CLEANUP_GRACE_SECONDS = run_command, {grace_seconds}
cli.main()
"""


def run_script(first_signal, hangup_handler="SIG_DFL", grace_seconds=3600):
    command = [sys.executable, "-c", SCRIPT.format(**locals())]
    process = subprocess.run(command, capture_output=True, text=True)
    return process.returncode, process.stdout, process.stderr


@pytest.mark.parametrize("first_signal", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_second_signal_does_not_interrupt_cleanup(first_signal):
    assert run_script(first_signal) == (130, "cleaned up\n", "rmvit: interrupted\n")


def test_signal_after_grace_period_kills_without_traceback():
    assert run_script("SIGINT", grace_seconds=-1) == (-signal.SIGINT, "", "")


def test_sighup_stays_ignored_under_nohup():
    assert run_script("SIGHUP", hangup_handler="SIG_IGN") == (0, "", "")
