"""Decides which frames an `IncrementalTrack` tracks next, and tracks them."""

import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tftrack.io.sources.base import Frame, Source
from tftrack.pipeline.frame_cursor import FrameCursor
from tftrack.pipeline.segments import UNBOUNDED, BackwardPass, PassCache, Segment, SegmentedTrack
from tftrack.pipeline.stored_pass import StoredPass
from tftrack.pipeline.targets import Target
from tftrack.tracking.multi_tracker import MultiTracker

MAX_CACHED_EDITS = 50  # Undoing more edits than this tracks their frames again.
_Steps = Generator[bool, None, None]  # Yields True after tracking a frame, and False while it has nothing to track.


class Progress(NamedTuple):
    """Counts the frames of all targets' forward passes. A backward pass has no known length."""

    done_count: int
    total_count: int
    is_complete: bool


class Scheduler:
    """Completes the passes of the current targets. Forward passes that expect the same frame share its decoding.

    Args:
        prototype: spawns the trackers.
        dtype: of the stored records.
        on_change: called under `lock` with the frame whose results have changed, or with None if any may have.

    Attributes:
        lock: guards `tracks` and their segments. It is not held while a frame is decoded or tracked.
        tracks: replaced, and never modified, by `set_targets`.
        frame_count: the source's estimate, until tracking has reached the end.
    """

    def __init__(
        self,
        source: Source,
        prototype: Any,
        workers: int | None,
        dtype: np.dtype,
        on_change: Callable[[int | None], None],
    ) -> None:
        self.lock = threading.RLock()
        self.tracks: list[SegmentedTrack] = []
        self.frame_count = source.frame_count or 0
        self._source, self._dtype, self._on_change = source, dtype, on_change
        self._forward_trackers = MultiTracker(prototype, workers)
        self._start_tracker, self._backward_tracker = prototype.spawn(), prototype.spawn()
        self._directory = tempfile.TemporaryDirectory(prefix="tftrack-", ignore_cleanup_errors=True)
        self._cache = PassCache()
        self._previous_tracks: deque[list[SegmentedTrack]] = deque(maxlen=MAX_CACHED_EDITS)  # Keeps their passes.
        self._edited_segment: Segment | None = None
        self._end_index = UNBOUNDED  # A frame that is known not to exist.

    def set_targets(self, targets: Iterable[Target]) -> None:
        """Replaces `tracks`, and gives priority to the first new region, or else to the first whose range changed."""
        with self.lock:
            old_stops = {segment.mark_key: segment.stop for segment in self._list_segments()}
            self._previous_tracks.append(self.tracks)
            self.tracks = list(map(SegmentedTrack, targets))
            self._edited_segment = min(
                (
                    each
                    for each in self._list_segments()
                    if each.has_region and old_stops.get(each.mark_key) != each.stop
                ),
                key=lambda each: (each.mark_key in old_stops, each.start),
                default=None,
            )
            self._link_segments()

    def track_pending(self) -> Generator[None, None, None]:
        """Alternates between one forward and one backward frame, so that neither direction waits for the other."""
        with closing(self._track_forward()) as forward_steps, closing(self._track_backward()) as backward_steps:
            while next(forward_steps) | next(backward_steps) or not self.get_progress().is_complete:
                yield

    def get_progress(self) -> Progress:
        with self.lock:
            done_count = total_count = 0
            for segment in self._list_segments():
                if segment.has_region:
                    length = max(0, min(segment.stop, self.frame_count) - segment.start)
                    pending_index = self._find_pending_index(segment)
                    done_count += length if pending_index is None else min(length, pending_index - segment.start)
                    total_count += length
            is_complete = self._select_forward_index() is None and self._select_backward_segment() is None
            return Progress(done_count, total_count, is_complete)

    def close(self) -> None:
        """Deletes the results."""
        self._directory.cleanup()

    def _track_forward(self) -> _Steps:
        with closing(FrameCursor(self._source)) as cursor:
            while True:
                with self.lock:
                    tracks, frame_index = self.tracks, self._select_forward_index()
                    passes, stop = ([], 0) if frame_index is None else self._plan_updates(frame_index)
                if frame_index is None:
                    yield False
                    continue
                if passes:
                    yield from self._update_passes(cursor, passes, stop, tracks)
                    frame_index = passes[0].next_index - 1
                with self.lock:
                    segments = [
                        segment
                        for segment in self._list_segments()
                        if segment.start == frame_index and segment.needs_start
                        if segment.is_incoming_known or segment is self._edited_segment
                    ]
                if segments and (frame := self._read_frame(cursor, frame_index)):
                    for segment in segments:
                        self._start_segment(segment, frame)
                    yield True

    def _plan_updates(self, frame_index: int) -> tuple[list[StoredPass], int]:
        """Returns the passes that expect `frame_index`, and the next frame at which that set changes."""
        passes, stop = {}, UNBOUNDED
        for segment in self._list_segments():
            pending_index = self._find_pending_index(segment)
            if pending_index is None or pending_index < frame_index:
                continue
            if segment.needs_start:
                stop = min(stop, pending_index + 1)
            elif pending_index > frame_index:
                stop = min(stop, pending_index)
            elif segment.forward:
                passes[segment.forward.id], stop = segment.forward, min(stop, segment.forward_stop)
        return list(passes.values()), stop

    def _update_passes(
        self, cursor: FrameCursor, passes: list[StoredPass], stop: int, tracks: list[SegmentedTrack]
    ) -> _Steps:
        """Advances `passes` together, to `stop` or until an edit replaces `tracks`."""
        self._forward_trackers.state = {stored_pass: stored_pass.load_state() for stored_pass in passes}
        try:
            for frame_index in range(passes[0].next_index, stop):
                if self.tracks is not tracks or not (frame := self._read_frame(cursor, frame_index)):
                    return
                results = self._forward_trackers.update(frame.pixels)
                with self.lock:
                    for stored_pass, result in results.items():
                        stored_pass.append(frame, result)
                    self._on_change(frame_index)
                    if frame_index + 1 == stop or self.tracks is not tracks:  # The result may reach a mark.
                        self._link_segments()
                yield True
        finally:
            for stored_pass, state in self._forward_trackers.state.items():
                stored_pass.save_state(state)
            self._forward_trackers.state = {}

    def _start_segment(self, segment: Segment, frame: Frame) -> None:
        """Resolves a mark as a run does. An edit beyond the tracked frames starts at once, and is verified later."""
        tracker, target = self._start_tracker, segment.target
        arguments = frame.image, target.regions[frame.index], target.get_box_format(frame.index)
        result = tracker.init(*arguments)
        if segment.incoming:
            tracker.set_pose(segment.incoming)
            result = tracker.correct(*arguments)
        new_pass = self._create_pass(frame.index, 1)
        new_pass.append(frame, result)
        new_pass.save_state(tracker.state)
        with self.lock:
            segment.register_forward(result, new_pass, self._cache)
            self._link_segments()

    def _track_backward(self) -> _Steps:
        while True:
            with self.lock:
                if segment := self._select_backward_segment():
                    key, tracks = segment.backward_key, self.tracks
                    backward = BackwardPass(segment.create_correction(), self._create_pass(segment.start - 1, -1))
                    self._cache.backward[key] = backward
                    self._link_segments()
            if segment is None:
                yield False
                continue
            with closing(backward.correction.track_frames(self._source, self._backward_tracker)) as frame_results:
                for frame, result in frame_results:
                    backward.results.append(frame, result)
                    with self.lock:
                        self._on_change(frame.index)
                    yield True
                    if self.tracks is not tracks:
                        break
                else:
                    backward.is_finished = True
            self._link_segments()

    def _select_forward_index(self) -> int | None:
        """Returns the frame to track next: the last edit's, or else the earliest."""
        if self._edited_segment and (frame_index := self._find_pending_index(self._edited_segment)) is not None:
            return frame_index
        pending_indices = map(self._find_pending_index, self._list_segments())
        return min((index for index in pending_indices if index is not None), default=None)

    def _select_backward_segment(self) -> Segment | None:
        segments = [self._edited_segment, *self._list_segments()]
        return next((segment for segment in segments if segment and segment.needs_backward_pass), None)

    def _find_pending_index(self, segment: Segment) -> int | None:
        """Returns the next frame that the segment's forward pass needs, or None if it is complete."""
        if not segment.has_region:
            return None
        frame_index = segment.forward.next_index if segment.forward and not segment.needs_start else segment.start
        return frame_index if frame_index < min(segment.forward_stop, self._end_index) else None

    def _read_frame(self, cursor: FrameCursor, frame_index: int) -> Frame | None:
        frame = cursor.read_frame(frame_index)
        frame_count = max(self.frame_count, frame_index + 1) if frame else self._source.count_frames()
        with self.lock:
            self.frame_count = frame_count
            if frame is None:
                self._end_index = min(self._end_index, frame_index)
        return frame

    def _create_pass(self, origin_index: int, step: int) -> StoredPass:
        return StoredPass(Path(self._directory.name), self._dtype, origin_index, step)

    def _list_segments(self) -> list[Segment]:
        return [segment for track in self.tracks for segment in track.segments]

    def _link_segments(self) -> None:
        with self.lock:
            for track in self.tracks:
                track.link(self._cache)
            self._on_change(None)
