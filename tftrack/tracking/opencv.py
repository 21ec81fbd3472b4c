"""An adapter with the interface of OpenCV's trackers."""

import copy
from os import PathLike
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tftrack.tracking.result import Result
from tftrack.tracking.tracker import Tracker


class OpenCVTracker:
    """A drop-in replacement for `cv2.TrackerCSRT_create()`. The arguments are those of `tftrack.Tracker`.

    Attributes:
        result: the latest full result, with its polygon, angle and score.
    """

    def __init__(self, model: str | PathLike[str] | None = None, **tracker_options: Any) -> None:
        self._tracker = Tracker(model, **{"bgr": True, **tracker_options})
        self.result: Result | None = None

    @classmethod
    def create(cls, model: str | PathLike[str] | None = None, **tracker_options: Any) -> Self:
        """Calls the constructor, for code that calls `cv2.TrackerCSRT.create()`."""
        return cls(model, **tracker_options)

    def init(self, image: np.ndarray | cv2.UMat, boundingBox: ArrayLike) -> bool:
        """Marks the target in a BGR frame. Returns True, which code written for OpenCV 3 checks."""
        self.result = self._tracker.init(image, boundingBox)
        return True

    def update(self, image: np.ndarray | cv2.UMat) -> tuple[bool, tuple[int, int, int, int]]:
        """Returns whether the target is visible, and its box in integer pixels: the last known one if it is lost."""
        self.result = result = self._tracker.update(image)
        x, y, w, h = result.box.tolist()
        left, top = round(x), round(y)
        return not result.lost, (left, top, max(1, round(x + w) - left), max(1, round(y + h) - top))

    def getTrackingScore(self) -> float:
        """Returns the latest result's score in [0, 1], or 0 before `init`."""
        return self.result.score if self.result else 0.0

    def __getstate__(self) -> dict[str, Any]:
        """Copies the tracker, so that a shallow copy has its own state."""
        return vars(self) | {"_tracker": copy.copy(self._tracker)}
