"""Trains models with a frozen backbone on cached features, so that a repeated pair costs only the layers above it.

  python tools/joint_training.py --flagfile=experiments/igtrack_mobile.flags --cached_pairs=18000

It takes the flags of tftrack-train, but writes no checkpoints. tools/ablations.py trains its rows through this module.
"""

import contextlib
import dataclasses
import itertools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import tensorflow as tf
from absl import flags
from feature_cache import CROP_NAMES, FeatureCache

from tftrack.cli.dataclass_flags import define_flags, get_flag_values
from tftrack.cli.flagfiles import expand_flagfiles
from tftrack.cli.program import parse_settings, run_program
from tftrack.configs import MODEL_CONFIGS
from tftrack.configs.model import ModelConfig
from tftrack.errors import InputError
from tftrack.models import AGRCNN, ARCHITECTURES, TrackingModel
from tftrack.models.transfer import freeze_all_but_head
from tftrack.settings import override_fields
from tftrack.training.config import TrainingConfig
from tftrack.training.data.config import PairConfig
from tftrack.training.data.generator import Pair
from tftrack.training.optimizers import create_optimizer
from tftrack.training.run_record import describe_provenance
from tftrack.training.trainer import load_initial_weights

_CONFIG_CLASSES = [TrainingConfig, PairConfig, *MODEL_CONFIGS]
define_flags(_CONFIG_CLASSES, __name__)
_ARCHITECTURE = flags.DEFINE_string("architecture", "AGRCNN", "The model's class.")
_SET = flags.DEFINE_multi_string("set", [], "name=value: a tracking setting of the saved model.")
_MODEL_DIR = flags.DEFINE_string("model_dir", None, "The output directory of a single model.")
_CACHE_DIR = flags.DEFINE_string("cache_dir", "runs/features", "The directory of cached features: about 90 kB a pair.")
_CACHED_PAIRS = flags.DEFINE_integer("cached_pairs", 36_000, "Number of different pairs. A longer run repeats them.", 1)


def get_training_flags() -> list[str]:
    """Returns the training flags of the command line. Call it before `Recipe.read`, which resets them."""
    return [f"--{name}={value}" for name, value in get_flag_values(*_CONFIG_CLASSES).items()]


@dataclass(frozen=True)
class Recipe:
    """The parsed content of a training flagfile."""

    architecture: type[TrackingModel]
    model: ModelConfig
    training: TrainingConfig
    pairs: PairConfig
    tracking: dict[str, Any]

    @classmethod
    def read(cls, flagfile: Path, overrides: list[str]) -> "Recipe":
        for field in itertools.chain.from_iterable(map(dataclasses.fields, _CONFIG_CLASSES)):
            flags.FLAGS[field.name].unparse()
        flags.FLAGS["set"].unparse()
        flags.FLAGS(["", *expand_flagfiles([f"--flagfile={flagfile}"]), *overrides])
        return cls.from_flags()

    @classmethod
    def from_flags(cls) -> "Recipe":
        architecture = ARCHITECTURES[_ARCHITECTURE.value]
        config_classes = (architecture.config_class, TrainingConfig, PairConfig)
        configs = [override_fields(config_class(), get_flag_values(config_class)) for config_class in config_classes]
        return cls(architecture, *configs, parse_settings(_SET.value))

    @property
    def group_key(self) -> tuple[Any, ...]:
        """A key that is equal for recipes that can share their pairs and backbone features."""
        shared = [getattr(self.model, field.name) for field in dataclasses.fields(ModelConfig)]
        return (*shared, self.training, self.pairs)

    def create_model(self) -> TrackingModel:
        """Builds, compiles and initializes the model as `tftrack-train` does."""
        keras.utils.set_random_seed(self.training.seed)
        model = self.architecture(tracking=self.tracking, **dataclasses.asdict(self.model))
        model.build()
        if model.backbone.trainable_weights:
            raise InputError(f"frozen_layers must cover the whole backbone, got {self.model.frozen_layers}")
        if self.training.head_only:
            freeze_all_but_head(model)
        model.compile(create_optimizer(self.training, model.backbone))
        model.optimizer.build(model.trainable_variables)
        load_initial_weights(model, self.training)
        model.provenance = describe_provenance(self.training)
        return model


def main(argv: list[str]) -> None:
    if argv[1:] or not _MODEL_DIR.value:
        raise InputError(f"expected --model_dir and no positional argument, got {argv[1:]}")
    directory = Path(_MODEL_DIR.value).expanduser()
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"model_dir must be a new or empty directory, got {directory}")
    model = train_jointly({directory: Recipe.from_flags()})[directory]
    # Kernels that are rounded to half precision compress better in the weights file.
    model.set_weights([weight.astype("float16") if weight.ndim > 1 else weight for weight in model.get_weights()])
    model.save_to_preset(directory)


def train_jointly(recipes: Mapping[Path, Recipe]) -> dict[Path, TrackingModel]:
    """Trains a model for each recipe on the same batches. The recipes must have the same `group_key`."""
    models = {directory: recipe.create_model() for directory, recipe in recipes.items()}
    recipe, first_model = next(iter(recipes.values())), next(iter(models.values()))
    config = recipe.training
    pair_count = min(_CACHED_PAIRS.value, config.total_steps * config.batch_size)
    cache = FeatureCache(Path(_CACHE_DIR.value), first_model, config.train_data, recipe.pairs, pair_count)

    @tf.function(autograph=False)
    def train_step(batch: Pair) -> list[dict[str, tf.Tensor]]:
        with use_cached_features(list(models.values()), batch, share_fusion=config.head_only) as pair:
            return [model.train_step(pair) for model in models.values()]

    batches = cache.generate_batches(config.batch_size, config.seed)
    for epoch in range(config.epochs):
        for model in models.values():
            model.reset_metrics()
        for batch in itertools.islice(batches, config.steps_per_epoch):
            logs = train_step(batch)
        scores = (f"{path.name} {log['loss']:.3f}, {log['iou']:.3f}" for path, log in zip(models, logs, strict=True))
        print(f"Epoch {epoch + 1}/{config.epochs}, loss and IoU: {'; '.join(scores)}", file=sys.stderr, flush=True)
    for model in models.values():
        repetitions = f" pairs ({cache.pair_count:,} different ones)"
        model.provenance["trained_on"] = model.provenance["trained_on"].replace(" pairs", repetitions, 1)
    return models


@contextlib.contextmanager
def use_cached_features(models: list[TrackingModel], batch: Pair, share_fusion: bool = False) -> Iterator[Pair]:
    """Yields the pairs of a cached `batch` with blank crops, for which each backbone returns the cached features.

    Args:
        share_fusion: whether all AGRCNNs use the first one's fusion network, which then runs once.
    """
    config, level_count = models[0].config, len(models[0].backbone.outputs)
    pair, features = dict(batch), {}
    for name, size in zip(CROP_NAMES, (config.template_size, config.search_size), strict=True):
        features[size] = [tf.cast(pair.pop(f"{name}_{level}"), tf.float32) for level in range(level_count)]
        pair[name] = tf.zeros((batch["affine"].shape[0], size, size, 3), tf.uint8)
    with contextlib.ExitStack() as stack:
        for model in models:
            stack.enter_context(mock.patch.object(model.backbone, "call", lambda crop, **_: features[crop.shape[1]]))
        if share_fusion and isinstance(models[0], AGRCNN):
            fused = models[0](pair)["fused"]
            for model in models:
                stack.enter_context(mock.patch.object(model, "fuse_features", lambda *_: fused))
        yield pair


if __name__ == "__main__":
    run_program(main)
