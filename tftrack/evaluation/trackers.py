"""The tracker interface that evaluation requires, and conversions of its inputs and outputs."""

from typing import Any, Protocol

import numpy as np

from tftrack.errors import InputError
from tftrack.regions import box_to_polygon, polygon_to_box
from tftrack.regions.overlap import compute_signed_area


class TrackerLike(Protocol):
    """Any single-target tracker. Frames are RGB uint8, and coordinates are 0-based."""

    def init(self, frame: np.ndarray, region: np.ndarray, /) -> Any:
        """Resets the tracker to `region`: x, y, w, h if the annotations are boxes, otherwise (4, 2) corners."""

    def update(self, frame: np.ndarray, /) -> Any:
        """Returns a box, four corners, an object with `box` and `polygon` attributes, or None for no prediction."""


class BoxTracker:
    """Adapts a tracker that accepts only boxes.

    An initial polygon becomes the axis-aligned box with its center, its area and its bounding box's aspect ratio.
    """

    def __init__(self, tracker: TrackerLike) -> None:
        self.tracker = tracker

    def init(self, frame: np.ndarray, region: np.ndarray) -> None:
        if region.size != 4:
            size = polygon_to_box(region)[2:]
            size *= np.sqrt(abs(compute_signed_area(region)) / size.prod())
            region = np.concatenate([region.mean(0) - size / 2, size])
        self.tracker.init(frame, region)

    def update(self, frame: np.ndarray) -> Any:
        return self.tracker.update(frame)


def prediction_to_row(prediction: Any, prefer_box: bool) -> np.ndarray:
    """Converts the return value of `update` to 4 or 8 numbers. `prefer_box` selects the attribute of a `Result`."""
    attribute = "box" if prefer_box else "polygon"
    region = np.full(4, np.nan) if prediction is None else getattr(prediction, attribute, prediction)
    try:
        row = np.array(region, float).ravel()
    except (TypeError, ValueError):
        row = np.empty(0)
    if len(row) not in (4, 8):
        raise InputError(f"update must return a box, four corners or None, got {prediction!r:.80}")
    return row


def prediction_to_polygon(prediction: Any, prefer_box: bool) -> np.ndarray:
    """Converts the return value of `update` to (4, 2) corners, which are NaN for None."""
    row = prediction_to_row(prediction, prefer_box)
    return row.reshape(4, 2) if len(row) == 8 else box_to_polygon(row)
