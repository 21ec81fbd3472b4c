"""Splits a target's track at its marks, and finds each segment's results among the passes that were already tracked.

A pass is cached under everything that it depends on, so a cached result is always the one that a new run computes:

- A forward pass depends on its mark's frame and region, and on the result that the mark resolves to. A box takes its
  orientation from the previous segment's tracker, but four corners take only whole turns.
- A backward pass depends on its mark's forward pass, and on the previous segment.
"""

import bisect
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from weakref import WeakValueDictionary

import numpy as np

from tftrack.pipeline.backward import BackwardCorrection
from tftrack.pipeline.result_log import pack_results
from tftrack.pipeline.stored_pass import StoredPass
from tftrack.pipeline.targets import Target
from tftrack.tracking.result import Result

UNBOUNDED = sys.maxsize


@dataclass(eq=False)
class BackwardPass:
    """A backward correction, and the results that it has yielded."""

    correction: BackwardCorrection
    results: StoredPass
    is_finished: bool = False


@dataclass
class PassCache:
    """Finds passes by their inputs, for as long as a segment refers to them.

    Attributes:
        by_result: forward passes, by mark and the result that it resolved to.
        by_incoming: the same passes, by mark and `Segment.incoming`, which avoids resolving the mark again.
        by_mark: the last of them that each mark has used.
        backward: by `Segment.backward_key`.
    """

    by_result: WeakValueDictionary[Hashable, StoredPass] = field(default_factory=WeakValueDictionary)
    by_incoming: WeakValueDictionary[Hashable, StoredPass] = field(default_factory=WeakValueDictionary)
    by_mark: WeakValueDictionary[Hashable, StoredPass] = field(default_factory=WeakValueDictionary)
    backward: WeakValueDictionary[Hashable, BackwardPass] = field(default_factory=WeakValueDictionary)


class Segment:
    """The frames from one mark, `start`, to the next, `stop`. `link` sets the other attributes.

    Attributes:
        forward: the pass from the mark's region. Until `is_verified`, it is the last one that the mark has used.
        incoming: the previous segment's tracker's result in frame `start`, or None if it has none or not yet.
        is_incoming_known: whether `incoming` is final, given the previous segment's `forward`.
        stopped_result: the result of every frame, if the mark has no region.
        backward_key: identifies the backward pass. None unless the mark asks for one, and its inputs are ready.
    """

    def __init__(self, target: Target, start: int, stop: int) -> None:
        self.target, self.start, self.stop = target, start, stop
        self.has_region = start in target.regions
        self.mark_key = start, target.regions[start].tobytes() if self.has_region else target.stops[start]
        self.forward: StoredPass | None = None
        self.incoming: Result | None = None
        self.is_incoming_known = self.is_verified = False
        self.stopped_result: Result | None = None
        self.backward_key: Hashable = None
        self.backward: BackwardPass | None = None
        self._previous_forward: StoredPass | None = None

    def link(self, previous: "Segment | None", cache: PassCache) -> None:
        """Looks up the segment's passes, given the `previous` segment's."""
        follows_tracker = previous is not None and previous.has_region
        self._previous_forward = source = previous.forward if previous else None
        previous_end = source.next_index if source else 0
        if not self.has_region:
            last_result = previous.stopped_result if previous else None
            if source and previous_end >= self.start:
                last_result = source.read_cached_result(self.start - 1)
            self.stopped_result = self.target.get_stopped_result(self.start, last_result)
            return
        self.is_incoming_known = not follows_tracker or previous_end > self.start
        self.incoming = source.read_cached_result(self.start) if source and self.is_incoming_known else None
        verified_pass = cache.by_incoming.get(self._make_key(self.incoming)) if self.is_incoming_known else None
        self.is_verified = verified_pass is not None
        self.forward = verified_pass or cache.by_mark.get(self.mark_key)
        if self.forward:
            cache.by_mark[self.mark_key] = self.forward
        self.backward_key = None
        if self.start in self.target.backward_indices and self.forward and self.is_incoming_known:
            self.backward_key = self.forward.id, source and source.id, previous and previous.start
        self.backward = cache.backward.get(self.backward_key)

    def register_forward(self, result: Result, new_pass: StoredPass, cache: PassCache) -> None:
        """Records that the mark resolves to `result`, and uses `new_pass` unless a cached one starts with that."""
        self.forward = cache.by_result.setdefault(self._make_key(result), new_pass)
        cache.by_incoming[self._make_key(self.incoming)] = cache.by_mark[self.mark_key] = self.forward

    def create_correction(self) -> BackwardCorrection:
        forward, previous_forward, start = self.forward, self._previous_forward, self.start

        def read_forward(frame_index: int) -> Result | None:
            stored_pass = forward if frame_index == start else previous_forward
            return stored_pass.read_result(frame_index) if stored_pass else None

        return BackwardCorrection(self.target, start, 0, read_forward)

    @property
    def needs_start(self) -> bool:
        """Whether the mark must be resolved in its frame, before any update."""
        return self.has_region and (self.forward is None or (self.is_incoming_known and not self.is_verified))

    @property
    def needs_backward_pass(self) -> bool:
        is_finished = self.backward is not None and self.backward.is_finished
        return self.backward_key is not None and not (self.needs_start or is_finished)

    @property
    def forward_stop(self) -> int:
        """The frame before which the tracker stops. It also updates in the next region's frame, for `incoming`."""
        return self.stop + (self.stop in self.target.regions)

    def _make_key(self, result: Result | None) -> Hashable:
        return self.mark_key, result and (result.polygon.tobytes(), result.box.tobytes(), result.angle)


class SegmentedTrack:
    """A target's segments, in frame order."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.segments = [Segment(target, start, stop) for start, stop in pairwise([*target.mark_indices, UNBOUNDED])]

    def link(self, cache: PassCache) -> None:
        for previous, segment in pairwise([None, *self.segments]):
            assert segment is not None
            segment.link(previous, cache)

    def read_records(self, start: int, stop: int, dtype: np.dtype) -> np.ndarray:
        """Returns a record for each of the frames `start` to `stop` - 1. Its time is NaN unless it was tracked."""
        records = pack_results(np.nan, [None], dtype).repeat(stop - start)
        for layer_start, layer_stop, content in self._list_layers(start, stop):
            low, high = max(layer_start, start), min(layer_stop, stop)
            if low >= high:
                continue
            if isinstance(content, StoredPass):
                records[low - start : high - start] = content.read_records(low, high)
            else:
                records[low - start : high - start] = pack_results(np.nan, [content], dtype)
        return records

    def _list_layers(self, start: int, stop: int) -> Iterator[tuple[int, int, StoredPass | Result]]:
        """Yields the ranges that may overlap `start` to `stop`, and their content. A later one replaces an earlier."""
        first, last = (bisect.bisect_right(self.target.mark_indices, index) for index in (start, stop))
        for segment in self.segments[max(0, first - 1) : last + 1]:
            if segment.forward:
                yield segment.start, min(segment.stop, segment.forward.next_index), segment.forward
            if segment.stopped_result:
                yield segment.start, segment.stop, segment.stopped_result
            if segment.backward:
                yield segment.backward.correction.first_index, segment.start, segment.backward.results


def read_records(tracks: Sequence[SegmentedTrack], start: int, stop: int, dtype: np.dtype) -> np.ndarray:
    """Returns the (frames, targets) records of the frames `start` to `stop` - 1."""
    return np.stack([track.read_records(start, stop, dtype) for track in tracks], axis=1)
