"""Finds the frame ranges in which a track is most likely to be wrong."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from tftrack.pipeline.result_log import get_record_dtype, pack_results
from tftrack.pipeline.targets import Target
from tftrack.regions import affine_to_polygon
from tftrack.regions.overlap import polygon_iou
from tftrack.tracking.result import Result

LOST, LOW_SCORE, JUMP, REDETECTION, MERGE = "lost", "low score", "jump", "re-detection", "merge"
LOW_SCORE_THRESHOLD = 0.5
JUMP_THRESHOLD = 0.75  # The center's displacement in one frame, and its change since the last, in target sizes.
MERGE_IOU_THRESHOLD = 0.6
MIN_FRAME_COUNTS = {LOW_SCORE: 3, MERGE: 10}  # Motion blur and targets that only cross last fewer frames.
MAX_GAP = 10  # Ranges with at most this many frames between them are joined.
CONTEXT_FRAME_COUNT = 2  # The earlier frames that a frame's flags depend on.
MAX_LISTED_RANGES = 30
_BLOCK_FRAME_COUNT = 256


@dataclass(frozen=True, order=True)
class SuspectRange:
    """Frames `first_index` to `last_index`, inclusive, of the target `name`. A merge also has an `other_name`."""

    first_index: int
    last_index: int
    name: str
    reason: str
    other_name: str | None = None

    def __str__(self) -> str:
        frames = f"frames {self.first_index} to {self.last_index}"
        if self.first_index == self.last_index:
            frames = f"frame {self.first_index}"
        return f"{self.name!r}, {frames}: {self.describe_reason()}"

    def describe_reason(self) -> str:
        return self.reason if self.other_name is None else f"{self.reason} with {self.other_name!r}"


class SuspectDetector:
    """Finds the suspect ranges of consecutive frames from `first_index`, and buffers only one block of results."""

    def __init__(self, targets: Sequence[Target], first_index: int) -> None:
        self._targets, self._next_index = targets, first_index
        self._block: list[Sequence[Result | None]] = [[None] * len(targets)] * CONTEXT_FRAME_COUNT
        self._ranges: list[SuspectRange] = []

    def update(self, results: Sequence[Result | None]) -> None:
        self._block.append(results)
        if len(self._block) == _BLOCK_FRAME_COUNT:
            self._flush_block()

    def find_ranges(self) -> list[SuspectRange]:
        self._flush_block()
        return select_ranges(self._ranges)

    def _flush_block(self) -> None:
        flat_results = [result for results in self._block for result in results]
        records = pack_results(0, flat_results, get_record_dtype(has_corners=False)).reshape(len(self._block), -1)
        self._ranges += find_block_ranges(self._targets, self._next_index, records)
        self._next_index += len(records) - CONTEXT_FRAME_COUNT
        del self._block[:-CONTEXT_FRAME_COUNT]


def find_block_ranges(targets: Sequence[Target], first_index: int, records: np.ndarray) -> list[SuspectRange]:
    """Returns every range of consecutive flagged frames in a block, for `select_ranges`.

    Args:
        records: (frames, targets) result records, from `CONTEXT_FRAME_COUNT` frames before `first_index`.
    """
    ranges = []
    for name, reason, other_name, flags in _flag_frames(targets, first_index, records):
        edges = first_index + np.flatnonzero(np.diff(flags, prepend=False, append=False))
        ranges += [SuspectRange(a, b - 1, name, reason, other_name) for a, b in edges.reshape(-1, 2).tolist()]
    return ranges


def select_ranges(block_ranges: Iterable[SuspectRange]) -> list[SuspectRange]:
    """Joins the ranges of adjacent blocks, drops short ranges, and then joins nearby ones. Returns them sorted."""
    long_ranges = [
        each
        for each in _join_ranges(block_ranges, max_gap=0)
        if each.last_index - each.first_index + 1 >= MIN_FRAME_COUNTS.get(each.reason, 1)
    ]
    return _join_ranges(long_ranges, MAX_GAP)


def format_ranges(ranges: Iterable[SuspectRange]) -> list[str]:
    """Returns the lines that list `ranges`. A target's nearby ranges share a line, whatever their reasons."""
    groups: list[list[SuspectRange]] = []
    open_groups: dict[str, tuple[int, list[SuspectRange]]] = {}
    for each in sorted(ranges):
        last_index, group = open_groups.get(each.name, (-1, []))
        if not group or each.first_index > last_index + MAX_GAP + 1:
            groups.append(group := [])
        group.append(each)
        open_groups[each.name] = max(last_index, each.last_index), group
    lines = []
    for group in groups[:MAX_LISTED_RANGES]:
        reasons = ", ".join(dict.fromkeys(each.describe_reason() for each in group))
        last_index = max(each.last_index for each in group)
        lines.append(f"  {SuspectRange(group[0].first_index, last_index, group[0].name, reasons)}")
    if len(groups) > MAX_LISTED_RANGES:
        lines.append(f"  and {len(groups) - MAX_LISTED_RANGES} more, which tftrack-review shows")
    return ["Suspect frames:", *lines] if lines else ["No suspect frames"]


