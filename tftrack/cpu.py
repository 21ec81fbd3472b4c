"""The CPU resources of this process."""

import os

from tftrack.errors import InputError


def count_usable_cores() -> int:
    """Returns the number of cores in this process's affinity mask, or of the machine where there is no such mask."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def resolve_worker_count(workers: int | None) -> int:
    """Validates `workers`. None selects one per usable core."""
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, got {workers}")
    return workers or count_usable_cores()
