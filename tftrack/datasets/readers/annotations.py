"""Annotation files: box tables, and per-frame flags."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np

from tftrack.datasets.sequence import AnnotatedSequence, FrameReader
from tftrack.errors import InputError
from tftrack.io.tables import Table, read_numbers, read_table, rows_to_polygons

# Bounds the memory of a sparse table without frames; about 9 hours at 30 fps.
_MAX_UNVERIFIED_FRAME_COUNT = 1_000_000


def read_sequence(name: str, path: Path, frames: FrameReader | None = None) -> AnnotatedSequence:
    """Reads one target's box table. A `frame` column may label a subset of the frames.

    Args:
        name: the sequence's name.
        path: the box table.
        frames: the video. If None, the sequence ends at the last labeled frame.
    """
    return _convert_table(name, read_table(path), frames)


def read_target_sequences(name: str, path: Path, frames: FrameReader | None) -> Iterator[AnnotatedSequence]:
    """Reads a table as `read_sequence` does. If it has several targets, each is a sequence named `NAME.TARGET`."""
    for target_name, table in read_table(path).split_targets().items():
        suffix = re.sub(r"[^\w -]", lambda match: quote(match[0], safe=""), target_name)  # It names result files.
        yield _convert_table(f"{name}.{suffix}" if suffix else name, table, frames)


def _convert_table(name: str, table: Table, frames: FrameReader | None) -> AnnotatedSequence:
    polygons, upright = rows_to_polygons(table.parse_regions(), table.path)
    if "lost" in table.columns:
        polygons[[table.is_lost(row) for row in table.rows]] = np.nan
    if np.isnan(polygons).all():
        raise InputError(f"{table.path} has no box: expected x,y,w,h or four corners on each line")
    if "frame" not in table.columns:
        return AnnotatedSequence(name, polygons, frames, upright=upright)

    frame_count = len(frames or ())
    indices = np.array([table.parse_frame_index(row) for row in table.rows])
    order = np.argsort(indices, kind="stable")
    if (repeated := order[1:][np.diff(indices[order]) == 0]).size:
        raise table.rows[repeated[0]].create_error(
            f"frame {indices[repeated[0]]} has two rows: name each row's target, or use a file per target"
        )
    # A row for every frame is unambiguous whatever number the first frame has.
    if np.ptp(indices) + 1 == len(indices) == (frame_count or len(indices)):
        return AnnotatedSequence(name, polygons[order], frames, upright=upright)
    if indices.max() >= (limit := frame_count or _MAX_UNVERIFIED_FRAME_COUNT):
        raise table.rows[order[-1]].create_error(f"frame must be from 0 to {limit - 1}, got {indices.max()}")
    all_polygons = np.full((frame_count or indices.max() + 1, 4, 2), np.nan)
    all_polygons[indices] = polygons
    return AnnotatedSequence(name, all_polygons, frames, upright=upright, labeled_indices=tuple(indices.tolist()))


def read_flags(path: Path, frame_count: int) -> np.ndarray:
    """Reads one number per frame, from one line or many."""
    flags = np.concatenate([np.empty(0), *read_numbers(path)])
    if len(flags) != frame_count:
        raise InputError(f"{path} has {len(flags)} values for {frame_count} annotations")
    return flags
