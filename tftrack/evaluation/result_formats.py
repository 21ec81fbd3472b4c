"""The formats of one result file: text, OTB's MATLAB files and VOT's binary files.

Each holds one row per frame: a box, four corners, or a `FrameStatus` code.
"""

import io
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.datasets import AnnotatedSequence
from tftrack.errors import InputError
from tftrack.evaluation.overlap import is_axis_aligned
from tftrack.evaluation.trajectory import FrameStatus, Trajectory
from tftrack.io.tables import read_region_rows, rows_to_polygons
from tftrack.regions import polygon_to_box

Rows = Sequence[np.ndarray] | np.ndarray

_NO_PREDICTION = np.full(4, np.nan)
_TRUNCATED_SEQUENCE = "monkey-17"  # LaSOT shortened this video after results had been published for it.
_OPTIONAL_LAST_FRAME_SEQUENCES = ("Board", "Twinnings")  # Some copies of OTB lack their unannotated last frames.
_VOT_CODE, _VOT_BOX, _VOT_POLYGON = range(3)  # Region types in VOT's binary files.


def format_trajectory(trajectory: Trajectory, origin: int) -> str:
    """Formats boxes if every prediction is axis-aligned, and otherwise corners, with the first pixel at `origin`."""
    polygons = trajectory.polygons + origin
    has_only_boxes = (is_axis_aligned(polygons) | np.isnan(polygons[:, 0, 0])).all()
    buffer = io.StringIO()
    np.savetxt(buffer, polygon_to_box(polygons) if has_only_boxes else polygons.reshape(-1, 8), "%.4f", ",")
    if trajectory.statuses is None:
        return buffer.getvalue()
    lines = zip(buffer.getvalue().splitlines(), trajectory.statuses, strict=True)
    return "".join(f"{line if status == FrameStatus.TRACKED else status}\n" for line, status in lines)


def format_seconds(seconds: np.ndarray) -> str:
    return "".join(f"{value:.8f}\n" for value in seconds.tolist())


def read_passes(path: Path) -> Sequence[Rows]:
    """Returns the rows of each pass in a file. Only MATLAB files hold more than one pass."""
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return _read_matlab_passes(path)
    return [_read_vot_binary_rows(path) if suffix == ".bin" else read_region_rows(path)]


def parse_trajectory(
    rows: Rows, path: Path, sequence: AnnotatedSequence, start_index: int, origin: int, has_resets: bool
) -> Trajectory:
    """Converts the rows of a pass that starts at `start_index`. They must end at the last frame of `sequence`."""
    # Without its frames, a sparsely labeled sequence ends at its last label, and the video may be longer.
    ends_at_last_label = start_index == 0 and not sequence.has_frames and not sequence.labeled.all()
    if sequence.name == _TRUNCATED_SEQUENCE or ends_at_last_label:
        rows = rows[: len(sequence)]
    frame_count = len(sequence) - start_index
    if sequence.name in _OPTIONAL_LAST_FRAME_SEQUENCES and len(rows) == frame_count - 1 and not sequence.present[-1]:
        rows = [*rows, _NO_PREDICTION]
    if len(rows) not in (frame_count, len(sequence), len(sequence) + sequence.skipped_row_count):
        raise InputError(f"{path} has {len(rows)} rows, but {sequence.name} has {frame_count} frames to track")
    statuses = None
    if has_resets:
        statuses = _parse_statuses(rows, path)[-frame_count:]
        rows = [_NO_PREDICTION if len(row) == 1 else row for row in rows]
    elif rows[0].tolist() == [FrameStatus.INITIALIZED]:  # VOT's unsupervised experiment also starts with this code.
        rows = [_NO_PREDICTION, *rows[1:]]
    return Trajectory(rows_to_polygons(rows, path)[0][-frame_count:] - origin, start_index, statuses=statuses)


def _parse_statuses(rows: Rows, path: Path) -> np.ndarray:
    statuses = np.full(len(rows), FrameStatus.TRACKED)
    is_tracking = False
    for index, row in enumerate(rows):
        if len(row) == 1:
            if row[0] not in (FrameStatus.SKIPPED, FrameStatus.INITIALIZED, FrameStatus.FAILED):
                raise InputError(f"{path}: row {index + 1} must be a region or a code 0, 1 or 2, got {row[0]:g}")
            statuses[index] = row[0]
            is_tracking = row[0] == FrameStatus.INITIALIZED or (is_tracking and row[0] == FrameStatus.SKIPPED)
        elif not is_tracking:
            raise InputError(
                f"{path}: row {index + 1} has no initialization (code 1) before it; use protocol ope for results"
                " without resets"
            )
    if FrameStatus.INITIALIZED not in statuses:
        raise InputError(f"{path} has no initialization (code 1)")
    return statuses


def _read_matlab_passes(path: Path) -> list[np.ndarray]:
    """Reads the (T, 4) boxes of each pass from a `SEQUENCE_TRACKER.mat` file of OTB's MATLAB toolkit."""
    try:
        from scipy.io import matlab
    except ImportError:
        raise InputError(f"{path} needs the extra `matlab`: pip install 'tftrack[matlab]'") from None

    read_errors = (matlab.MatReadError, NotImplementedError, OSError, zlib.error)
    try:
        results = matlab.loadmat(path, variable_names=["results"], simplify_cells=True)["results"]
        passes = [results] if isinstance(results, dict) else list(results)
        if unsupported_types := {str(each.get("type", "rect")) for each in passes} - {"rect"}:
            raise ValueError(f"got type {unsupported_types.pop()}")
        return [np.array(each["res"], float, ndmin=2) for each in passes]
    except (*read_errors, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} must hold OTB results of type rect, in MATLAB format -v7 or older: {error}") from None


def _read_vot_binary_rows(path: Path) -> list[np.ndarray]:
    """Reads a `NAME_001.bin` file, which the Python VOT toolkit writes by default."""
    stream = io.BytesIO(path.read_bytes())

    def read_values(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))

    def read_row() -> np.ndarray:
        [region_type] = read_values("B")
        if region_type == _VOT_POLYGON:
            return np.array(read_values(f"{2 * read_values('H')[0]}f"), float)
        if region_type not in (_VOT_CODE, _VOT_BOX):
            raise InputError(f"{path} must hold boxes or polygons, got region type {region_type} (3 is a mask)")
        return np.array(read_values("I" if region_type == _VOT_CODE else "4f"), float)

    try:
        _version, frame_count = read_values("hI")
        return [read_row() for _ in range(frame_count)]
    except struct.error:
        raise InputError(f"{path} is truncated") from None
