"""Runs one tracker on one sequence under OPE, SRE, TRE or the reset protocol.

The initial frames and boxes of SRE and TRE follow OTB's MATLAB toolkit.
"""

import time
from collections.abc import Callable, Iterable

import numpy as np

from tftrack.datasets import AnnotatedSequence
from tftrack.evaluation.benchmark import Protocol
from tftrack.evaluation.trackers import TrackerLike, prediction_to_polygon, prediction_to_row
from tftrack.evaluation.trajectory import FrameStatus, Trajectory
from tftrack.io.tables import rows_to_polygons
from tftrack.regions import box_to_polygon, polygon_to_box
from tftrack.regions.overlap import compute_intersection_area

_RESET_DELAY_FRAMES = 5
_TRE_PASS_COUNT = 20
_TRE_MIN_FRAMES = 20
_SRE_SHIFT_FRACTION = 0.1
_SRE_DIRECTIONS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
_SRE_CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])
_SRE_SCALES = np.array([[0.8], [0.9], [1.1], [1.2]])


def run_protocol(tracker: TrackerLike, sequence: AnnotatedSequence, protocol: Protocol) -> list[Trajectory]:
    """Returns one trajectory for each pass that `protocol` prescribes."""
    if protocol == Protocol.RESET:
        return [_run_pass_with_resets(tracker, sequence)]
    start_indices = compute_start_indices(sequence, protocol)
    initial_polygons = sequence.polygons[start_indices]
    if protocol == Protocol.SRE:
        height, width = sequence.frame(start_indices[0]).shape[:2]
        initial_polygons = box_to_polygon(perturb_box(polygon_to_box(initial_polygons[0]), width, height))
    return [
        run_pass(tracker, sequence.frames(start_index), polygon, sequence.upright, start_index)
        for start_index, polygon in zip(start_indices, initial_polygons, strict=True)
    ]


def run_pass(
    tracker: TrackerLike,
    frames: Iterable[np.ndarray],
    initial_polygon: np.ndarray,
    use_boxes: bool,
    start_index: int = 0,
    clock: Callable[[], float] = time.perf_counter,
) -> Trajectory:
    """Initializes `tracker` on the first of `frames` and updates it on the others, timing only those calls."""
    rows: list[np.ndarray] = []
    seconds = []
    region = _make_initial_region(initial_polygon, use_boxes)
    for frame in frames:
        start_time = clock()
        prediction = tracker.update(frame) if rows else tracker.init(frame, region.copy())
        seconds.append(clock() - start_time)
        rows.append(prediction_to_row(prediction, use_boxes) if rows else region.ravel())
    return Trajectory(rows_to_polygons(rows, "the tracker's predictions")[0], start_index, np.array(seconds))


def compute_start_indices(sequence: AnnotatedSequence, protocol: Protocol) -> list[int]:
    """Returns the index of the first frame of each pass."""
    first_index = 0 if protocol == Protocol.RESET else int(sequence.present.argmax())
    if protocol == Protocol.SRE:
        return [first_index] * (len(_SRE_DIRECTIONS) + len(_SRE_CORNERS) + len(_SRE_SCALES))
    if protocol != Protocol.TRE:
        return [first_index]
    candidates = np.flatnonzero(sequence.present & (sequence.polygons.min((1, 2)) > -1))
    candidates = candidates[candidates <= len(sequence) - _TRE_MIN_FRAMES]
    if not len(candidates):
        return [first_index]
    positions = np.arange(_TRE_PASS_COUNT) * len(candidates) // (_TRE_PASS_COUNT - 1)
    return candidates[positions.clip(max=len(candidates) - 1)].tolist()


def perturb_box(box: np.ndarray, width: int, height: int) -> np.ndarray:
    """Returns SRE's (12, 4) boxes, clipped to the frame: four shifts, four extended corners and four scales."""
    corner, size = box[:2], box[2:]
    shift = _SRE_SHIFT_FRACTION * size
    low = _round_half_up(corner + shift * _SRE_CORNERS.clip(max=0))
    high = _round_half_up(corner + size + shift * _SRE_CORNERS.clip(min=0))
    scaled_corners = _round_half_up(corner + size / 2 - size * _SRE_SCALES / 2)
    corners = np.concatenate([corner + np.ceil(shift) * _SRE_DIRECTIONS, low, scaled_corners])
    sizes = np.concatenate([np.tile(size, (len(_SRE_DIRECTIONS), 1)), high - low, _round_half_up(size * _SRE_SCALES)])
    corners = corners.clip(0, (width - 1, height - 1))
    return np.hstack([corners, sizes.clip(1, (width, height) - corners)])


def _run_pass_with_resets(tracker: TrackerLike, sequence: AnnotatedSequence) -> Trajectory:
    """Counts an annotated frame with no overlap as a failure, then reinitializes from a later annotation."""
    polygons, seconds = np.full((len(sequence), 4, 2), np.nan), np.full(len(sequence), np.nan)
    statuses, present = np.full(len(sequence), FrameStatus.SKIPPED), sequence.present
    reset_index: int | None = 0  # None while tracking.
    for index, (frame, ground_truth) in enumerate(zip(sequence.frames(), sequence.polygons, strict=True)):
        start_time = time.perf_counter()
        if reset_index is None:
            prediction = tracker.update(frame)
            seconds[index] = time.perf_counter() - start_time
            polygon = prediction_to_polygon(prediction, sequence.upright)
            if present[index] and not (
                np.isfinite(polygon).all() and compute_intersection_area(polygon, ground_truth) > 0
            ):
                statuses[index], reset_index = FrameStatus.FAILED, index + _RESET_DELAY_FRAMES
            else:
                statuses[index], polygons[index] = FrameStatus.TRACKED, polygon
        elif index >= reset_index and present[index]:
            tracker.init(frame, _make_initial_region(ground_truth, sequence.upright))
            seconds[index] = time.perf_counter() - start_time
            statuses[index], reset_index = FrameStatus.INITIALIZED, None
    return Trajectory(polygons, 0, seconds, statuses)


def _make_initial_region(polygon: np.ndarray, use_boxes: bool) -> np.ndarray:
    return polygon_to_box(polygon) if use_boxes else polygon.copy()


def _round_half_up(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5)  # NumPy rounds halves to even, and MATLAB does not.
