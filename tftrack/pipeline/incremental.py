"""A track that follows edits of its marks, and tracks only the frames that they affect."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tftrack.errors import InputError
from tftrack.io.frames import check_frame
from tftrack.io.marks import Mark
from tftrack.io.sources.base import Source
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline.refined_tracker import add_refinement
from tftrack.pipeline.replay import ReplayRun
from tftrack.pipeline.result_log import get_record_dtype, unpack_results
from tftrack.pipeline.scheduler import Progress, Scheduler
from tftrack.pipeline.segments import read_records
from tftrack.pipeline.suspects import CONTEXT_FRAME_COUNT, SuspectRange, find_block_ranges, select_ranges
from tftrack.pipeline.targets import Target, group_marks
from tftrack.tracking.result import Result
from tftrack.tracking.tracker import Tracker

BLOCK_FRAME_COUNT = 4096  # Scores and suspect ranges are cached per block.


class _BlockSummary(NamedTuple):
    scores: np.ndarray  # (frames, targets) float16, NaN without a result.
    ranges: list[SuspectRange]


class IncrementalTrack:
    """Has the results that `TrackingRun` computes for the same marks, from frame 0 in the direction "forward".

    One thread at a time iterates `track_pending`. Any thread may call the other methods meanwhile.

    Attributes:
        version: changes whenever a result does.
    """

    def __init__(self, source: Source, tracker: Tracker, refine: str | None = None, workers: int | None = None) -> None:
        if not source.is_replayable:
            raise InputError(f"corrections need a video file or images, but {source.name} is not seekable")
        self.version = 0
        self._source, self._tracker, self._refine = source, tracker, refine
        with closing(source):
            self._frame_size = check_frame(source.read_frame(0).pixels, keep_lazy=True).shape[1::-1]
        self._dtype = get_record_dtype(has_corners=bool(refine))
        self._scheduler = Scheduler(source, add_refinement(tracker, refine), workers, self._dtype, self._record_change)
        self._lock = self._scheduler.lock
        self._marks: list[Mark] = []
        self._summaries: dict[int, _BlockSummary] = {}

    @property
    def frame_count(self) -> int:
        """The source's estimate, until tracking has reached the end."""
        return self._scheduler.frame_count

    @property
    def targets(self) -> list[Target]:
        return [track.target for track in self._scheduler.tracks]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(target.name for target in self.targets)

    def set_marks(self, marks: Iterable[Mark]) -> None:
        """Replaces all marks, without tracking. Raises `InputError` for an invalid mark, and then changes nothing."""
        marks = list(marks)
        targets = group_marks(marks, self._source, 0, "xywh") if marks else []
        for target in targets:
            target.check_regions(*self._frame_size)
        with self._lock:
            self._marks = marks
            self._scheduler.set_targets(targets)

    def track_pending(self) -> Generator[None, None, None]:
        """Tracks until all results are complete, the last edit's first, and yields after each frame.

        Close the generator to cancel. A later call continues the forward passes, and restarts a backward one.
        """
        return self._scheduler.track_pending()

    def get_progress(self) -> Progress:
        return self._scheduler.get_progress()

    def read_results(self, start: int, stop: int) -> dict[str, list[Result | None]]:
        """Returns each target's results in frames `start` to `stop` - 1, with None where it has none or not yet."""
        with self._lock:
            return {
                track.target.name: unpack_results(track.read_records(start, stop, self._dtype))
                for track in self._scheduler.tracks
            }

    def read_scores(self, start: int, stop: int, bin_size: int) -> dict[str, np.ndarray]:
        """Returns each target's minimum score in bins of `bin_size` frames from `start`, or NaN without a result."""
        with self._lock:
            if not self._scheduler.tracks or stop <= start:
                return {name: np.empty(0) for name in self.names}
            first_block, offset = divmod(start, BLOCK_FRAME_COUNT)
            scores = np.concatenate([summary.scores for summary in self._summarize_blocks(first_block, stop)])
            minima = np.fmin.reduceat(scores[offset : offset + stop - start], np.arange(0, stop - start, bin_size))
            return dict(zip(self.names, minima.T.astype(float), strict=True))

    def find_suspect_ranges(self) -> list[SuspectRange]:
        with self._lock:
            return select_ranges(
                each for summary in self._summarize_blocks(0, self.frame_count) for each in summary.ranges
            )

    def write_outputs(
        self,
        paths: OutputPaths,
        input_paths: Sequence[Path] = (),
        on_frame: Callable[[int], object] = lambda index: None,
    ) -> list[str]:
        """Writes the complete track as `tftrack-track` does, and returns the messages. Later edits do not affect it.

        Args:
            input_paths: files that no output may replace, besides the video.
            on_frame: called with each frame's index. If it raises, the unfinished files are deleted.
        """
        with self._lock:
            if not self.get_progress().is_complete:
                raise InputError("the track is incomplete: track the remaining frames before writing outputs")
            run = ReplayRun(self._source, self._marks, self._scheduler.tracks, self._refine, on_frame)
        return run.write_outputs(self._tracker, paths, input_paths)

    def close(self) -> None:
        """Deletes the results."""
        self._scheduler.close()

    def _record_change(self, frame_index: int | None) -> None:
        self.version += 1
        if frame_index is None:
            self._summaries.clear()
        else:
            for index in (frame_index, frame_index + CONTEXT_FRAME_COUNT):
                self._summaries.pop(index // BLOCK_FRAME_COUNT, None)

    def _summarize_blocks(self, first_block: int, stop: int) -> list[_BlockSummary]:
        """Returns the blocks from the index `first_block` to the one that has frame `stop` - 1."""
        block_indices = range(first_block, -(-stop // BLOCK_FRAME_COUNT) if self._scheduler.tracks else 0)
        for block_index in block_indices:
            if block_index not in self._summaries:
                start = block_index * BLOCK_FRAME_COUNT
                records = read_records(
                    self._scheduler.tracks, start - CONTEXT_FRAME_COUNT, start + BLOCK_FRAME_COUNT, self._dtype
                )
                scores = np.where(records["present"], records["score"], np.nan)[CONTEXT_FRAME_COUNT:].astype(np.float16)
                self._summaries[block_index] = _BlockSummary(scores, find_block_ranges(self.targets, start, records))
        return [self._summaries[block_index] for block_index in block_indices]
