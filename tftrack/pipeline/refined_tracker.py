"""A tracker whose results a `Refiner` improves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tftrack.pipeline.refinement import Refiner
from tftrack.regions.formats import convert_region
from tftrack.tracking.result import Result
from tftrack.tracking.runtime import State
from tftrack.tracking.tracker import Tracker

REFINER_PREFIX = "refiner."  # Of the refiner's entries in the state.


def add_refinement(tracker: Tracker, mode: str | None) -> "Tracker | RefinedTracker":
    return RefinedTracker(tracker, mode) if mode else tracker


class RefinedTracker:
    """Has the methods of `Tracker` that `MultiTracker` calls. Only a correction changes the tracker's own track."""

    def __init__(self, tracker: Tracker, mode: str) -> None:
        self._tracker, self._mode, self._refiner = tracker, mode, Refiner(mode)
        self._last_result: Result | None = None  # Not in `state`: `update` precedes `correct` on each frame.

    def spawn(self) -> "RefinedTracker":
        return RefinedTracker(self._tracker.spawn(), self._mode)

    def init(self, frame: Any, region: ArrayLike, box_format: str = "xywh") -> Result:
        result = self._tracker.init(frame, region, box_format)
        return self._refiner.init(frame, convert_region(region, box_format), result)

    def correct(self, frame: Any, region: ArrayLike, box_format: str = "xywh") -> Result:
        if self._last_result:  # The refined angle may differ from the tracker's by whole turns.
            self._tracker.set_pose(self._last_result)
        result = self._tracker.correct(frame, region, box_format)
        return self._refiner.init(frame, region if np.size(region) == 8 else result.polygon, result)

    def set_pose(self, result: Result) -> None:
        """Sets the pose that the next `correct` continues."""
        self._last_result = result

    def update(self, frame: Any) -> Result:
        self._last_result = self._refiner.update(frame, self._tracker.update(frame))
        return self._last_result

    @property
    def state(self) -> State:
        return self._tracker.state | {REFINER_PREFIX + name: value for name, value in self._refiner.state.items()}

    @state.setter
    def state(self, state: Mapping[str, np.ndarray]) -> None:
        self._tracker.state = {name: value for name, value in state.items() if not name.startswith(REFINER_PREFIX)}
        self._refiner.state = {
            name.removeprefix(REFINER_PREFIX): value for name, value in state.items() if name.startswith(REFINER_PREFIX)
        }
