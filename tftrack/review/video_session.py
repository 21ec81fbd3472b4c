"""The review of a whole video: saves each edit, re-tracks what it affects, and exports outputs."""

import math
import shlex
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tftrack.atomic import is_device, lock_output
from tftrack.errors import InputError, describe_error
from tftrack.io.sources import open_source
from tftrack.io.sources.base import Source
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline.incremental import IncrementalTrack
from tftrack.review.editor import COORDINATE_DECIMALS, AnnotationEditor, Annotations
from tftrack.review.exports import EXPORT_KINDS, create_output_paths
from tftrack.review.session import Json, Session, encode_frame, format_path
from tftrack.review.storage import AnnotationStorage
from tftrack.review.task import BackgroundTask
from tftrack.tracking.result import Result
from tftrack.tracking.tracker import Tracker

_CANCEL_POLL_INTERVAL = 0.1  # Seconds.


@dataclass(frozen=True)
class ReviewOptions:
    """The options of `tftrack-review`. `tftrack.track` describes those that they share.

    Attributes:
        flags: the shared options as flags of `tftrack-track`, for the command that the page displays.
        overwrite: whether an export may replace an unrelated file or an unfinished one.
    """

    model: str | None = None
    tracker_options: Mapping[str, Any] = field(default_factory=dict)
    refine: str | None = None
    fps: float | None = None
    intensity_range: tuple[float, float] | None = None
    workers: int | None = None
    flags: Sequence[str] = ()
    overwrite: bool = False


@contextmanager
def open_video_session(video: Path, boxes_path: Path | None, options: ReviewOptions) -> Iterator["VideoSession"]:
    """Locks the boxes file, loads it if it exists, and starts to track its targets."""
    if not video.exists() or is_device(video):
        raise InputError(f"the video must be an existing file or directory of images, got {video}")
    if boxes_path and boxes_path.exists() and (not boxes_path.is_file() or boxes_path.samefile(video)):
        raise InputError(f"--boxes must be a table of boxes or a new file, got {boxes_path}")
    with ExitStack() as stack:
        # The page and the tracker each have a source, so that neither moves the other's decoder.
        page_source, track_source = (
            stack.enter_context(closing(open_source(video, options.fps, options.intensity_range))) for _ in range(2)
        )
        storage = AnnotationStorage(page_source, boxes_path)
        try:
            stack.enter_context(lock_output(storage.boxes_path))
        except OSError as error:
            error.add_note(f"Edits cannot be saved in {storage.boxes_path}: pass --boxes with a writable path")
            raise
        yield stack.enter_context(closing(VideoSession(page_source, track_source, storage, options)))


