"""Draws samples from weighted data sets, and keeps the decoded patches in a bounded buffer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tftrack.datasets.index import Index
from tftrack.datasets.loading import MAX_UNREADABLE_FRACTION
from tftrack.errors import InputError
from tftrack.training.data import patches, synthetic
from tftrack.training.data.config import PairConfig
from tftrack.training.data.patches import ObjectPatch

_INITIAL_SAMPLE_COUNT = 16
_MIN_SAMPLE_COUNT_FOR_REUSE = 300
_CAPACITY = 2500
_LOAD_PROBABILITY = 0.3  # Decoding costs at least as much as compositing, so a sample serves three clips on average.
_MAX_LOAD_ATTEMPTS = 200
_MAX_NEXT_FRAME_GAP = 2
_NEIGHBOR_COUNT = 12
_UNREADABLE_MARGIN = 10  # Files, so that a few early failures do not exceed `MAX_UNREADABLE_FRACTION` of the reads.


@dataclass(frozen=True)
class WeightedSource:
    """The sequences at `indices` of one data set, or synthetic images if `sequences` is None."""

    weight: float = 1.0
    sequences: Index | None = None
    indices: Sequence[int] = ()


class Sample(NamedTuple):
    """A target's appearance in the three frames of a clip. A still has the same patch in all of them."""

    template: ObjectPatch
    search: ObjectPatch
    next_search: ObjectPatch


