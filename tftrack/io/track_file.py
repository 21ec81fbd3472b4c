"""Reads a track's CSV back as frames and poses, also after a spreadsheet has saved, sorted or filtered it."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from tftrack.errors import InputError
from tftrack.io.sources.base import EMPTY_IMAGE, Frame
from tftrack.io.tables import BOX_COLUMNS, Row, Table, read_table, unescape_name
from tftrack.regions import box_to_polygon, polygon_to_affine, polygon_to_box

_SPREADSHEET_RESOLUTION = 0.01  # Of the default number format, which rounds cells when they are saved.


@dataclass(frozen=True, slots=True)
class StoredPose:
    """One row's `tftrack.io.writers.base.Pose`."""

    affine: np.ndarray
    polygon: np.ndarray
    box: np.ndarray
    angle: float
    score: float
    lost: bool


@dataclass(frozen=True)
class StoredTrack:
    """The targets' names, and the frames in order with a pose or None for each target."""

    path: str
    names: list[str]
    frames: list[tuple[Frame, list[StoredPose | None]]]

    def find_corrections(self) -> dict[str, list[int]]:
        """Returns each target's frames after its first that have a score of 1, which only a mark has."""
        corrections = {}
        for index, name in enumerate(self.names):
            scores = {frame.index: pose.score for frame, poses in self.frames if (pose := poses[index])}
            marked_frames = [frame_index for frame_index, score in list(scores.items())[1:] if score == 1]
            if len(marked_frames) == len(scores) - 1:  # Annotations have no varying score.
                marked_frames = []
            if marked_frames and _is_rounded(np.array(list(scores.values()))):
                raise InputError(
                    f"{self.path} has scores rounded to {_SPREADSHEET_RESOLUTION}, so frame {marked_frames[0]} may or "
                    "may not be a correction: use the original file, or pass corrections={}"
                )
            corrections[name] = marked_frames
        return corrections


def read_track(path: str | PathLike[str], fps: float | None = None) -> StoredTrack:
    """Reads a box table with a `frame` column. `fps` replaces its `time` column."""
    if Path(path).suffix.lower() in (".jsonl", ".ndjson"):
        raise InputError(f"a track to measure must be CSV, got {path}")
    table = read_table(path)
    if "frame" not in table.columns or not table.rows:
        raise InputError(f"{path} must have a header with the column frame, and at least one row")
    if fps is None and "time" not in table.columns:
        raise InputError(f"{path} has no column time: pass fps")
    target_indices: dict[str, int] = {}
    rows_by_frame: dict[int, dict[int, Row]] = {}
    for row in table.rows:
        name, frame_index = unescape_name(table.get_target_name(row)), table.parse_frame_index(row)
        target_index = target_indices.setdefault(name, len(target_indices))
        if rows_by_frame.setdefault(frame_index, {}).setdefault(target_index, row) is not row:
            raise row.create_error(f"target {name!r} has a second row for frame {frame_index}")
    frame_indices = sorted(rows_by_frame)
    first_rows = [next(iter(rows_by_frame[frame_index].values())) for frame_index in frame_indices]
    times = [index / fps for index in frame_indices] if fps else _parse_times(table, first_rows)
    frame_step = min(np.diff(frame_indices).tolist(), default=1)
    frames: list[tuple[Frame, list[StoredPose | None]]] = []
    for frame_index, time in zip(frame_indices, times, strict=True):
        if frames and frame_index > frames[-1][0].index + frame_step:  # Deleted rows count as lost.
            frames.append((Frame(frame_index - 1, time, EMPTY_IMAGE), [None] * len(target_indices)))
        rows = rows_by_frame[frame_index]
        poses = [_parse_pose(table, rows[index]) if index in rows else None for index in target_indices.values()]
        frames.append((Frame(frame_index, time, EMPTY_IMAGE), poses))
    return StoredTrack(table.path, list(target_indices), frames)


def _parse_times(table: Table, rows: list[Row]) -> list[float]:
    times: list[float] = []
    for row in rows:
        time = row.parse_number(table.get_cell(row, "time") or "nan")
        if not (times[-1] if times else -math.inf) < time < math.inf:
            raise row.create_error(f"time must increase with frame, got {time}: use the original file, or pass fps")
        times.append(time)
    # Rounding turns a constant interval into two that differ by the resolution.
    jitter = np.abs(np.diff(times, 2))
    if _is_rounded(np.array(times)) and np.isclose(jitter, _SPREADSHEET_RESOLUTION).any():
        raise InputError(
            f"{table.path} has times rounded to {_SPREADSHEET_RESOLUTION} s, which distorts velocities: "
            "use the original file, or pass fps"
        )
    return times


def _parse_pose(table: Table, row: Row) -> StoredPose | None:
    """Parses a row, or returns None if it has no region. Columns that the table lacks are derived from the region."""

    def parse_cells(columns: tuple[str, ...], defaults: np.ndarray | list[float]) -> np.ndarray:
        cells = [table.get_cell(row, column) for column in columns]
        return np.array([row.parse_number(cell) for cell in cells] if all(cells) else defaults)

    region = table.parse_region(row)
    if not np.isfinite(region).all():
        return None
    polygon = box_to_polygon(region) if len(region) == 4 else region.reshape(4, 2)
    affine = polygon_to_affine(polygon)
    affine[:, 2] = parse_cells(("cx", "cy"), affine[:, 2])
    angle = parse_cells(("angle",), [math.degrees(math.atan2(affine[1, 0], affine[0, 0]))]).item()
    box, score = parse_cells(BOX_COLUMNS, polygon_to_box(polygon)), parse_cells(("score",), [1.0]).item()
    return StoredPose(affine, polygon, box, angle, score, table.is_lost(row))


def _is_rounded(values: np.ndarray) -> bool:
    steps = values / _SPREADSHEET_RESOLUTION
    return np.allclose(steps, steps.round(), rtol=0)
