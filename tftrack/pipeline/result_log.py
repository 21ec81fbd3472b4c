"""A run's results on disk, indexed by frame, for replay after a backward pass or in a resumed run."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.tracking.result import Result

_RECORD_FIELDS: list[Any] = [
    ("present", "?"),
    ("lost", "?"),
    ("time", "<f8"),
    ("affine", "<f8", (2, 3)),
    ("box", "<f8", 4),
    ("angle", "<f8"),
    ("score", "<f8"),
]


def get_record_dtype(has_corners: bool) -> np.dtype:
    """Returns the type of a result's record. A refined result's also has its `corners`."""
    return np.dtype(_RECORD_FIELDS + [("corners", "<f8", (4, 2))] * has_corners)


def pack_results(time: float, results: Sequence[Result | None], dtype: np.dtype) -> np.ndarray:
    """Converts each result to a record, without rounding."""
    records = [
        (False, False, time, 0, 0, 0, 0, 0)
        if result is None
        else (True, result.lost, time, result.affine, result.box, result.angle, result.score, result.corners)
        for result in results
    ]
    return np.array([record[: len(dtype.names or ())] for record in records], dtype)


def unpack_results(records: np.ndarray) -> list[Result | None]:
    return [
        Result(affine, box, angle, score, lost, *corners) if present else None
        for present, lost, _, affine, box, angle, score, *corners in records.tolist()
    ]


class ResultLog:
    """A binary file with one fixed-size record per frame and target. An unwritten frame reads as having no results.

    Args:
        path: a file that is created or continued, or None for a temporary file.
        first_index: the index of the frame at offset 0.
        has_corners: whether the results are refined, and each record ends with their `corners`.
    """

    def __init__(self, path: Path | None, target_count: int, first_index: int, has_corners: bool = False) -> None:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        self._file = path.open("r+b") if path else tempfile.TemporaryFile()  # noqa: SIM115
        self.first_index, self.has_corners = first_index, has_corners
        self._dtype = get_record_dtype(has_corners)
        self._frame_size = target_count * self._dtype.itemsize

    def write(self, frame_index: int, time: float, results: Sequence[Result | None]) -> None:
        self._seek_frame(frame_index)
        self._file.write(pack_results(time, results, self._dtype).tobytes())

    def read(self, frame_index: int) -> tuple[float, list[Result | None]]:
        """Returns a frame's time and results."""
        self._seek_frame(frame_index)
        records = np.frombuffer(
            bytearray(self._file.read(self._frame_size).ljust(self._frame_size, b"\0")), self._dtype
        )
        return float(records["time"][0]), unpack_results(records)

    def read_result(self, target_index: int, frame_index: int) -> Result | None:
        return self.read(frame_index)[1][target_index]

    def sync(self) -> int:
        """Flushes the file to disk, and returns its size in bytes."""
        self._file.flush()
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        # A full disk fails the final flush, but checkpoints depend only on synced records.
        with suppress(OSError):
            self._file.close()

    def _seek_frame(self, frame_index: int) -> None:
        offset = (frame_index - self.first_index) * self._frame_size
        if self._file.tell() != offset:  # Seeking flushes the buffer.
            self._file.seek(offset)