class SampleBuffer:
    """Holds decoded samples, which serve as targets, backgrounds and distractors.

    Args:
        max_size: √(area) in pixels to which larger targets are downscaled.
        on_skip: receives the error message of each unreadable file, once.
    """

    def __init__(
        self,
        sources: Sequence[WeightedSource],
        max_size: float,
        config: PairConfig,
        rng: np.random.Generator,
        on_skip: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.sources, self.max_size, self.config, self.rng, self.on_skip = sources, max_size, config, rng, on_skip
        weights = np.array([source.weight for source in sources])
        self.source_probabilities = weights / weights.sum()
        self.read_counts, self.read_errors = [0] * len(sources), [set[str]() for _ in sources]
        self.samples: list[Sample] = []
        self.descriptors = np.zeros((_CAPACITY, patches.DESCRIPTOR_LENGTH), np.float32)
        self.squared_norms = np.zeros(_CAPACITY, np.float32)
        self.sequence_ids = np.zeros(_CAPACITY, int)
        for _ in range(_INITIAL_SAMPLE_COUNT):
            self._load_sample()

    def sample_index(self) -> int:
        """Returns the index in `samples` of the next clip's target."""
        if len(self.samples) < _MIN_SAMPLE_COUNT_FOR_REUSE or self.rng.random() < _LOAD_PROBABILITY:
            return self._load_sample()
        return int(self.rng.integers(len(self.samples)))

    def sample_other(self, index: int) -> ObjectPatch:
        """Returns a random patch of another object than the sample at `index`."""
        return self.samples[self.rng.choice(self._find_other_indices(index))].template

    def sample_similar(self, index: int, count: int) -> list[ObjectPatch]:
        """Returns `count` patches of other objects, from the nearest neighbors of the sample at `index`."""
        if not count:
            return []
        size, candidates = len(self.samples), self._find_other_indices(index)
        distances = self.squared_norms[:size] - 2 * np.einsum("ij,j", self.descriptors[:size], self.descriptors[index])
        order = np.argpartition(distances[candidates], min(_NEIGHBOR_COUNT, len(candidates) - 1))
        return [self.samples[other].template for other in self.rng.choice(candidates[order[:_NEIGHBOR_COUNT]], count)]

    def _find_other_indices(self, index: int) -> np.ndarray:
        """Excludes the target's own sequence if there is another: the target at another time is no distractor."""
        indices = np.flatnonzero(self.sequence_ids[: len(self.samples)] != self.sequence_ids[index])
        return indices if len(indices) else np.delete(np.arange(len(self.samples)), index)

    def _load_sample(self) -> int:
        """Decodes a random sample into the buffer and returns its index."""
        failure = f"the training data has no target that is at least {patches.MIN_TARGET_SIDE} pixels wide and high"
        for _ in range(_MAX_LOAD_ATTEMPTS):
            source_index = self.rng.choice(len(self.sources), p=self.source_probabilities)
            source = self.sources[source_index]
            position = int(self.rng.integers(2**30 if source.sequences is None else len(source.indices)))
            self.read_counts[source_index] += 1
            try:
                template, search, next_search = self._read_patches(source, position)
            except InputError as error:
                self._record_read_error(source_index, failure := str(error))
                continue
            if template and search and next_search:
                break
        else:
            raise InputError(failure)
        index = len(self.samples) if len(self.samples) < _CAPACITY else int(self.rng.integers(_CAPACITY))
        self.samples[index : index + 1] = [Sample(template, search, next_search)]
        self.sequence_ids[index] = position * len(self.sources) + source_index
        self.descriptors[index] = template.compute_descriptor()
        self.squared_norms[index] = np.square(self.descriptors[index]).sum()
        return index

    def _record_read_error(self, source_index: int, message: str) -> None:
        """Counts an unreadable file, and raises `InputError` if its source has too many."""
        errors, read_count = self.read_errors[source_index], self.read_counts[source_index]
        if message in errors:
            return
        errors.add(message)
        # The first limit applies to small data sets, and the second stops a large, broken one early.
        frame_count = len(self.sources[source_index].sequences.polygons)  # type: ignore[union-attr]
        limit = min(MAX_UNREADABLE_FRACTION * frame_count, MAX_UNREADABLE_FRACTION * read_count + _UNREADABLE_MARGIN)
        if len(errors) > limit:
            raise InputError(
                f"over {MAX_UNREADABLE_FRACTION:.0%} of a training set is unreadable "
                f"({len(errors)} of {read_count} reads failed): {message}"
            )
        self.on_skip(message)

    def _read_patches(self, source: WeightedSource, position: int) -> list[ObjectPatch | None]:
        """Returns the patches of a `Sample`, with None where the target is missing or too small."""
        rng = self.rng
        if source.sequences is None:
            return [patches.sample_patch(*synthetic.generate_image(rng), self.max_size, rng)] * 3
        sequence = source.sequences[source.indices[position]]
        labeled = np.flatnonzero(sequence.present)
        if not len(labeled):
            return [None] * 3
        if len(sequence) == 1 and (mask := sequence.mask(0)) is not None:
            return [patches.sample_patch(sequence.frame(0), mask, self.max_size, rng)] * 3
        template_index = int(rng.choice(labeled))
        gaps = np.abs(labeled - template_index)
        candidates = labeled[(gaps > 0) & (gaps <= self.config.frame_gap)]
        search_index = next_index = int(rng.choice(candidates)) if len(candidates) else template_index
        if self.config.memory_frame_probability:
            next_index = int(rng.choice(labeled[np.abs(labeled - search_index) <= _MAX_NEXT_FRAME_GAP]))
        frame_indices = (template_index, search_index, next_index)
        # In ascending order, a video is decoded in one pass.
        frames = {index: sequence.frame(index) for index in sorted(set(frame_indices))}
        indices = list(dict.fromkeys(frame_indices))
        images, masks = [frames[index] for index in indices], [sequence.mask(index) for index in indices]
        known_masks = [mask for mask in masks if mask is not None and mask.any()]
        if len(known_masks) == len(masks):
            track = patches.sample_track_patches(images, known_masks, self.max_size, rng)
        else:
            annotations = zip(images, masks, sequence.polygons[indices], strict=True)
            track = [patches.extract_patch(*annotation, self.max_size) for annotation in annotations]
        return [track[indices.index(index)] for index in frame_indices]
