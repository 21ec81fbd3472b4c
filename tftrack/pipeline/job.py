"""One invocation of `tftrack-track`: checks and locks its outputs, and resumes or starts its run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tftrack.errors import InputError
from tftrack.io.frames import check_frame
from tftrack.io.marks import Mark
from tftrack.io.sources.base import Frame, Source
from tftrack.io.sources.position import Position
from tftrack.io.writers.drawing import draw_grid
from tftrack.io.writers.paths import OutputPaths, is_nonempty_file
from tftrack.pipeline.checkpoint import Checkpoint, CheckpointSaver, remove_checkpoint
from tftrack.pipeline.outputs import log_message, matches_finished_track, write_outputs
from tftrack.pipeline.resume import (
    build_identity,
    describe_mismatch,
    find_checkpoint,
    get_stored_marks,
    reject_orphaned_partial_files,
    transfer_checkpoint,
)
from tftrack.pipeline.run import RunSummary, TrackingRun
from tftrack.pipeline.suspects import format_ranges
from tftrack.pipeline.targets import list_target_names
from tftrack.presets import DEFAULT_PRESET, ModelDirectory, locate_model
from tftrack.tracking.tracker import Tracker


@dataclass(frozen=True)
class TrackingJob:
    """The arguments of `tftrack-track`. `tftrack.track` describes those that they share.

    Attributes:
        marks: may be empty if the job only saves the first frame, resumes a run, or has `select_marks`.
        select_marks: lets the user draw marks on the start frame.
        marks_path: the file that marks were read from, which no output may replace.
        resume: None resumes an unfinished run with the same arguments. True does too, and also refuses to replace a
            finished track with a different one. False never resumes.
        log: receives each message for the user.
    """

    source: Source
    marks: Sequence[Mark]
    paths: OutputPaths
    marks_path: Path | None = None
    select_marks: Callable[[Frame], list[Mark]] | None = None
    model: str | None = None
    tracker_options: Mapping[str, Any] = field(default_factory=dict)
    start: int | str = 0
    end: int | str | None = None
    direction: str = "forward"
    box_format: str = "xywh"
    refine: str | None = None
    workers: int | None = None
    resume: bool | None = None
    log: Callable[[str], object] = log_message
    shows_progress: bool = True

    def run(self) -> RunSummary | None:
        """Returns None if the job only saves the first frame."""
        paths, marks = self.paths, self.marks
        model = locate_model(self.model)
        input_paths = [Path(self.source.name), *model.path.iterdir(), *filter(None, [self.marks_path])]
        with closing(self.source):  # Releases the decoder that `read_frame` keeps open.
            start_frame = self.source.read_frame(self.source.find_index(Position.parse(self.start)))
        check_frame(start_frame.image)
        if not marks and not paths.first_frame:
            paths.validate([], input_paths)  # Report a bad path before the user draws.
            marks = self._recover_marks(start_frame) or self._request_marks(start_frame)
        names = list_target_names(marks)
        paths.validate(names, input_paths)
        with paths.lock(names):
            if paths.first_frame:
                paths.write_first_frame(draw_grid(start_frame.image))
                self.log(f"Wrote frame {start_frame.index} to {paths.first_frame}")
            if not marks:
                return None
            options = self.end, self.direction, self.workers, self.box_format, self.refine
            run = TrackingRun(self.source, marks, start_frame.index, *options)
            run.log, run.shows_progress = self.log, self.shows_progress
            run.validate_frame(start_frame)
            del start_frame  # A large frame would otherwise stay in memory for the whole run.
            self._track_targets(run, model)
        return run.summary

    def _request_marks(self, start_frame: Frame) -> list[Mark]:
        if self.select_marks is None:
            raise InputError("no box was given: pass --box=x,y,w,h or --boxes=FILE")
        return self.select_marks(start_frame)

    def _recover_marks(self, start_frame: Frame) -> list[Mark]:
        """Returns the marks of an unfinished run from the same frame, because drawn boxes cannot be repeated."""
        checkpoint = None if self.resume is False else find_checkpoint(self.paths)
        identity = {"video": self.source.compute_fingerprint(), "start": start_frame.index}
        if checkpoint is None or not self._is_resumable(checkpoint, identity):
            return []
        return get_stored_marks(checkpoint)

    def _is_resumable(self, checkpoint: Checkpoint, identity: Mapping[str, Any]) -> bool:
        """Returns whether to resume from `checkpoint`. Raises if it can be neither resumed nor discarded."""
        model_name = self.model or DEFAULT_PRESET
        mismatch = (
            "--noresume was given" if self.resume is False else describe_mismatch(checkpoint, identity, model_name)
        )
        if mismatch and not self.paths.overwrite:
            raise InputError(
                f"cannot resume the unfinished run of {self.paths.track}: {mismatch}. "
                "Repeat its command, use another --output, or pass --overwrite to discard it"
            )
        return not mismatch

    def _track_targets(self, run: TrackingRun, model: ModelDirectory) -> None:
        paths, directory = self.paths, self.paths.checkpoint_directory
        identity = build_identity(run, model.get_fingerprint(), self.tracker_options)
        is_replayable = identity["video"] is not None
        if self.resume and not (directory and is_replayable):
            raise InputError("--resume needs a file or a directory as input, and the unfinished run's --output")
        checkpoint = find_checkpoint(paths)
        if checkpoint and not self._is_resumable(checkpoint, identity):
            checkpoint = None
        reject_orphaned_partial_files(paths, run.names, is_replayable)
        tracker = Tracker(model.path, **self.tracker_options, quantized=checkpoint.quantized if checkpoint else None)

        if directory and checkpoint:
            self.log(f"Resuming from frame {checkpoint.frame_index}")
            if checkpoint.identity["model"] != identity["model"]:
                self.log(f"An earlier release of {model.name} started this run: its rows are kept")
                checkpoint = transfer_checkpoint(checkpoint, directory, run, tracker)
        elif directory:
            if self.resume and self._is_already_finished(run, tracker):
                return
            remove_checkpoint(directory)  # Only now, so that an invalid command with --overwrite discards nothing.
        saver = CheckpointSaver(directory, identity, tracker.quantized) if directory and is_replayable else None
        write_outputs(run, tracker, paths, saver, checkpoint)
        for line in format_ranges(run.find_suspect_ranges()):
            self.log(line)

    def _is_already_finished(self, run: TrackingRun, tracker: Tracker) -> bool:
        """Returns whether the run has nothing left to write. Raises if it would replace a different finished track."""
        track_paths = self.paths.list_track_paths(run.names)
        finished_paths = [path for path in track_paths if path and is_nonempty_file(path)]
        if not finished_paths:
            self.log("No checkpoint to resume from: starting at the first frame")
            return False
        # A track file does not record its video, so the only test is to reproduce it.
        if not matches_finished_track(run, tracker, self.paths):
            raise InputError(
                f"{finished_paths[0]} is a finished track of another video or command, which --resume never replaces: "
                "use another --output, or omit --resume"
            )
        self.log(f"{finished_paths[0]} is already the finished track of this command")
        return finished_paths == self.paths.list_paths(run.names)
