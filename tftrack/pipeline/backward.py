"""Tracks backward from a mark, and decides which frames of the forward track that replaces."""

from array import array
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tftrack.io.sources.base import Frame, Source
from tftrack.pipeline.result_log import ResultLog
from tftrack.pipeline.targets import Target
from tftrack.regions.overlap import polygon_iou
from tftrack.tracking.result import Result

AGREEMENT_IOU_THRESHOLD = 0.7
AGREEMENT_FRAME_COUNT = 5  # Tracks of two objects that cross agree for fewer consecutive frames.


class BackwardCorrection:
    """The backward pass of one mark. It depends only on the frames and on the target's forward results.

    The pass stops where it agrees with the forward track: the two overlap or, where no forward tracker ran, the
    backward one is lost. If it reaches the previous mark instead, `_count_replaced_frames` divides the frames.

    Args:
        min_index: the run's first frame.
        read_forward: returns the target's forward result in a frame up to `mark_index`.

    Attributes:
        first_index: the results from this frame to the one before `mark_index` replace the forward track's. It is
            final when `track_frames` has finished.
    """

    def __init__(
        self, target: Target, mark_index: int, min_index: int, read_forward: Callable[[int], Result | None]
    ) -> None:
        previous_index = target.find_previous_mark(mark_index)
        self.first_index = self.mark_index = mark_index
        self.min_index = min_index if previous_index is None else previous_index + 1
        self._has_forward_track = previous_index in target.regions
        self._read_forward = read_forward

    def track_frames(self, source: Source, tracker: Any) -> Generator[tuple[Frame, Result], None, None]:
        """Yields the frames before the mark in descending order, each with the result of `tracker`."""
        if self.min_index >= self.mark_index:
            return
        marked_result = self._read_forward(self.mark_index)
        assert marked_result is not None
        agreement_count, scores, forward_scores, overlaps = 0, array("d"), array("d"), array("d")
        with closing(source.read_frames_backward(self.mark_index)) as frames:
            # Unlike a correction's box, its result has the track's orientation and its whole turns.
            angle_offset = marked_result.angle - tracker.init(next(frames).image, marked_result.polygon, "xywh").angle
            for frame in frames:
                result = tracker.update(frame.pixels)
                forward_result = self._read_forward(frame.index) if self._has_forward_track else None
                scores.append(_get_score(result))
                forward_scores.append(_get_score(forward_result))
                overlaps.append(_compute_overlap(result, forward_result))
                is_agreement = overlaps[-1] > AGREEMENT_IOU_THRESHOLD if forward_result else result.lost
                agreement_count = agreement_count + 1 if is_agreement else 0
                yield frame, replace(result, angle=result.angle + angle_offset)
                self.first_index = frame.index + agreement_count
                if agreement_count == AGREEMENT_FRAME_COUNT or frame.index == self.min_index:
                    break
        if not agreement_count:
            self.first_index = self.mark_index - _count_replaced_frames(scores, forward_scores, overlaps)

    def move_discontinuity(self, frame_indices: set[int]) -> None:
        """Replaces the mark by the frame in which the track now switches trackers."""
        if self.first_index < self.mark_index:
            frame_indices.discard(self.mark_index)
            frame_indices.add(self.first_index)


class BackwardOverlay:
    """A run's backward corrections. `forward_log` stays unchanged, so that a resumed run computes the same ones."""

    def __init__(self, forward_log: ResultLog, tracker: Any, source: Source) -> None:
        self._forward_log, self._tracker, self._source = forward_log, tracker, source
        self._logs: dict[int, ResultLog] = {}  # Temporary, by target index.

    def track_mark(self, target: Target, target_index: int, mark_index: int) -> BackwardCorrection:
        forward_log = self._forward_log
        if target_index not in self._logs:
            self._logs[target_index] = ResultLog(None, 1, forward_log.first_index, forward_log.has_corners)
        read_forward = partial(forward_log.read_result, target_index)
        correction = BackwardCorrection(target, mark_index, forward_log.first_index, read_forward)
        log, last_tracked_index = self._logs[target_index], mark_index
        for frame, result in correction.track_frames(self._source, self._tracker):
            log.write(frame.index, frame.time, [result])
            last_tracked_index = frame.index
        for frame_index in range(last_tracked_index, correction.first_index):
            log.write(frame_index, 0, [None])
        return correction

    def apply(self, frame_index: int, forward_results: Sequence[Result | None]) -> list[Result | None]:
        results = list(forward_results)
        for target_index, log in self._logs.items():
            results[target_index] = log.read_result(0, frame_index) or results[target_index]
        return results

    def close(self) -> None:
        for log in self._logs.values():
            log.close()


def _count_replaced_frames(scores: Sequence[float], forward_scores: Sequence[float], overlaps: Sequence[float]) -> int:
    """Returns the number of frames before the mark for which taking the backward track maximizes the weighted scores.

    A tracker that has drifted onto the background can still score high. So a track's weight falls linearly from 1 at
    its own mark to its overlap with the other track at the other mark. The arguments are in descending frame order.
    """
    fractions = (np.arange(len(scores)) + 0.5) / len(scores)
    weights, forward_weights = (np.interp(fractions, (0, 1), ends) for ends in ((1, overlaps[-1]), (overlaps[0], 1)))
    return int(np.argmax(np.cumsum([0, *(weights * scores - forward_weights * forward_scores)])))


def _compute_overlap(result: Result, forward_result: Result | None) -> float:
    if forward_result is None or forward_result.lost or result.lost:
        return 0.0
    return polygon_iou(result.polygon, forward_result.polygon)


def _get_score(result: Result | None) -> float:
    return 0.0 if result is None or result.lost else result.score
