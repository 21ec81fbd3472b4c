"""A video with the targets hidden, which covers more of the frame wherever a target's position is unknown."""

import math
import tempfile
from bisect import bisect_right
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tftrack.io.sources.base import Frame, Source
from tftrack.io.writers.base import Pose, Poses
from tftrack.io.writers.video import VideoWriter
from tftrack.regions import box_to_polygon

DEFAULT_MARGIN = 0.35  # On every side, as a fraction of the target's size: the square root of its area.
MIN_KNOWN_SCORE = 0.5  # A position with a lower score counts as unknown.
# A target of unknown position need not move in a straight line, so its margin grows with the time to a known one.
GAP_MARGIN_RATE, MAX_GAP_MARGIN = 2.0, 1.0  # Target sizes per second, and target sizes.
_CELLS_PER_TARGET = 2  # Along the target's longer side. Each cell keeps only its mean color.
_MAX_CELLS_PER_REGION = 12  # A lost target may have come nearer, so a large region gets large cells.
_DIRECTIONS = np.array([(math.cos(angle), math.sin(angle)) for angle in np.arange(16) * math.pi / 8], np.float32)
# One target in one frame. `outline` has the corners of its polygon and of its box, or NaN if it has no pose.
_RECORD = np.dtype([("outline", np.float32, (8, 2)), ("lost", bool)])


class _KnownPosition(NamedTuple):
    time: float
    outline: np.ndarray


@dataclass
class Gap:
    """Consecutive frames in which a target's position is unknown, and the known positions that adjoin them, if any."""

    first_index: int
    last_index: int
    before: _KnownPosition | None
    after: _KnownPosition | None = None
    has_lost_frames: bool = False

    @property
    def is_bounded(self) -> bool:
        return self.before is not None and self.after is not None


class BlurredVideoWriter(VideoWriter):
    """Blurs each target that has a pose.

    A gap's cover depends on the next known position. So for a replayable source `write` only records the poses, and
    `write_recorded_frames` writes the video. Any other source is written at once, with every gap still unbounded.

    Attributes:
        gaps: each target's, in frame order.
        first_indices: the first frame in which each target has a pose, or None.
    """

    def __init__(self, path: Path, source: Source, target_count: int, margin: float = DEFAULT_MARGIN) -> None:
        super().__init__(path, source.properties)
        self.needs_images = not source.is_replayable
        self.gaps: list[list[Gap]] = [[] for _ in range(target_count)]
        self.first_indices: list[int | None] = [None] * target_count
        self._source, self._margin = source, margin
        self._previous_positions: list[_KnownPosition | None] = [None] * target_count
        self._recorded_indices = range(0)
        self._record_file = tempfile.TemporaryFile()  # noqa: SIM115

    def write_recorded_frames(self) -> Generator[int, None, None]:
        """Reads the source again, and yields each frame's index after writing it."""
        if not (indices := self._recorded_indices):
            return
        self._record_file.seek(0)
        with closing(self._source.read_frames(indices.start)) as frames:
            for _, frame in zip(indices, frames, strict=False):  # Never reads the frame after the last.
                records = np.frombuffer(self._record_file.read(len(self.gaps) * _RECORD.itemsize), _RECORD)
                with self._add_path_to_errors():
                    self._write_blurred_frame(frame, records)
                yield frame.index

    def close(self) -> None:
        with self._record_file:
            super().close()

    def _has_content(self) -> bool:
        return self._has_last_frame

    def _write_frame(self, frame: Frame, poses: Poses) -> None:
        records = np.array([(np.nan, False) if pose is None else _create_record(pose) for pose in poses], _RECORD)
        for target_index, pose in enumerate(poses):
            if pose is not None and self.first_indices[target_index] is None:
                self.first_indices[target_index] = frame.index
            self._update_gaps(target_index, frame, pose, records["outline"][target_index])
        if self.needs_images:
            self._write_blurred_frame(frame, records)
        else:
            first_index = self._recorded_indices.start if self._recorded_indices else frame.index
            self._recorded_indices = range(first_index, frame.index + 1)
            self._record_file.write(records.tobytes())

    def _update_gaps(self, target_index: int, frame: Frame, pose: Pose | None, outline: np.ndarray) -> None:
        gaps, position = self.gaps[target_index], None
        open_gap = gaps[-1] if gaps and gaps[-1].last_index == frame.index - 1 else None
        if pose is not None and not pose.lost and pose.score >= MIN_KNOWN_SCORE:
            position = _KnownPosition(frame.time, outline)
            if open_gap:
                open_gap.after = position
        elif pose is not None:
            if open_gap is None:
                gaps.append(Gap(frame.index, frame.index, self._previous_positions[target_index]))
            gaps[-1].last_index = frame.index
            gaps[-1].has_lost_frames |= pose.lost
        self._previous_positions[target_index] = position

    def _write_blurred_frame(self, frame: Frame, records: np.ndarray) -> None:
        canvas = self._copy_to_canvas(frame)
        for gaps, (outline, is_lost) in zip(self.gaps, records, strict=True):
            if not np.isnan(outline).all():
                gap = _find_gap(gaps, frame.index)
                if gap and is_lost and not gap.is_bounded:  # The target may be anywhere.
                    region = box_to_polygon((0, 0, *canvas.shape[1::-1]))
                else:
                    region = _compute_region(outline, gap, frame.time, self._margin)
                _blur_region(canvas, region, np.ptp(outline, axis=0).max() / _CELLS_PER_TARGET)
        self._encode_image(canvas, frame.time)