class VideoSession(Session):
    """Once the user has started tracking, or the boxes file has marks, every edit starts it again.

    Attributes:
        exported_paths: the files that exports have written, which the page may download.
    """

    def __init__(
        self, source: Source, track_source: Source, storage: AnnotationStorage, options: ReviewOptions
    ) -> None:
        annotations = storage.load()
        super().__init__(source.name, source.read_frame(0), source.fps, source.pixel_aspect_ratio, annotations)
        self.frame_count = source.frame_count or 1
        self.storage = storage
        self.tracking_task, self.export_task = BackgroundTask(), BackgroundTask()
        self.exported_paths: list[Path] = []
        self._source, self._track_source, self._options = source, track_source, options
        tracker = Tracker(options.model, **options.tracker_options)
        self._track = IncrementalTrack(track_source, tracker, options.refine, options.workers)
        self._source_lock = threading.Lock()
        self._is_counted = False
        self._export_progress = 0.0
        self._export_messages: list[str] = []
        try:
            self._track.set_marks(annotations.marks)
        except InputError as error:
            self.close()
            raise InputError(f"{storage.boxes_path}: {error}") from None
        if annotations.marks:
            self.start_tracking()

    def close(self) -> None:
        for task in (self.export_task, self.tracking_task):
            task.cancel()
            task.wait()
        self._track.close()

    @contextmanager
    def edit(self) -> Iterator[AnnotationEditor]:
        with super().edit() as editor:
            if self.export_task.is_running:
                raise InputError("an export is running: wait for it to end, or cancel it")
            self._reload_if_modified()
            yield editor

    def get_state(self, known_revision: int | None = None) -> Json:
        with self._lock:
            file_error = None
            try:
                self._reload_if_modified()
            except (InputError, OSError) as error:
                file_error = describe_error(error)
            # The status is read first: the version that accompanies "done" must be the final one.
            tracking = _describe_task(self.tracking_task)
            if not self.marks:
                tracking |= {"status": "idle"}
            progress = self._track.get_progress()
            export = _describe_task(self.export_task)
            return super().get_state(known_revision) | {
                "is_picker": False,
                "boxes_file": format_path(self.storage.boxes_path.name),
                "file_error": file_error,
                "command": self._format_command(),
                "tracking": tracking | {"progress": progress.done_count / max(1, progress.total_count)},
                "track_version": self._track.version,
                "export": export | {"progress": self._export_progress, "messages": self._export_messages},
                "export_kinds": [(name, kind.label) for name, kind in EXPORT_KINDS.items()],
                "exported_files": list(map(format_path, self.exported_paths)),
            }

    def count_frames(self) -> int:
        """Replaces the header's estimate by the exact count, which takes a pass over the file's packets."""
        if not self._is_counted:
            self.frame_count, self._is_counted = self._source.count_frames(), True
            self._track_source.count_frames()  # Builds its packet index, which would delay the first correction.
        return self.frame_count

    def read_frames(self, indices: range, max_side: int | None = None) -> list[Json]:
        frames: list[Json] = []
        with self._source_lock:
            try:
                for index in indices:
                    frames.append(encode_frame(self._source.read_frame(index), max_side))
            except InputError:
                if not frames:
                    raise
        return frames

    def read_poses(self, indices: range) -> list[list[Json]]:
        """Returns, for each frame, the pose of each target that has a result in it."""
        results = (self._track.read_results(index, index + 1) for index in indices)
        return [[_describe_result(name, result) for name, (result,) in each.items() if result] for each in results]

    def read_timeline(self, indices: range, bin_count: int) -> Json:
        """Returns each target's lowest score in at most `bin_count` bins of `indices`, and all suspect ranges."""
        bin_size = math.ceil(len(indices) / bin_count)
        targets = [
            {"name": name, "scores": [None if math.isnan(score) else round(score, 2) for score in scores.tolist()]}
            for name, scores in self._track.read_scores(indices.start, indices.stop, bin_size).items()
        ]
        suspects = [
            {"name": suspect.name, "first": suspect.first_index, "last": suspect.last_index, "reason": suspect.reason}
            for suspect in self._track.find_suspect_ranges()
        ]
        return {"first": indices.start, "bin_size": bin_size, "targets": targets, "suspects": suspects}

    def start_tracking(self) -> None:
        self.tracking_task.start(self._track_pending_frames)

    def start_export(self, kind_name: str) -> None:
        """Completes the track, and then writes one of `EXPORT_KINDS`."""
        with self.edit() as editor:
            if not editor.annotations.marks:
                raise InputError("there is nothing to export: mark a target first")
            measurement = editor.annotations.parse_calibration()
            paths = create_output_paths(kind_name, self.storage.path_prefix, measurement, self._options.overwrite)
            self._export_progress, self._export_messages = 0.0, []
            self.start_tracking()
            self.export_task.start(partial(self._write_outputs, paths, editor.annotations.names))

    def _commit_annotations(self, annotations: Annotations) -> None:
        if annotations.marks == self._editor.annotations.marks:
            self.storage.save(annotations)
            return
        self._track.set_marks(annotations.marks)  # Raises for invalid marks, before they reach the file.
        try:
            self.storage.save(annotations)
        except OSError as error:
            self._track.set_marks(self.marks)
            error.add_note(f"The edit was not saved in {self.storage.boxes_path}")
            raise
        finally:
            if self.tracking_task.status != "idle":
                self.start_tracking()

    def _reload_if_modified(self) -> None:
        """Adopts another program's change to the boxes file as an edit, so that saving never discards it."""
        if self.storage.is_modified_externally() and not self.export_task.is_running:
            self.storage.load(accept=self._editor.set_annotations)

    def _track_pending_frames(self) -> None:
        with closing(self._track.track_pending()) as steps:
            for _ in steps:
                self.tracking_task.raise_if_canceled()

    def _write_outputs(self, paths: OutputPaths, names: list[str]) -> None:
        while not self.tracking_task.wait(_CANCEL_POLL_INTERVAL):
            self.export_task.raise_if_canceled()
        if self.tracking_task.status != "done":
            raise InputError(f"the track is incomplete: {self.tracking_task.error or 'tracking was canceled'}")

        def on_frame(frame_index: int) -> None:
            self._export_progress = min(1, frame_index / self._track.frame_count)
            self.export_task.raise_if_canceled()

        self._export_messages = self._track.write_outputs(paths, [self.storage.boxes_path], on_frame)
        written_paths = [path for path in paths.list_paths(names) if path.is_file()]
        self.exported_paths = list(dict.fromkeys([*self.exported_paths, *written_paths]))

    def _format_command(self) -> str:
        arguments = [self._source.name, f"--boxes={self.storage.boxes_path}", *self._options.flags]
        if calibration := self._editor.annotations.calibration:
            arguments.append(f"--calibrate={calibration}")
        return format_path(shlex.join(["tftrack-track", *arguments]))


def _describe_task(task: BackgroundTask) -> Json:
    return {"status": task.status, "error": task.error}


def _describe_result(name: str, result: Result) -> Json:
    polygon = result.polygon.astype(float).round(COORDINATE_DECIMALS).tolist()
    return {"name": name, "polygon": polygon, "score": float(result.score), "lost": bool(result.lost)}
