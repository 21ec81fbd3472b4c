"""A pytest plugin that kills the subprocesses of a test when pytest-timeout interrupts it.

Without it, the test would block again in `Popen.__exit__`, which waits for the process without a timeout.
"""

import contextlib
import signal
import sys

import psutil
import pytest


def kill_subprocesses():
    """Kills every descendant of this process, and prints its command line."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            print(f"Timeout: killing subprocess {process.pid}: {' '.join(process.cmdline())}", file=sys.stderr)
            process.kill()


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer(settings):
    result = yield
    if settings.method == "signal":
        fail_test = signal.getsignal(signal.SIGALRM)

        def handle_timeout(signal_number, frame):
            __tracebackhide__ = True
            kill_subprocesses()
            fail_test(signal_number, frame)

        signal.signal(signal.SIGALRM, handle_timeout)
    return result
