"""Tracks as text: CSV, JSON Lines, MOTChallenge and VOT."""

import csv
import io
import json
import math
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.io.sources.base import Frame
from tftrack.io.tables import escape_name
from tftrack.io.writers.base import MOTION_COLUMNS, MeasuredFrame, Meter, Poses, Writer

_HEADER = "frame,time,target,x,y,w,h,cx,cy,angle,x1,y1,x2,y2,x3,y3,x4,y4,score,lost"
COLUMNS = _HEADER.split(",")

_COORDINATE = r"-?\d+\.\d\d"
_VOT_POLYGON = rf"(?:{_COORDINATE},){{7}}{_COORDINATE}\n"
_TRACK_START = re.compile(
    rf"{_HEADER}(?:,{','.join(MOTION_COLUMNS)})?\n"
    r'|\{"frame":\d+,"time":[^,]+,"target":".*,"lost":[01](?:,"position_x":.*,"distance":[^,]+)?\}\n'
    rf"|\d+,\d+,(?:{_COORDINATE},){{4}}\d\.\d{{4}},-1,-1,-1\n"
    # VOT ground truth has the same polygon lines as a result, but no line "1".
    rf"|(?:0\n)*+(?:{_VOT_POLYGON})*+1\n(?:\Z|(?:1\n)*+{_VOT_POLYGON})"
)
_MAX_MATCHED_BYTES = 32 << 20  # A VOT file's first mark may follow a backward pass of 500,000 frames.


class TextFormat(ABC):
    @abstractmethod
    def format_frame(self, frame: Frame, poses: Poses) -> str:
        """Returns the lines that are complete after this frame. Frames must be passed in order."""

    def format_end(self) -> Iterator[str]:
        """Yields the text that remains after the last frame, in chunks."""
        return iter(())


class _TableFormat(TextFormat):
    """One row of `COLUMNS` per frame and target. A `meter` adds `MOTION_COLUMNS`, and delays the rows."""

    def __init__(self, names: Sequence[str], meter: Meter | None = None) -> None:
        self._names = names
        self._meter = meter
        self._columns = [*COLUMNS, *(MOTION_COLUMNS if meter else ())]

    def format_frame(self, frame: Frame, poses: Poses) -> str:
        if self._meter:
            return self._format_frames(self._meter.update(frame, poses))
        return self._format_frames([MeasuredFrame(frame, poses, [()] * len(poses))])

    def format_end(self) -> Iterator[str]:
        if self._meter:
            yield self._format_frames(self._meter.flush())

    def _format_frames(self, frames: Iterable[MeasuredFrame]) -> str:
        return "".join(self._format_line(row) for frame in frames for row in _build_rows(self._names, *frame))

    @abstractmethod
    def _format_line(self, row: list[Any]) -> str: ...


class CsvFormat(_TableFormat):
    """A header, then the rows."""

    def __init__(self, names: Sequence[str], meter: Meter | None = None) -> None:
        super().__init__(list(map(escape_name, names)), meter)
        self._header = _format_row(self._columns)

    def format_frame(self, frame: Frame, poses: Poses) -> str:
        header, self._header = self._header, ""
        return header + super().format_frame(frame, poses)

    def _format_line(self, row: list[Any]) -> str:
        # Readers may also split at semicolons and whitespace, which `csv` does not quote by itself.
        return _format_row(row, quote_text=bool(re.search(r"[;\s]", row[COLUMNS.index("target")])))


class JsonLinesFormat(_TableFormat):
    """One object per row, with the columns as keys."""

    _encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=float)

    def _format_line(self, row: list[Any]) -> str:
        return self._encoder.encode(dict(zip(self._columns, row, strict=True))) + "\n"


