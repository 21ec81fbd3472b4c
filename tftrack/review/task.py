"""Runs tracking or an export in a background thread, so that requests never wait for it."""

import logging
import threading
from collections.abc import Callable

from tftrack.errors import InputError, describe_error


class _CanceledError(Exception):
    pass


class BackgroundTask:
    """Runs one function at a time. The function must call `raise_if_canceled` regularly.

    Attributes:
        status: "idle", "running", "done", "canceled" or "failed".
        error: the one-line cause of the status "failed".
    """

    def __init__(self) -> None:
        self.status = "idle"
        self.error: str | None = None
        self._condition = threading.Condition()
        self._next_function: Callable[[], object] | None = None
        self._is_canceled = False

    @property
    def is_running(self) -> bool:
        return self.status == "running"

    def start(self, function: Callable[[], object]) -> None:
        """Runs `function` now or, if a function is running, after it. Withdraws a pending cancellation."""
        with self._condition:
            self._next_function, self._is_canceled = function, False
            if not self.is_running:
                self.status, self.error = "running", None
                threading.Thread(target=self._run_functions, name="tftrack-review-task", daemon=True).start()

    def cancel(self) -> None:
        self._is_canceled = True

    def raise_if_canceled(self) -> None:
        if self._is_canceled:
            raise _CanceledError

    def wait(self, timeout: float | None = None) -> bool:
        """Returns True once no function is running, or False after `timeout` seconds."""
        with self._condition:
            return self._condition.wait_for(lambda: not self.is_running, timeout)

    def _run_functions(self) -> None:
        status, error = "done", None
        while True:
            with self._condition:
                function, self._next_function = self._next_function, None
                if function is None:
                    self.error, self.status = error, status
                    self._condition.notify_all()
                    return
            status, error = _call_function(function)


def _call_function(function: Callable[[], object]) -> tuple[str, str | None]:
    """Returns the final status and the error message."""
    try:
        function()
    except _CanceledError:
        return "canceled", None
    except Exception as error:
        if not isinstance(error, InputError | OSError):
            logging.getLogger("tftrack").exception("a background task failed")
        return "failed", describe_error(error)
    return "done", None
