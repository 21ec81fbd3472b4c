"""Suppresses the log output of third-party libraries."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

import cv2


def silence_opencv() -> None:
    """Disables the logs of OpenCV and tifffile, which repeat the errors that the readers raise."""
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # OpenCV 4.11 has `setLogLevel` at the top level.
    logging.getLogger("tifffile").disabled = True


@contextlib.contextmanager
def silence_stderr() -> Iterator[None]:
    """Discards everything that the process writes to standard error, including the output of native code."""
    if sys.__stderr__ is None:
        yield
        return
    saved_descriptor = os.dup(2)
    try:
        with open(os.devnull, "wb") as null_file:  # noqa: PTH123
            os.dup2(null_file.fileno(), 2)
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
