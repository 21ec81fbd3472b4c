"""Imports Keras and TensorFlow for a command, and suppresses their logs unless `TFTRACK_LOGS` is true.

`TF_CPP_MIN_LOG_LEVEL` cannot serve as that switch, because any parent process that imports TensorFlow sets it.
"""

import contextlib
import gc
import logging
import os

import absl.logging

from tftrack.errors import InputError
from tftrack.io.silence import silence_stderr
from tftrack.settings import convert_values

# Importing TensorFlow and tracing allocate millions of long-lived objects. At Python's default of 700, the garbage
# collector takes a tenth of their time.
GC_ALLOCATION_THRESHOLD = 100_000


def load_keras() -> None:
    """Imports Keras and its back end, and raises `InputError` if they are not installed."""
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    if not _are_logs_enabled():
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    try:
        # TensorFlow's shared libraries log while they load, before they read the log level.
        with suppress_native_logs():
            import keras  # noqa: F401
    except ImportError as error:
        raise InputError(f"this needs TensorFlow and Keras: pip install tensorflow tensorboard ({error})") from error
    gc.freeze()  # Later collections, and those at exit, skip the imported modules.
    if not _are_logs_enabled():
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        absl.logging.set_verbosity(absl.logging.ERROR)
        logging.getLogger("tensorflow").setLevel(logging.ERROR)
        logging.getLogger("tftrack").setLevel(logging.WARNING)


def suppress_native_logs() -> contextlib.AbstractContextManager[None]:
    """Returns a context for operations in which TensorFlow ignores its log level."""
    return contextlib.nullcontext() if _are_logs_enabled() else silence_stderr()


def _are_logs_enabled() -> bool:
    name = "TFTRACK_LOGS"
    return convert_values({name: False}, {name: os.environ.get(name) or False})[name]
