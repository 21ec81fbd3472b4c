"""Worker processes that end with their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import cv2


def create_process_pool(process_count: int, initializer: Callable[[], object]) -> ProcessPoolExecutor:
    """Creates a pool whose processes each call the picklable `initializer` first."""
    # A forked process would inherit the locks of the runtimes' threads, but not the threads.
    return ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn"), _initialize_process, (initializer,))


def _initialize_process(initializer: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Exit without a traceback on Ctrl-C; the parent reports it.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    cv2.setNumThreads(1)
    initializer()


def _exit_with_parent() -> None:
    """Ends this worker when the parent process dies. It would otherwise block on the task queue forever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