class MotFormat(TextFormat):
    """MOTChallenge results: frames, targets and pixels are 1-based, and a lost target has no row."""

    def format_frame(self, frame: Frame, poses: Poses) -> str:
        return "".join(
            _format_row(
                [frame.index + 1, target_id, *_round_all(pose.box + (1, 1, 0, 0)), _round(pose.score, 4), -1, -1, -1]
            )
            for target_id, pose in enumerate(poses, 1)
            if pose is not None and not pose.lost
        )


class VotFormat(TextFormat):
    """VOT results of one target. Each frame from 0 has a line: 0 if untracked, 1 if marked, or else the polygon."""

    def __init__(self, target_index: int, marked_frames: Container[int]) -> None:
        self._target_index = target_index
        self._marked_frames = marked_frames
        self._next_frame_index = 0

    def format_frame(self, frame: Frame, poses: Poses) -> str:
        skipped_lines = "0\n" * (frame.index - self._next_frame_index)
        self._next_frame_index = frame.index + 1
        pose = poses[self._target_index]
        if pose is None or frame.index in self._marked_frames:
            return skipped_lines + _format_row([int(pose is not None)])
        return skipped_lines + _format_row(_round_all(pose.polygon))


class TextWriter(Writer):
    """Writes a track that ends at a frame boundary however the run ends."""

    def __init__(self, path: Path | None, text_format: TextFormat) -> None:
        super().__init__(path)
        self._format = text_format
        self._byte_count = 0
        self._has_failed = False
        # Unbuffered, so that a kill loses no rows and a pipe's reader gets each frame immediately.
        destination = self.partial_path if path else sys.stdout.fileno()
        self._file = open(destination, "wb", buffering=0, closefd=path is not None)  # noqa: SIM115

    def _write_frame(self, frame: Frame, poses: Poses) -> None:
        self._write_lines(self._format.format_frame(frame, poses))

    def _write_lines(self, lines: str) -> None:
        data = lines.encode()
        offset = 0
        try:
            while offset < len(data):
                offset += self._file.write(data[offset:])
        except OSError:
            self._has_failed = True
            if self.is_file:
                self._file.truncate(self._byte_count)  # A full disk may have accepted part of a row.
            raise
        self._byte_count += offset

    def close(self) -> None:
        with self._file:
            if not self._has_failed:  # Later rows must not follow missing ones.
                for lines in self._format.format_end():
                    self._write_lines(lines)


def is_track_file(path: Path) -> bool:
    """Returns whether a file starts with the header or the rows of one of the formats above."""
    with path.open(encoding="latin-1") as file:  # Decodes any bytes; the pattern is ASCII.
        return bool(_TRACK_START.match(file.read(_MAX_MATCHED_BYTES)))


def _build_rows(
    names: Sequence[str], frame: Frame, poses: Poses, motions: Sequence[Sequence[float]]
) -> Iterator[list[Any]]:
    """Yields the values of `COLUMNS` and the motion, for each started target."""
    for name, pose, motion in zip(names, poses, motions, strict=True):
        if pose is not None:
            geometry = _round_all(pose.box, pose.affine[:, 2], pose.angle, pose.polygon)
            score = _round(min(pose.score, 0.9999) if pose.score < 1 else 1, 4)  # 1.0000 identifies a mark.
            measurements = [None if math.isnan(value) else _round(value, 6) for value in motion]
            yield [frame.index, _round(frame.time, 6), name, *geometry, score, int(pose.lost), *measurements]


def _round(value: float, decimal_count: int) -> Decimal:
    """Rounds to a `Decimal`, which keeps trailing zeros and which `csv` does not quote."""
    return Decimal(f"{value:.{decimal_count}f}")


def _round_all(*arrays: np.ndarray | float) -> list[Decimal]:
    """Flattens arrays of pixels or degrees into one list, rounded to two decimals."""
    return [Decimal(f"{value:.2f}") for value in np.concatenate(arrays, axis=None).tolist()]


def _format_row(row: Iterable[Any], quote_text: bool = False) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL).writerow(
        row
    )
    return line.getvalue()
