"""Converts the user's boxes and marks to named targets."""

import bisect
import itertools
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tftrack.errors import InputError
from tftrack.io.marks import Mark
from tftrack.io.sources.base import Source
from tftrack.io.sources.position import Position
from tftrack.io.tables import ABSENT
from tftrack.regions import check_region, region_to_polygon
from tftrack.regions.formats import convert_region
from tftrack.tracking.result import Result

MAX_TARGETS = 100


@dataclass(frozen=True)
class Target:
    """A name and its marks. Each mark determines the target's forward track until the next one.

    Attributes:
        regions: by frame index: x, y, w, h; the five numbers of "xywhr"; or four corners.
        stops: the keyword, `END` or `ABSENT`, of each other mark, by frame index.
        backward_indices: the frames of the regions that are also tracked backward.
    """

    name: str
    regions: dict[int, np.ndarray]
    stops: dict[int, str] = field(default_factory=dict)
    backward_indices: frozenset[int] = frozenset()

    @cached_property
    def mark_indices(self) -> list[int]:
        """The frames of `regions` and `stops`, in ascending order."""
        return sorted([*self.regions, *self.stops])

    @property
    def first_index(self) -> int:
        return min(self.regions)

    def get_box_format(self, frame_index: int) -> str:
        return "xywhr" if self.regions[frame_index].size == 5 else "xywh"

    def get_region(self, frame_index: int) -> ArrayLike:
        """Returns a marked region as x, y, w, h or as four corners."""
        return convert_region(self.regions[frame_index], self.get_box_format(frame_index))

    def find_previous_mark(self, frame_index: int) -> int | None:
        """Returns the last of `mark_indices` before `frame_index`, if any."""
        count = bisect.bisect_left(self.mark_indices, frame_index)
        return self.mark_indices[count - 1] if count else None

    def is_absent(self, frame_indices: ArrayLike) -> np.ndarray:
        """Returns whether the latest mark at each frame is `ABSENT`, in which case a lost result is not a failure."""
        return self._absent_flags[np.searchsorted(self.mark_indices, frame_indices, "right")]

    def get_stopped_result(self, frame_index: int, previous: Result | None) -> Result | None:
        """Returns the result in a frame in which no tracker runs, given the `previous` frame's forward result."""
        if previous is None or not self.stops or not self.is_absent(frame_index):
            return None
        return replace(previous, score=0.0, lost=True)

    def check_regions(self, width: int, height: int) -> None:
        """Raises if a region is not valid in a frame of this size."""
        for frame_index in self.regions:
            try:
                check_region(self.get_region(frame_index), width, height)
            except InputError as error:
                raise InputError(f"target {self.name!r}, frame {frame_index}: {error}") from None

    @cached_property
    def _absent_flags(self) -> np.ndarray:
        first_index = self.first_index  # An earlier mark has no pose to hold.
        return np.array(
            [False, *(self.stops.get(index) == ABSENT and index > first_index for index in self.mark_indices)]
        )


def convert_to_marks(boxes: Any) -> list[Mark]:
    """Converts one box, a mapping from names to boxes, or a list of boxes and marks.

    An unnamed box is named by its index in the list or, if a mark has that name, by the lowest unused number.
    """
    if isinstance(boxes, Mapping):
        return [Mark(str(name), region) for name, region in boxes.items()]
    if isinstance(boxes, Mark):
        return [boxes]
    if isinstance(boxes, str) or not isinstance(boxes, Iterable):
        raise InputError(f"boxes must be a box x, y, w, h, or a list or a dict of boxes, got {boxes!r:.80}")
    items = list(boxes)
    # No box has one or two numbers, so such items are the coordinates or corners of a single box.
    if items and all(np.isscalar(item) or (hasattr(item, "__len__") and len(item) == 2) for item in items):
        items = [items]
    mark_names = {str(item.name) for item in items if isinstance(item, Mark)}
    used_names = mark_names | {str(index) for index, item in enumerate(items) if not isinstance(item, Mark)}
    unused_names = (name for name in map(str, itertools.count()) if name not in used_names)
    return [
        item if isinstance(item, Mark) else Mark(next(unused_names) if str(index) in mark_names else str(index), item)
        for index, item in enumerate(items)
    ]


def list_target_names(marks: Iterable[Mark]) -> list[str]:
    """Returns the names in order of first mention, which is the order of `group_marks`."""
    return list(dict.fromkeys(mark.name for mark in marks))


def group_marks(marks: Iterable[Mark], source: Source, start_index: int, box_format: str) -> list[Target]:
    """Returns the targets in order of first mention. Of two marks with the same name and frame, the last is used."""
    marks_by_name: dict[str, dict[int, Mark]] = {}
    for mark in marks:
        name = str(mark.name)
        if mark.time is not None:
            frame_index = source.find_index(Position(mark.time, is_time=True))
        else:
            frame_index = start_index if mark.frame is None else operator.index(mark.frame)
        if frame_index < start_index:
            raise InputError(f"target {name!r} is marked in frame {frame_index}, before the start frame {start_index}")
        marks_by_name.setdefault(name, {})[frame_index] = mark
    if not 1 <= len(marks_by_name) <= MAX_TARGETS:
        raise InputError(f"a run needs boxes for 1 to {MAX_TARGETS} targets, got {len(marks_by_name)}")
    return [_create_target(name, marks_by_frame, box_format) for name, marks_by_frame in marks_by_name.items()]


def _create_target(name: str, marks: Mapping[int, Mark], box_format: str) -> Target:
    regions = {index: _convert_region(mark, box_format) for index, mark in marks.items() if mark.has_region}
    stops = {index: str(mark.region) for index, mark in marks.items() if not mark.has_region}
    if not regions:
        raise InputError(f"target {name!r} is marked {stops[min(stops)]} in frame {min(stops)}, but has no box")
    return Target(name, regions, stops, frozenset(index for index, mark in marks.items() if mark.backward))


def _convert_region(mark: Mark, box_format: str) -> np.ndarray:
    region = convert_region(mark.region, mark.box_format or box_format)
    region_to_polygon(region)  # Raises for an invalid region.
    # A correction must tell "xywhr", which has no corner order, from corners.
    return np.asarray(mark.region if np.size(mark.region) == 5 else region, float)
