"""Stores training pairs on disk, with the features of a frozen backbone in place of their crops.

Generating a pair and running the backbone on it cost more than a training step of a light head.
"""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import trange

from tftrack.atomic import atomic_open
from tftrack.models import TrackingModel
from tftrack.regions.crop_geometry import CropConfig
from tftrack.training.data.config import PairConfig
from tftrack.training.data.generator import Pair
from tftrack.training.input_pipeline import InputPipeline

CROP_NAMES = ("template", "search")
SHARD_SIZE = 2000  # Pairs.
_BATCH_SIZE = 20  # Divides `SHARD_SIZE`.
_UNUSED_KEYS = ("mask", "template_mask")  # Neither paper has a mask loss.


class FeatureCache:
    """The first `pair_count` pairs, rounded up to whole shards, of a stream that depends on no training seed.

    A pair has the keys of `TrackingModel`, but `template_N` and `search_N`, the float16 features of level N, replace
    the crops. Shards that exist under `root` are reused if the data, the crops and the backbone's weights are equal.
    """

    def __init__(
        self, root: Path, model: TrackingModel, train_data: tuple[str, ...], config: PairConfig, pair_count: int
    ) -> None:
        crop_settings = [getattr(model.config, field.name) for field in dataclasses.fields(CropConfig)]
        digest = hashlib.sha256(repr((train_data, config, crop_settings)).encode())
        for weight in model.backbone.get_weights():
            digest.update(weight.astype("float16").tobytes())  # A preset may store its weights in half precision.
        directory = root / digest.hexdigest()[:16]
        paths = [directory / f"{index}.npy" for index in range(-(-pair_count // SHARD_SIZE))]
        if missing_paths := [path for path in paths if not path.exists()]:
            pipeline = InputPipeline(train_data, model, config)
            # The index of the first missing shard seeds the stream, so an extended cache repeats no pair.
            with pipeline.open_stream(_BATCH_SIZE, 0, seed=0, step=int(missing_paths[0].stem)) as stream:
                _write_shards(missing_paths, _extract_features(model, iter(stream.to_dataset())))
        self._shards = [np.load(path, mmap_mode="r") for path in paths]
        self.pair_count = SHARD_SIZE * len(paths)

    def generate_batches(self, batch_size: int, seed: int) -> Iterator[Pair]:
        """Yields batches without end. Each pass over the pairs has another order."""
        rng = np.random.default_rng(seed)
        indices = itertools.chain.from_iterable(rng.permutation(self.pair_count).tolist() for _ in itertools.count())
        while True:
            positions = (divmod(index, SHARD_SIZE) for index in itertools.islice(indices, batch_size))
            records = [self._shards[shard_index][row] for shard_index, row in positions]
            yield {name: np.stack([record[name] for record in records]) for name in records[0].dtype.names}


def _extract_features(model: TrackingModel, batches: Iterator[dict[str, tf.Tensor]]) -> Iterator[Pair]:
    @tf.function(autograph=False)
    def replace_crops(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return {name: values for name, values in batch.items() if name not in CROP_NAMES + _UNUSED_KEYS} | {
            f"{name}_{level}": tf.cast(features, tf.float16)
            for name in CROP_NAMES
            for level, features in enumerate(model.backbone(tf.cast(batch[name], tf.float32)))
        }

    for batch in batches:
        yield {name: values.numpy() for name, values in replace_crops(batch).items()}


def _write_shards(paths: list[Path], batches: Iterator[Pair]) -> None:
    """Writes one record per pair, so that reading a random pair is one contiguous read."""
    for path in paths:
        records = []
        for _ in trange(SHARD_SIZE // _BATCH_SIZE, desc=f"Caching shard {path.stem}", unit="batch", disable=None):
            batch = next(batches)
            record_type = [(name, values.dtype, values.shape[1:]) for name, values in sorted(batch.items())]
            records.append(np.rec.fromarrays([values for _, values in sorted(batch.items())], record_type))
        with atomic_open(path, "wb") as file:
            np.save(file, np.concatenate(records))
