"""Finds and renders the frame at which a tracker failed, for each of its worst sequences."""

from typing import NamedTuple

import cv2
import numpy as np

from tftrack.datasets import AnnotatedSequence
from tftrack.evaluation.metrics import OFF_TARGET_IOU
from tftrack.evaluation.overlap import compute_iou
from tftrack.evaluation.scores import TrackerReport
from tftrack.evaluation.trajectory import FrameStatus, Trajectory
from tftrack.io.writers.drawing import draw_polygon

_MAX_SEQUENCES = 4
_THUMBNAIL_SIZE = 480
_GROUND_TRUTH_BGR, _PREDICTION_BGR, _OUTLINE_BGR = (255, 255, 255), (0, 120, 255), (0, 0, 0)


class FailureThumbnail(NamedTuple):
    sequence_name: str
    frame_index: int
    is_failure: bool  # False if the tracker never failed, and this is its frame of lowest IoU.
    jpeg: bytes


def render_failures(tracker: TrackerReport) -> list[FailureThumbnail]:
    """Returns a thumbnail for each of the worst sequences that have frames."""
    metrics = tracker.scores.compute_sequence_metrics()

    def get_sort_key(sequence: AnnotatedSequence) -> float:
        values = metrics[sequence.name]
        return -values["robustness"] if "robustness" in values else next(iter(values.values()))

    sequences = [sequence for sequence in tracker.results.benchmark.sequences if sequence.has_frames]
    thumbnails = []
    for sequence in sorted(sequences, key=get_sort_key)[:_MAX_SEQUENCES]:
        trajectory = tracker.results.read_trajectories(sequence)[0]
        row_index, is_failure = _find_failure(trajectory, sequence)
        # Under the reset protocol, a failure's row holds a code, so draw the previous prediction.
        prediction = trajectory.polygons[row_index - (is_failure and trajectory.statuses is not None)]
        frame_index = trajectory.start_index + row_index
        jpeg = _render_thumbnail(sequence, frame_index, prediction)
        thumbnails.append(FailureThumbnail(sequence.name, frame_index, is_failure, jpeg))
    return thumbnails


def _find_failure(trajectory: Trajectory, sequence: AnnotatedSequence) -> tuple[int, bool]:
    """Returns an index into `trajectory`, and whether it is a failure or only the lowest IoU.

    A failure is the first reset under the reset protocol, and otherwise the start of the longest off-target interval.
    """
    statuses = trajectory.statuses
    if statuses is not None and FrameStatus.FAILED in statuses:
        return int(np.argmax(statuses == FrameStatus.FAILED)), True
    is_scored = sequence.present[trajectory.start_index :] & (statuses is None or statuses == FrameStatus.TRACKED)
    indices = np.flatnonzero(is_scored[1:]) + 1
    if not len(indices):
        return 0, False
    overlaps = compute_iou(trajectory.polygons[indices], sequence.polygons[trajectory.start_index + indices])
    intervals = np.flatnonzero(np.diff(overlaps < OFF_TARGET_IOU, prepend=False, append=False)).reshape(-1, 2)
    if len(intervals) and statuses is None:
        return int(indices[intervals[np.diff(intervals).argmax(), 0]]), True
    return int(indices[overlaps.argmin()]), False


def _render_thumbnail(sequence: AnnotatedSequence, frame_index: int, prediction: np.ndarray) -> bytes:
    image = sequence.frame(frame_index)
    scale = _THUMBNAIL_SIZE / max(image.shape)
    image = cv2.cvtColor(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
    for polygon, color in ((sequence.polygons[frame_index], _GROUND_TRUTH_BGR), (prediction, _PREDICTION_BGR)):
        if np.isfinite(polygon).all():
            draw_polygon(image, polygon * scale, _OUTLINE_BGR, 4)
            draw_polygon(image, polygon * scale, color, 2)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
