"""Metric definitions, and the per-sequence statistics from which `Scores` computes them."""

import timeit
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tftrack.datasets import AnnotatedSequence
from tftrack.evaluation.benchmark import Benchmark, Protocol, ToolkitRules
from tftrack.evaluation.overlap import compute_iou
from tftrack.evaluation.trajectory import FrameStatus, Trajectory
from tftrack.regions import box_to_polygon, polygon_to_box


class Ratio(NamedTuple):
    """One sequence's contribution to a curve, which is the sum of the numerators over the sum of the denominators."""

    numerator: ArrayLike
    denominator: ArrayLike = 1.0


#: One sequence's contribution to each curve, by curve name. A scalar is a curve of one point.
Statistics = dict[str, Ratio]


@dataclass(frozen=True)
class Metric:
    """The mean of the points of `curve` at `indices`. With `is_total`, the curve is the sum of the numerators."""

    title: str
    curve: str
    indices: range = range(1)
    decimals: int = 3
    is_total: bool = False


THRESHOLDS = {
    "success": np.linspace(0, 1, 21),
    "precision": np.arange(51.0),
    "normalized_precision": np.arange(51) / 100,
}
ONE_PASS_METRICS = {
    "success_auc": Metric("Success AUC", "success", range(21)),
    "precision": Metric("Precision", "precision", range(20, 21)),
    "normalized_precision": Metric("Norm. precision", "normalized_precision", range(20, 21)),
    "normalized_precision_auc": Metric("Norm. precision AUC", "normalized_precision", range(51)),
}
POOLED_METRICS = {
    "ao": Metric("AO", "overlap"),
    "sr50": Metric("SR0.5", "success", range(10, 11)),
    "sr75": Metric("SR0.75", "success", range(15, 16)),
}
RESET_METRICS = {
    "accuracy": Metric("Accuracy", "accuracy"),
    "robustness": Metric("Robustness", "robustness"),
    "failures": Metric("Failures", "failures", decimals=1, is_total=True),
}
SPEED_METRICS = {"fps": Metric("FPS", "fps", decimals=1), "efo": Metric("EFO", "efo", decimals=1)}

#: A prediction whose IoU is below this is off the target.
OFF_TARGET_IOU = 0.1

_BURN_IN_FRAMES = 10  # VOT's accuracy excludes this many frames from each initialization on.
_MAX_SEGMENT_LENGTH = 1000  # Length of the expected-overlap curve, in frames.
_EFO_IMAGE_SIZE, _EFO_FILTER_SIZE = 600, 30
_CORNER_MEAN_MATRIX = np.tile(np.eye(2), (4, 1)) / 4  # Maps 8 coordinates to their center.


def select_metrics(benchmark: Benchmark) -> dict[str, Metric]:
    """Returns the accuracy metrics of a benchmark by key. EAO exists only where a challenge fixed its lengths."""
    if benchmark.is_withheld:
        return {}
    if benchmark.protocol != Protocol.RESET:
        return POOLED_METRICS if benchmark.rules.pools_frames else ONE_PASS_METRICS
    if lengths := benchmark.rules.eao_lengths:
        return {"eao": Metric("EAO", "expected_overlap", range(lengths[0] - 1, lengths[1]))} | RESET_METRICS
    return RESET_METRICS


def compute_one_pass_statistics(
    sequence: AnnotatedSequence, trajectories: list[Trajectory], rules: ToolkitRules
) -> Statistics:
    """Computes OTB's and LaSOT's curves over the frames of all passes. Every sequence has the same weight."""
    ground_truth = np.concatenate([sequence.polygons[trajectory.start_index :] for trajectory in trajectories])
    predictions = np.concatenate([_fill_predictions(trajectory, sequence, rules) for trajectory in trajectories])
    is_scored = sequence.labeled if rules.absent_is_miss else sequence.present
    frame_count = sum(is_scored[trajectory.start_index :].sum() for trajectory in trajectories)
    center_offsets = (predictions - ground_truth).reshape(-1, 8) @ _CORNER_MEAN_MATRIX
    # Reducing over a leading axis is several times faster than over the short middle one.
    target_sizes = np.ptp(np.ascontiguousarray(ground_truth.swapaxes(0, 1)), axis=0)
    errors = {"precision": center_offsets.T, "normalized_precision": (center_offsets / target_sizes).T}
    counts = {name: _count_at_most(np.sqrt(x * x + y * y), THRESHOLDS[name]) for name, (x, y) in errors.items()}
    counts["success"] = _count_successes(compute_iou(predictions, ground_truth))
    return {name: Ratio(count / frame_count) for name, count in counts.items()}


def compute_pooled_statistics(sequence: AnnotatedSequence, trajectories: list[Trajectory]) -> Statistics:
    """Computes GOT-10k's statistics: every frame after the first with a visible target has the same weight."""
    pass_overlaps = []
    for trajectory in trajectories:
        updated = slice(trajectory.start_index + 1, None)
        predictions = _clip_to_frame(trajectory.polygons[1:], sequence.size)
        ground_truth = _clip_to_frame(sequence.polygons[updated], sequence.size)
        pass_overlaps.append(compute_iou(predictions, ground_truth)[sequence.present[updated]])
    overlaps = np.concatenate(pass_overlaps)
    return {
        "overlap": Ratio(overlaps.sum(), len(overlaps)),
        "success": Ratio(_count_successes(overlaps), len(overlaps)),
    }


