"""Tracks several named targets, frame by frame."""

import copy
from collections import deque
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numpy.typing import ArrayLike

from tftrack.cpu import resolve_worker_count
from tftrack.errors import InputError
from tftrack.io.frames import check_frame
from tftrack.tracking.result import Result
from tftrack.tracking.runtime import State
from tftrack.tracking.tracker import Tracker


class MultiTracker:
    """Runs one `Tracker` per target, in parallel. A target's track does not depend on the other targets.

    For each frame, call `update`, and then `add`, `correct` or `remove` as needed.

    Args:
        model: as for `Tracker`, or a tracker that spawns each target's tracker.
        workers: the number of threads that update the trackers, including the caller's. The default is one per core.
        tracker_options: passed to `Tracker`.
    """

    def __init__(self, model: Any = None, workers: int | None = None, **tracker_options: Any) -> None:
        self._worker_count = resolve_worker_count(workers)
        if hasattr(model, "spawn") and tracker_options:
            raise InputError(f"model is a tracker, which has its own options, got {', '.join(tracker_options)}")
        self._prototype: Tracker = model if hasattr(model, "spawn") else Tracker(model, **tracker_options)
        self._trackers: dict[Hashable, Tracker] = {}
        self._executor: ThreadPoolExecutor | None = None  # Its threads exit when it is garbage collected.

    def add(self, name: Hashable, frame: Any, region: ArrayLike, box_format: str = "xywh") -> Result:
        """Starts a target, as `Tracker.init` does."""
        if name in self:
            raise InputError(f"the target {name!r} already exists: call correct, or remove it first")
        tracker = self._prototype.spawn()
        result = tracker.init(frame, region, box_format)
        self._trackers[name] = tracker
        return result

    def correct(self, name: Hashable, frame: Any, region: ArrayLike, box_format: str = "xywh") -> Result:
        """Moves a target, as `Tracker.correct` does."""
        return self._get_tracker(name).correct(frame, region, box_format)

    def remove(self, name: Hashable) -> None:
        """Stops tracking a target."""
        self._get_tracker(name)
        del self._trackers[name]

    def update(self, frame: Any) -> dict[Any, Result]:
        """Localizes every target in the next frame. Returns the results by name, in the order of addition."""
        frame = check_frame(frame, keep_lazy=True)  # Converts a PIL image once, and in one thread.
        queue, results = deque(self._trackers.items()), {}

        def drain_queue() -> None:
            while True:
                try:
                    name, tracker = queue.popleft()
                except IndexError:
                    return
                results[name] = tracker.update(frame)

        self._executor = self._executor or ThreadPoolExecutor(max(1, self._worker_count - 1), "tftrack-update")
        try:
            # The calling thread is a worker too, so a single target needs no thread switch.
            futures = [self._executor.submit(drain_queue) for _ in range(min(self._worker_count, len(queue)) - 1)]
            drain_queue()
            for future in futures:
                future.result()
        except BaseException:
            # No thread may still use a tracker. Ctrl-C inside `submit` also leaves a thread that would block the exit.
            executor, self._executor = self._executor, None
            executor.shutdown()
            raise
        return {name: results[name] for name in self._trackers}

    @property
    def names(self) -> list[Any]:
        """The targets' names, in the order of addition."""
        return list(self._trackers)

    @property
    def state(self) -> dict[Any, State]:
        """A copy of each target's `Tracker.state`, by name. Assigning it replaces all targets."""
        return {name: tracker.state for name, tracker in self._trackers.items()}

    @state.setter
    def state(self, states: Mapping[Any, State]) -> None:
        trackers = {name: self._prototype.spawn() for name in states}
        for name, tracker in trackers.items():
            tracker.state = states[name]
        self._trackers = trackers

    def __contains__(self, name: Hashable) -> bool:
        return name in self._trackers

    def __getstate__(self) -> dict[str, Any]:
        """Copies the trackers, so that a shallow copy has its own state, and omits the threads."""
        trackers = {name: copy.copy(tracker) for name, tracker in self._trackers.items()}
        return vars(self) | {"_trackers": trackers, "_executor": None}

    def _get_tracker(self, name: Hashable) -> Tracker:
        if name not in self:
            raise InputError(f"there is no target {name!r}: the targets are {self.names!r:.200}")
        return self._trackers[name]
