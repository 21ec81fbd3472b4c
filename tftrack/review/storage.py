"""Stores a video's annotations: the marks in a `--boxes` file, and the calibration in a flagfile beside it."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from tftrack.atomic import atomic_open
from tftrack.errors import InputError
from tftrack.io.marks import Mark, read_marks, write_marks
from tftrack.io.sources.base import Source
from tftrack.io.sources.position import Position
from tftrack.io.tables import read_text
from tftrack.io.writers.paths import is_nonempty_file
from tftrack.pipeline.clips import assign_marks
from tftrack.pipeline.outputs import log_message
from tftrack.review.editor import Annotations

_CALIBRATE_FLAG = "--calibrate="
_CALIBRATION_FIELD_COUNT = 5


class AnnotationStorage:
    """Reads and writes the files of one video. It keeps the rows of other videos in a file with a `video` column.

    Args:
        boxes_path: None selects `NAME.boxes.csv` beside the video.

    Attributes:
        path_prefix: the video's name without its extension, in the directory of `boxes_path`.
    """

    def __init__(self, source: Source, boxes_path: Path | None) -> None:
        self._source, self._video_path = source, Path(source.name)
        video_path = self._video_path.resolve() if self._video_path.name in ("", "..") else self._video_path
        stem = video_path.name if video_path.is_dir() else video_path.stem
        self.boxes_path = boxes_path or video_path.with_name(f"{stem}.boxes.csv")
        self.path_prefix = self.boxes_path.with_name(stem)
        self.calibration_path = Path(f"{self.path_prefix}.calibration.flags")
        self._stored = Annotations()
        self._other_marks: list[Mark] = []
        self._video_cell: str | None = None
        self._signature: tuple[int, int] | None = None
        self._needs_backup = False

    def is_modified_externally(self) -> bool:
        """Returns whether the boxes file has changed since `load` or `save`. A deleted file is written again."""
        return self._read_signature() not in (None, self._signature)

    def load(self, accept: Callable[[Annotations], object] = lambda annotations: None) -> Annotations:
        """Reads the files. If that or `accept` raises, the boxes file still counts as modified externally."""
        signature = self._read_signature()
        marks = read_marks(self.boxes_path, allow_empty=True) if signature else []
        (own_marks,), _ = assign_marks(marks, [self._video_path])
        annotations = Annotations(tuple(map(self._resolve_frame, own_marks)), self._read_calibration())
        own_ids = set(map(id, own_marks))
        self._other_marks = [mark for mark in marks if id(mark) not in own_ids]
        has_video_column = any(mark.video for mark in marks)
        self._video_cell = own_marks[0].video if own_marks else self._video_path.name if has_video_column else None
        self._needs_backup = bool(signature) and not self._is_written_exactly(marks)
        self._stored = annotations
        accept(annotations)
        self._signature = signature
        return annotations

    def save(self, annotations: Annotations) -> None:
        """Atomically replaces each file whose content changes."""
        if annotations.marks != self._stored.marks or not self.boxes_path.exists():
            if self._needs_backup and self.boxes_path.exists():
                self._back_up_boxes()
            own_marks = [replace(mark, video=self._video_cell) for mark in annotations.marks]
            write_marks(self.boxes_path, [*self._other_marks, *own_marks])
            self._signature, self._needs_backup = self._read_signature(), False
        if annotations.calibration != self._stored.calibration:
            self._write_calibration(annotations.calibration)
        self._stored = annotations

    def _read_signature(self) -> tuple[int, int] | None:
        if not is_nonempty_file(self.boxes_path):
            return None
        status = self.boxes_path.stat()
        return status.st_mtime_ns, status.st_size

    def _resolve_frame(self, mark: Mark) -> Mark:
        if mark.time is None:
            return mark
        return replace(mark, frame=self._source.find_index(Position(mark.time, is_time=True)), time=None)

    def _is_written_exactly(self, marks: list[Mark]) -> bool:
        """Returns whether writing `marks` reproduces the file, so that it has nothing to lose, such as a column."""
        with tempfile.TemporaryDirectory() as directory:
            write_marks(path := Path(directory, "boxes.csv"), marks)
            return path.read_bytes() == self.boxes_path.read_bytes()

    def _back_up_boxes(self) -> None:
        paths = (Path(f"{self.boxes_path}.{number}.bak") for number in count(1))
        backup_path = next(path for path in paths if not path.exists())
        shutil.copy2(self.boxes_path, backup_path)
        log_message(f"Rewriting {self.boxes_path} with the standard columns. The original is {backup_path}")

    def _read_calibration(self) -> str | None:
        if not is_nonempty_file(self.calibration_path):
            return None
        text = read_text(self.calibration_path).strip()
        calibration = text.removeprefix(_CALIBRATE_FLAG)
        try:
            if calibration == text or len(text.split(",")) != _CALIBRATION_FIELD_COUNT:
                raise InputError(f"expected only {_CALIBRATE_FLAG}x1,y1,x2,y2,LENGTH, got {text!r:.80}")
            Annotations(calibration=calibration).parse_calibration()
        except InputError as error:
            raise InputError(f"{self.calibration_path}: {error}") from None
        return calibration

    def _write_calibration(self, calibration: str | None) -> None:
        if calibration is None:
            self.calibration_path.unlink(missing_ok=True)
            return
        with atomic_open(self.calibration_path) as file:
            file.write(f"{_CALIBRATE_FLAG}{calibration}\n")
