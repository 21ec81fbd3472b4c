"""Tracks targets through a source: a forward pass that yields frames in order, after any backward passes."""

import logging
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tftrack.cpu import resolve_worker_count
from tftrack.errors import InputError
from tftrack.io.frames import check_frame
from tftrack.io.marks import Mark
from tftrack.io.sources.base import EMPTY_IMAGE, Frame, Source
from tftrack.io.sources.position import Position
from tftrack.pipeline.backward import BackwardOverlay
from tftrack.pipeline.checkpoint import RESULT_LOG_NAME, Checkpoint, CheckpointSaver
from tftrack.pipeline.refined_tracker import add_refinement
from tftrack.pipeline.refinement import validate_mode
from tftrack.pipeline.result_log import ResultLog
from tftrack.pipeline.suspects import SuspectDetector, SuspectRange
from tftrack.pipeline.targets import group_marks
from tftrack.tracking.multi_tracker import MultiTracker
from tftrack.tracking.result import Result
from tftrack.tracking.tracker import Tracker

DIRECTIONS = ("forward", "both")
ResultStream = Generator[tuple[Frame, list[Result | None]], None, None]


@dataclass(frozen=True, slots=True)
class FrameResults(Sequence[Result | None]):
    """One frame's results, by target index or name. A result is None before its target starts, and after it ends.

    Attributes:
        frame: the frame's `index`, `time` and `image`.
    """

    frame: Frame
    names: tuple[str, ...]
    results: tuple[Result | None, ...]

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, key: Any) -> Any:
        return dict(zip(self.names, self.results, strict=True))[key] if isinstance(key, str) else self.results[key]


@dataclass
class RunSummary:
    """Counts a run's targets, its frames, and the frames in which a target is lost."""

    target_count: int
    frame_count: int = 0
    lost_frame_count: int = 0


@dataclass
class _ForwardPass:
    """The targets' trackers, and the frame that they expect next."""

    tracker: MultiTracker
    next_index: int