def _flag_frames(
    targets: Sequence[Target], first_index: int, records: np.ndarray
) -> Iterator[tuple[str, str, str | None, np.ndarray]]:
    """Yields a target's name, a reason, the other target of a merge, and a Boolean per frame from `first_index`."""
    current, previous = slice(CONTEXT_FRAME_COUNT, None), slice(CONTEXT_FRAME_COUNT - 1, -1)
    frame_indices = np.arange(first_index, first_index + len(records) - CONTEXT_FRAME_COUNT)
    is_visible = records["present"] & ~records["lost"]
    affines = records["affine"]
    for index, target in enumerate(targets):
        is_lost, visible = records["lost"][:, index], is_visible[:, index]
        is_tracked = visible[current] & ~np.isin(frame_indices, list(target.regions))
        yield target.name, LOST, None, is_lost[current] & ~target.is_absent(frame_indices)
        yield target.name, LOW_SCORE, None, is_tracked & (records["score"][current, index] < LOW_SCORE_THRESHOLD)
        yield target.name, REDETECTION, None, is_tracked & is_lost[previous]
        yield target.name, JUMP, None, is_tracked & _flag_jumps(affines[:, index], visible)
    for a, b in combinations(range(len(targets)), 2):
        is_candidate = is_visible[current, a] & is_visible[current, b]
        yield (
            targets[a].name,
            MERGE,
            targets[b].name,
            _flag_overlaps(affines[current, a], affines[current, b], is_candidate),
        )


def _flag_jumps(affines: np.ndarray, is_visible: np.ndarray) -> np.ndarray:
    """Flags the frames from the third whose displacement is large, and is not explained by a constant velocity."""
    steps = np.diff(affines[:, :, 2], axis=0) * (is_visible[1:] & is_visible[:-1])[:, None]
    distances = np.minimum(np.hypot(*steps[1:].T), np.hypot(*np.diff(steps, axis=0).T))
    return distances > JUMP_THRESHOLD * np.sqrt(np.abs(np.linalg.det(affines[1:-1, :, :2])))


def _flag_overlaps(first: np.ndarray, second: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    # Parallelograms above the IoU threshold contain each other's centers, which is cheap to test in all frames.
    half_extents = np.minimum(*(np.abs(affines[..., :2]).sum(-1) for affines in (first, second))) / 2
    flags = is_candidate & (np.abs(first[..., 2] - second[..., 2]) <= half_extents).all(-1)
    for index in np.flatnonzero(flags):
        flags[index] = polygon_iou(*(affine_to_polygon(each[index]) for each in (first, second))) > MERGE_IOU_THRESHOLD
    return flags


def _join_ranges(ranges: Iterable[SuspectRange], max_gap: int) -> list[SuspectRange]:
    """Joins the ranges that have the same targets and reason, and at most `max_gap` frames between them."""
    joined: dict[tuple[str, str, str | None], list[SuspectRange]] = {}
    for each in sorted(ranges):
        group = joined.setdefault((each.name, each.reason, each.other_name), [])
        if group and each.first_index <= group[-1].last_index + max_gap + 1:
            group[-1] = replace(group[-1], last_index=each.last_index)
        else:
            group.append(each)
    return sorted(each for group in joined.values() for each in group)