def compute_reset_statistics(sequence: AnnotatedSequence, trajectories: list[Trajectory]) -> Statistics:
    """Computes VOT's accuracy, robustness and expected overlap, averaged over the repetitions."""
    repetitions = [_compute_repetition_statistics(sequence, trajectory) for trajectory in trajectories]
    return {
        name: Ratio(*(np.mean(terms, 0) for terms in zip(*(each[name] for each in repetitions), strict=True)))
        for name in repetitions[0]
    }


def compute_speed_statistics(trajectory: Trajectory, filter_seconds: float | None) -> Statistics:
    """Computes FPS if the pass was timed, and EFO if `filter_seconds` was measured on the same machine."""
    seconds = np.empty(0) if trajectory.seconds is None else trajectory.seconds[trajectory.seconds > 0]
    if not len(seconds):
        return {}
    statistics = {"fps": Ratio(len(seconds), seconds.sum())}
    if filter_seconds:
        statistics["efo"] = Ratio(len(seconds) * filter_seconds, seconds.sum())
    return statistics


def measure_filter_seconds() -> float:
    """Times the unit of VOT's equivalent filter operations (EFO), a brute-force maximum filter."""
    image = np.random.default_rng(0).random((_EFO_IMAGE_SIZE + _EFO_FILTER_SIZE - 1,) * 2)
    offsets = np.ndindex(_EFO_FILTER_SIZE, _EFO_FILTER_SIZE)
    shifted_images = [image[y : y + _EFO_IMAGE_SIZE, x : x + _EFO_IMAGE_SIZE] for y, x in offsets]
    # This takes about as long as the toolkit's nested loops. A library's separable filter is many times faster.
    return min(timeit.repeat(lambda: reduce(np.maximum, shifted_images), number=1, repeat=3))


def _compute_repetition_statistics(sequence: AnnotatedSequence, trajectory: Trajectory) -> Statistics:
    assert trajectory.statuses is not None
    overlaps = compute_iou(trajectory.polygons, sequence.polygons)
    start_indices = np.flatnonzero(trajectory.statuses == FrameStatus.INITIALIZED)
    failure_count = np.sum(trajectory.statuses == FrameStatus.FAILED)
    is_scored = (trajectory.statuses == FrameStatus.TRACKED) & sequence.present
    overlap_sums, segment_counts = np.zeros(_MAX_SEGMENT_LENGTH), np.zeros(_MAX_SEGMENT_LENGTH)
    for start, end in zip(start_indices, [*start_indices[1:], len(sequence)], strict=True):
        is_scored[start : start + _BURN_IN_FRAMES] = False
        segment = overlaps[start + 1 : end][: _MAX_SEGMENT_LENGTH - 1]
        # A failed segment is padded with zeros and counts at every length. As in the toolkit, the last segment counts
        # only up to its own length, even if it fails too close to the end for a reinitialization.
        if end < len(sequence):
            segment = np.pad(segment, (0, _MAX_SEGMENT_LENGTH - 1 - len(segment)))
        overlap_sums[: len(segment) + 1] += np.concatenate([[1], segment.cumsum() / np.arange(1, len(segment) + 1)])
        segment_counts[: len(segment) + 1] += 1
    return {
        "expected_overlap": Ratio(overlap_sums, segment_counts),
        "accuracy": Ratio(overlaps[is_scored].sum(), is_scored.sum()),
        "robustness": Ratio(100 * failure_count, len(sequence)),
        "failures": Ratio(failure_count),
    }


def _fill_predictions(trajectory: Trajectory, sequence: AnnotatedSequence, rules: ToolkitRules) -> np.ndarray:
    """Replaces the first prediction with the ground truth, and applies `rules.repeats_last_box`."""
    polygons = np.concatenate([sequence.polygons[trajectory.start_index, None], trajectory.polygons[1:]])
    has_prediction = np.isfinite(polygons[:, 0, 0])
    if rules.repeats_last_box and not has_prediction.all():
        return polygons[np.maximum.accumulate(has_prediction * np.arange(len(polygons)))]
    return polygons


def _count_at_most(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), thresholds, side="right")  # NaN sorts last, so it never counts.


def _count_successes(overlaps: np.ndarray) -> np.ndarray:
    return len(overlaps) - _count_at_most(overlaps, THRESHOLDS["success"])


def _clip_to_frame(polygons: np.ndarray, frame_size: tuple[int, int] | None) -> np.ndarray:
    """Shifts boxes inside the left and top edges, and truncates them at the others, as GOT-10k's toolkit does."""
    if frame_size is None:
        return polygons
    boxes = polygon_to_box(polygons)
    corners = boxes[:, :2].clip(0, frame_size)
    return box_to_polygon(np.hstack([corners, np.minimum(boxes[:, 2:], frame_size - corners)]))
