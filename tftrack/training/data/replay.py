"""Batch replay: several training steps on each generated batch, for a device that outruns the pair generator."""

import collections
import itertools
import math
from collections.abc import Iterator

import cv2
import numpy as np

from tftrack.regions.convert import FLIP_SIGNS
from tftrack.training.data.generator import Pair
from tftrack.training.data.photometric import sample_color_transform

_MIN_STEP_DISTANCE = 16  # Between two uses of a batch. The buffer holds about as many batches.
_COLOR_STRENGTH = 0.08
_SEARCH_AFFINE_KEYS = ("affine", "prior", "history", "memory_affine")


def replay_batches(batches: Iterator[Pair], replay_count: int, rng: np.random.Generator) -> Iterator[Pair]:
    """Yields each batch `replay_count` times. Repetitions are recolored, and each mirrors the previous use."""
    delay = math.ceil(_MIN_STEP_DISTANCE / replay_count)  # In generated batches.
    recent = collections.deque[Pair](maxlen=delay * (replay_count - 1) + 1)
    for batch in batches:
        recent.appendleft(batch)
        yield batch
        for repetition, earlier in enumerate(itertools.islice(recent, delay, None, delay), 1):
            yield recolor_batch(mirror_batch(earlier) if repetition % 2 else earlier, rng)


def mirror_batch(batch: Pair) -> Pair:
    """Flips the crops of a batch horizontally, with all their labels."""
    template_size, search_size = batch["template"].shape[2], batch["search"].shape[2]
    mirrored = batch | {"view": batch["view"] * FLIP_SIGNS[:, :2]}
    for name in ("template", "search", "template_mask", "mask"):
        rows = batch[name].reshape(-1, *batch[name].shape[2:])
        mirrored[name] = cv2.flip(rows, 1).reshape(batch[name].shape)
    for name in batch.keys() & {"template_affine", *_SEARCH_AFFINE_KEYS}:
        mirrored[name] = batch[name] * FLIP_SIGNS
        mirrored[name][..., 0, 2] += template_size if name == "template_affine" else search_size
    # `box` is in view coordinates, whose origin moves to the crop's other top corner.
    mirrored["box"] = box = batch["box"].copy()
    box[:, 0] = -box[:, 0] - box[:, 2]
    box[:, :2] += search_size * mirrored["view"][:, :, 0]
    return mirrored


def recolor_batch(batch: Pair, rng: np.random.Generator) -> Pair:
    """Applies a random color transform per clip, so that a template, its search crop and its memory frame agree."""
    clip_ids = (batch["sample_id"] // 2).tolist() if "sample_id" in batch else range(len(batch["search"]))
    transforms = {clip_id: sample_color_transform(_COLOR_STRENGTH, rng)[:3] for clip_id in dict.fromkeys(clip_ids)}
    crops = {name: np.empty_like(batch[name]) for name in ("template", "search")}
    for name, (index, clip_id) in itertools.product(crops, enumerate(clip_ids)):
        cv2.transform(batch[name][index], transforms[clip_id], crops[name][index])
    return batch | crops