class TrackingRun:
    """A source, its targets and the range of frames to track. `tftrack.track` describes the arguments.

    Attributes:
        first_index: the first frame that `track_frames` yields.
        backward_frame_count: the number of frames that are tracked before the first is yielded: backward in the
            direction "both", and forward up to the last backward mark.
        discontinuities: for each target, the frames in which its track switches to another tracker's. They are final
            when the first frame is yielded.
        has_results: whether any target has been initialized or restored.
        summary: of the frames that `track_frames` has yielded.
        log: receives each message for the user.
        shows_progress: whether writing the outputs shows a progress bar.
        on_backward_frame: called after each of those `backward_frame_count` frames.
    """

    def __init__(
        self,
        source: Source,
        marks: Iterable[Mark],
        start: int | str = 0,
        end: int | str | None = None,
        direction: str = "forward",
        workers: int | None = None,
        box_format: str = "xywh",
        refine: str | None = None,
    ) -> None:
        if direction not in DIRECTIONS:
            raise InputError(f"direction must be {' or '.join(DIRECTIONS)}, got {direction!r}")
        self.source, self.direction, self.refine = source, direction, refine
        if refine is not None:
            validate_mode(refine)
        self.end = None if end is None else Position.parse(end)
        self.start_index = source.find_index(Position.parse(start))
        if self.end is not None and not self.end.is_time and self.end.value < self.start_index:
            raise InputError(f"end must not be before the start frame {self.start_index}, got {self.end}")
        self.first_index = self.start_index if direction == "forward" else 0
        self.targets = group_marks(marks, source, self.start_index, box_format)
        self.names = tuple(target.name for target in self.targets)
        self._first_marked_index = min(target.first_index for target in self.targets)
        self._initial_pass_length = max(target.first_index for target in self.targets) + 1 if direction == "both" else 0
        self._backward_marks = sorted(
            (mark_index, target_index)
            for target_index, target in enumerate(self.targets)
            for mark_index in target.backward_indices
            if direction == "forward" or mark_index != target.first_index
        )
        self.backward_frame_count = self._initial_pass_length
        if self._backward_marks:
            if not source.is_replayable:
                raise InputError(f"a backward mark needs a video file or images, but {source.name} is not seekable")
            self.backward_frame_count += self._backward_marks[-1][0] + 1 - self.first_index
        self.discontinuities = [target.regions.keys() - {target.first_index} for target in self.targets]
        self.has_results = False
        self.summary = RunSummary(len(self.targets))
        self.log: Callable[[str], object] = logging.getLogger("tftrack").warning
        self.shows_progress = True
        self.on_backward_frame: Callable[[Frame], object] = lambda frame: None
        self._suspect_detector = SuspectDetector(self.targets, self.first_index)
        self._worker_count = resolve_worker_count(workers)
        self._frame_size: tuple[int, int] | None = None

    def validate_frame(self, frame: Frame) -> None:
        """Checks the marks against the first frame that is passed, and each later frame's size against that frame's."""
        height, width = check_frame(frame.pixels, keep_lazy=True).shape[:2]
        if self._frame_size is None:
            self._frame_size = width, height
            for target in self.targets:
                target.check_regions(width, height)
        elif self._frame_size != (width, height):
            expected = "x".join(map(str, self._frame_size))
            raise InputError(f"frame {frame.index} is {width}x{height}, but the previous frames are {expected}")

    def open_result_log(self, directory: Path | None) -> "closing[ResultLog]":
        """Opens the result log in a checkpoint `directory`, or else a temporary one."""
        path = directory / RESULT_LOG_NAME if directory else None
        return closing(ResultLog(path, len(self.targets), self.first_index, has_corners=bool(self.refine)))

    def track_frames(
        self,
        tracker: Tracker,
        saver: CheckpointSaver | None = None,
        checkpoint: Checkpoint | None = None,
        needs_images: bool = True,
    ) -> Generator[FrameResults, None, None]:
        """Yields the results of every frame from `first_index`. Those up to `checkpoint` come from the result log.

        Args:
            tracker: spawns each target's tracker.
            saver: saves checkpoints. Its directory also holds the result log.
            checkpoint: the checkpoint in that directory to resume from.
            needs_images: if False, frames up to `checkpoint` are not decoded, and have empty images.
        """
        self.has_results = bool(checkpoint and (checkpoint.states or checkpoint.frame_index > self._first_marked_index))
        self.summary = RunSummary(len(self.targets))
        self._suspect_detector = SuspectDetector(self.targets, self.first_index)
        last_index = None
        with closing(self._generate_results(tracker, saver, checkpoint, needs_images)) as frame_results:
            for frame, results in frame_results:
                self._suspect_detector.update(results)
                last_index = frame.index
                self.summary.frame_count += 1
                self.summary.lost_frame_count += any(
                    result and result.lost and not target.is_absent(frame.index)
                    for result, target in zip(results, self.targets, strict=True)
                )
                yield FrameResults(frame, self.names, tuple(results))
        self._report_unreached_marks(last_index)

    def find_suspect_ranges(self) -> list[SuspectRange]:
        """Returns the suspect ranges of the frames that `track_frames` has yielded."""
        return self._suspect_detector.find_ranges()

    def _generate_results(
        self, tracker: Tracker, saver: CheckpointSaver | None, checkpoint: Checkpoint | None, needs_images: bool
    ) -> ResultStream:
        prototype = add_refinement(tracker, self.refine)
        with ExitStack() as stack:
            result_log = None
            if saver or self.backward_frame_count:
                result_log = stack.enter_context(self.open_result_log(saver.directory if saver else None))
                if self._initial_pass_length and (checkpoint is None or checkpoint.is_backward):
                    self._track_to_first_frame(prototype, result_log, saver, checkpoint)
                    checkpoint = None
            forward_pass = _ForwardPass(self._create_multi_tracker(prototype, checkpoint), self.first_index)
            if checkpoint:
                forward_pass.next_index = checkpoint.frame_index + 1
            track_forward = partial(self._track_forward, forward_pass, result_log, saver)
            if not self._backward_marks:
                yield from track_forward(needs_images)
                return
            # A backward mark changes earlier frames, so none is final before the forward pass has reached the last one.
            assert result_log is not None
            with closing(track_forward(False)) as frame_results:
                for frame, _ in frame_results:
                    self.on_backward_frame(frame)
                    if frame.index == self._backward_marks[-1][0]:
                        break
            overlay = stack.enter_context(closing(BackwardOverlay(result_log, prototype.spawn(), self.source)))
            for mark_index, target_index in self._backward_marks:
                if mark_index < forward_pass.next_index:
                    correction = overlay.track_mark(self.targets[target_index], target_index, mark_index)
                    correction.move_discontinuity(self.discontinuities[target_index])
            for frame, results in stack.enter_context(closing(track_forward(needs_images))):
                yield frame, overlay.apply(frame.index, results)

    def _track_to_first_frame(
        self, prototype: Any, result_log: ResultLog, saver: CheckpointSaver | None, checkpoint: Checkpoint | None
    ) -> None:
        """Tracks each target from its first region back to frame 0 or a stop, into `result_log`."""
        last_index = (checkpoint.frame_index if checkpoint else self._initial_pass_length) - 1
        multi_tracker = self._create_multi_tracker(prototype, checkpoint)
        with closing(self.source.read_frames_backward(last_index)) as frames:
            for frame in frames:
                results = self._track_frame(multi_tracker, frame, first_marks_only=True)
                result_log.write(frame.index, frame.time, results)
                if saver:
                    saver.save_if_due(frame.index, True, multi_tracker, result_log)
                self.on_backward_frame(frame)

    def _track_forward(
        self,
        forward_pass: _ForwardPass,
        result_log: ResultLog | None,
        saver: CheckpointSaver | None,
        needs_images: bool,
    ) -> ResultStream:
        """Yields the frames from `first_index`: from `result_log` up to `forward_pass`, which it then advances."""
        decode_index = self.first_index if needs_images else forward_pass.next_index
        results: list[Result | None] = [None] * len(self.targets)
        for frame_index in range(self.first_index, decode_index):
            assert result_log is not None
            time, results = result_log.read(frame_index)
            yield Frame(frame_index, time, EMPTY_IMAGE), results
            if self.end == Position(frame_index):
                return
        with closing(self.source.read_frames(decode_index)) as frames:
            for frame in frames:
                if self.end is not None and self.end.is_before(frame.index, frame.time):
                    return
                if result_log and frame.index < forward_pass.next_index:
                    results = result_log.read(frame.index)[1]
                else:
                    tracked_results = self._track_frame(forward_pass.tracker, frame)
                    results = [
                        result or target.get_stopped_result(frame.index, previous)
                        for result, target, previous in zip(tracked_results, self.targets, results, strict=True)
                    ]
                    forward_pass.next_index = frame.index + 1
                    if result_log:
                        if frame.index < self._initial_pass_length and None in results:
                            _, backward_results = result_log.read(frame.index)
                            results = [new or old for new, old in zip(results, backward_results, strict=True)]
                        result_log.write(frame.index, frame.time, results)
                        if saver:
                            saver.save_if_due(frame.index, False, forward_pass.tracker, result_log)
                yield frame, results
                if self.end == Position(frame.index):
                    return  # The next frame may be corrupt, or slow to arrive.

    def _create_multi_tracker(self, prototype: Any, checkpoint: Checkpoint | None) -> MultiTracker:
        """Returns a tracker whose targets are named by their indices."""
        multi_tracker = MultiTracker(prototype, self._worker_count)
        multi_tracker.state = checkpoint.states if checkpoint else {}
        return multi_tracker

    def _track_frame(self, tracker: MultiTracker, frame: Frame, first_marks_only: bool = False) -> list[Result | None]:
        self.validate_frame(frame)
        for index in tracker.names:
            if frame.index in self.targets[index].stops:
                tracker.remove(index)
        results = tracker.update(frame.pixels)
        for index, target in enumerate(self.targets):
            if frame.index in target.regions and (not first_marks_only or frame.index == target.first_index):
                mark_target = tracker.correct if index in tracker else tracker.add
                region, box_format = target.regions[frame.index], target.get_box_format(frame.index)
                results[index] = mark_target(index, frame.image, region, box_format)
                self.has_results = True
        return [results.get(index) for index in range(len(self.targets))]

    def _report_unreached_marks(self, last_index: int | None) -> None:
        """Raises if the run reached no mark, and warns of each target that has a mark after `last_index`."""
        first_marked_index = self._first_marked_index
        if last_index is None or last_index < first_marked_index:
            if self.end is None:
                raise self.source.make_missing_frame_error(Position(first_marked_index))
            raise InputError(
                f"nothing was tracked: the video or the range (end: {self.end}) ends before frame {first_marked_index}"
            )
        for target in self.targets:
            if unreached := [index for index in target.mark_indices if index > last_index]:
                self.log(
                    f"target {target.name!r} is marked in frame {min(unreached)}, after the last frame {last_index}"
                )
