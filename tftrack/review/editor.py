"""The user's marks and calibration, the edits that the page can make to them, and the undo history."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from tftrack.errors import InputError
from tftrack.io.calibration import MeasurementConfig, parse_measurement
from tftrack.io.marks import Mark, normalize_name
from tftrack.io.tables import ABSENT, END
from tftrack.pipeline.targets import MAX_TARGETS, list_target_names
from tftrack.regions import check_region, region_to_polygon

MAX_UNDO_STEPS = 1000
COORDINATE_DECIMALS = 2


@dataclass(frozen=True)
class Annotations:
    """Everything that the user has entered.

    Attributes:
        marks: each has a frame index.
        calibration: the value of `--calibrate` for a line, x1,y1,x2,y2,LENGTH.
    """

    marks: tuple[Mark, ...] = ()
    calibration: str | None = None

    @property
    def names(self) -> list[str]:
        return list_target_names(self.marks)

    def parse_calibration(self) -> MeasurementConfig | None:
        return parse_measurement(self.calibration, origin=None, kinematics=False, smooth=None)


class AnnotationEditor:
    """Applies edits, each of which is one undo step. Not thread-safe.

    Args:
        frame_size: width and height, in pixels.
        commit: receives the annotations before each change. If it raises, nothing changes.

    Attributes:
        revision: increases with each change.
    """

    def __init__(
        self, annotations: Annotations, frame_size: tuple[int, int], commit: Callable[[Annotations], object]
    ) -> None:
        self.annotations = annotations
        self.revision = 0
        self._frame_size, self._commit = frame_size, commit
        self._undo_stack: deque[Annotations] = deque(maxlen=MAX_UNDO_STEPS)
        self._redo_stack: deque[Annotations] = deque()

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def undo(self) -> None:
        self._restore_annotations(self._undo_stack, self._redo_stack)

    def redo(self) -> None:
        self._restore_annotations(self._redo_stack, self._undo_stack)

    def set_annotations(self, annotations: Annotations) -> None:
        self._commit(annotations)
        self._undo_stack.append(self.annotations)
        self._redo_stack.clear()
        self.annotations = annotations
        self.revision += 1

    def set_mark(self, name: str | None, frame: int, kind: str, polygon: Any = None) -> None:
        """Adds or replaces a target's mark in a frame.

        Args:
            name: an existing target, or None to add one that is named by the lowest unused number.
            kind: "box", which needs the (4, 2) corners `polygon`; or `ABSENT` or `END`.
        """
        names = self.annotations.names
        if name is None:
            if len(names) >= MAX_TARGETS:
                raise InputError(f"a video can have at most {MAX_TARGETS} targets")
            name = next(number for number in map(str, count()) if number not in names)
        else:
            self._check_target_exists(name)
        other_marks = self._list_marks_except(name, frame)
        if kind == "box":
            corners = region_to_polygon(polygon).round(COORDINATE_DECIMALS)
            check_region(corners, *self._frame_size)
            mark = Mark(name, corners.ravel().tolist(), frame, backward=True)
        elif kind not in (ABSENT, END):
            raise InputError(f"kind must be box, {ABSENT} or {END}, got {kind!r}")
        elif not _has_box(name, other_marks):
            raise InputError(f"target {name!r} needs a box in a frame other than {frame}")
        else:
            mark = Mark(name, kind, frame)
        self._set_marks([*other_marks, mark])

    def remove_mark(self, name: str, frame: int) -> None:
        """Removes a mark, or the whole target if that mark is its only box."""
        marks = self._list_marks_except(name, frame)
        if _has_box(name, marks):
            self._set_marks(marks)
        else:
            self.remove_target(name)

    def remove_target(self, name: str) -> None:
        self._set_marks(mark for mark in self.annotations.marks if mark.name != name)

    def rename_target(self, name: str, new_name: str) -> None:
        self._check_target_exists(name)
        if not (new_name := normalize_name(new_name)):
            raise InputError("a target's name must not be empty")
        if new_name != name and new_name in self.annotations.names:
            raise InputError(f"another target is named {new_name!r}")
        marks = (replace(mark, name=new_name) if mark.name == name else mark for mark in self.annotations.marks)
        self.set_annotations(replace(self.annotations, marks=tuple(marks)))

    def set_calibration(self, points: Sequence[Sequence[float]], length: str) -> None:
        """Sets the line between two points to a length with a unit, such as "0.45m" or "0,45 m"."""
        try:
            values = np.asarray(points, float).reshape(4).round(COORDINATE_DECIMALS)
        except (TypeError, ValueError):
            raise InputError(f"points must be two pairs x, y, got {points!r:.80}") from None
        if re.match(r"\s*[1-9]\d*,\d{3}\D", length):
            raise InputError(f"the length {length!r} is ambiguous: remove digit grouping, or use a decimal point")
        coordinates = ",".join(f"{value:g}" for value in values)
        length = "".join(length.split()).replace(",", ".")
        annotations = replace(self.annotations, calibration=f"{coordinates},{length}")
        annotations.parse_calibration()  # Raises for an invalid line or length.
        self.set_annotations(annotations)

    def remove_calibration(self) -> None:
        if self.annotations.calibration:
            self.set_annotations(replace(self.annotations, calibration=None))

    def _check_target_exists(self, name: str) -> None:
        if name not in self.annotations.names:
            raise InputError(f"there is no target named {name!r}")

    def _list_marks_except(self, name: str, frame: int) -> list[Mark]:
        return [mark for mark in self.annotations.marks if (mark.name, mark.frame) != (name, frame)]

    def _set_marks(self, marks: Iterable[Mark]) -> None:
        """Sorts by target and then by frame. Targets keep their order, which gives their colors and their MOT ids."""
        ranks = {name: rank for rank, name in enumerate(self.annotations.names)}
        marks = sorted(marks, key=lambda mark: (ranks.get(mark.name, len(ranks)), mark.frame))
        self.set_annotations(replace(self.annotations, marks=tuple(marks)))

    def _restore_annotations(self, source: deque[Annotations], destination: deque[Annotations]) -> None:
        if source:
            self._commit(source[-1])
            destination.append(self.annotations)
            self.annotations = source.pop()
            self.revision += 1


def _has_box(name: str, marks: Iterable[Mark]) -> bool:
    return any(mark.name == name and mark.has_region for mark in marks)