def describe_gaps(name: str, gaps: Sequence[Gap]) -> list[str]:
    """Returns the messages that list a target's frames to review."""
    if not gaps:
        return []
    messages = [f"Review the blur of {name!r} in frames {_format_ranges(gaps)}: its position is unknown there"]
    if unbounded_gaps := [gap for gap in gaps if gap.has_lost_frames and not gap.is_bounded]:
        messages.append(
            f"The whole frame is blurred while {name!r} is lost in frames {_format_ranges(unbounded_gaps)}, for lack "
            "of a known position on each side: mark it there in --boxes, or mark it absent if it is out of view"
        )
    return messages


def _format_ranges(gaps: Sequence[Gap]) -> str:
    return ", ".join(f"{gap.first_index}" + f"-{gap.last_index}" * (gap.last_index > gap.first_index) for gap in gaps)


def _create_record(pose: Pose) -> tuple[np.ndarray, bool]:
    return np.concatenate([pose.polygon, box_to_polygon(pose.box)]), pose.lost


def _find_gap(gaps: Sequence[Gap], frame_index: int) -> Gap | None:
    gap_count = bisect_right(gaps, frame_index, key=lambda gap: gap.first_index)
    return gaps[gap_count - 1] if gap_count and gaps[gap_count - 1].last_index >= frame_index else None


def _compute_region(outline: np.ndarray, gap: Gap | None, time: float, margin: float) -> np.ndarray:
    """Returns the (N, 2) convex hull of a target's outline and of its gap's known positions, with their margins."""
    outlines = [outline]
    if gap and (positions := [position for position in (gap.before, gap.after) if position]):
        outlines += [position.outline for position in positions]
        margin += min(MAX_GAP_MARGIN, GAP_MARGIN_RATE * min(abs(time - position.time) for position in positions))
    size = math.sqrt(max(cv2.contourArea(each[:4]) for each in outlines))
    points = np.concatenate(outlines)[:, None] + np.float32(margin * size) * _DIRECTIONS
    return cv2.convexHull(points.reshape(-1, 2))[:, 0]


def _blur_region(canvas: np.ndarray, region: np.ndarray, min_cell_size: float) -> None:
    """Replaces a convex polygon by an interpolation of a few mean colors. Unlike a blur filter, this has no inverse."""
    bounds = np.clip([np.floor(region.min(0)), np.ceil(region.max(0))], 0, canvas.shape[1::-1])
    (left, top), (right, bottom) = bounds.astype(int).tolist()
    if not (patch := canvas[top:bottom, left:right]).size:
        return
    size = patch.shape[1::-1]
    cell_size = max(min_cell_size, max(size) / _MAX_CELLS_PER_REGION)
    cells = cv2.resize(patch, [max(1, round(side / cell_size)) for side in size], interpolation=cv2.INTER_AREA)
    mask = np.zeros(patch.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, np.floor(region - (left, top)).astype(np.int32), 1)
    cv2.copyTo(cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC), mask, patch)
