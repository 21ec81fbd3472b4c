"""Writes the outputs of a track that is already complete, without tracking again."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from tftrack.io.marks import Mark
from tftrack.io.sources.base import EMPTY_IMAGE, Frame, Source
from tftrack.io.writers.base import get_partial_path
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline.checkpoint import Checkpoint, CheckpointSaver
from tftrack.pipeline.frame_cursor import FrameCursor
from tftrack.pipeline.outputs import write_outputs
from tftrack.pipeline.result_log import get_record_dtype, unpack_results
from tftrack.pipeline.resume import reject_orphaned_partial_files
from tftrack.pipeline.run import ResultStream, TrackingRun
from tftrack.pipeline.segments import SegmentedTrack, read_records
from tftrack.tracking.tracker import Tracker

_BLOCK_FRAME_COUNT = 1024


class ReplayRun(TrackingRun):
    """A run whose results come from the complete `tracks` of `marks`. It calls `on_frame` with each frame's index."""

    def __init__(
        self,
        source: Source,
        marks: Sequence[Mark],
        tracks: Sequence[SegmentedTrack],
        refine: str | None,
        on_frame: Callable[[int], object],
    ) -> None:
        super().__init__(source, marks, refine=refine)
        self.shows_progress = False
        self._tracks, self._on_frame = tracks, on_frame
        for track, discontinuities in zip(tracks, self.discontinuities, strict=True):
            for segment in track.segments:
                if segment.backward:
                    segment.backward.correction.move_discontinuity(discontinuities)

    def write_outputs(self, tracker: Tracker, paths: OutputPaths, input_paths: Sequence[Path]) -> list[str]:
        """Checks, locks and writes `paths`, and returns the messages. A failure leaves no partial file."""
        messages: list[str] = []
        self.log = messages.append
        paths.validate(self.names, [Path(self.source.name), *input_paths])
        with paths.lock(self.names):
            reject_orphaned_partial_files(paths, self.names, is_replayable=True)
            try:
                write_outputs(self, tracker, paths, None, None, self._on_frame)
            except BaseException as error:
                for path in paths.list_paths(self.names):
                    get_partial_path(path).unlink(missing_ok=True)
                error.__notes__ = []  # They refer to the partial files.
                raise
        return messages

    def _generate_results(
        self, tracker: Tracker, saver: CheckpointSaver | None, checkpoint: Checkpoint | None, needs_images: bool
    ) -> ResultStream:
        dtype = get_record_dtype(has_corners=bool(self.refine))
        with closing(FrameCursor(self.source)) as cursor:
            for start in itertools.count(0, _BLOCK_FRAME_COUNT):
                records = read_records(self._tracks, start, start + _BLOCK_FRAME_COUNT, dtype)
                for frame_index, time in enumerate(np.fmax.reduce(records["time"], axis=1).tolist(), start):
                    # Only a frame that some tracker has seen has a stored time.
                    needs_decoding = needs_images or np.isnan(time)
                    frame = cursor.read_frame(frame_index) if needs_decoding else Frame(frame_index, time, EMPTY_IMAGE)
                    if frame is None:
                        return
                    yield frame, unpack_results(records[frame_index - start])
