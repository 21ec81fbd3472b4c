"""A training run, from settings to a model directory."""

import contextlib
import importlib.util
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras

from tftrack import presets
from tftrack.atomic import lock_output
from tftrack.errors import InputError
from tftrack.models import TrackingModel, find_architecture
from tftrack.models.backbones import PortedConv, load_imagenet
from tftrack.models.base import use_dtype_policy
from tftrack.models.transfer import HEAD_NAMES, freeze_all_but_head, transfer_weights
from tftrack.training.callbacks import CheckpointSaver, ProgressLogger, SummaryWriter
from tftrack.training.config import TrainingConfig
from tftrack.training.data.config import PairConfig
from tftrack.training.distribution import get_distribution
from tftrack.training.input_pipeline import InputPipeline
from tftrack.training.optimizers import create_optimizer, get_step_count
from tftrack.training.run_record import describe_provenance, read_run_record, validate_unchanged, write_run_record


def train(
    architecture: type[TrackingModel] | None,
    model_settings: Mapping[str, Any],
    config: TrainingConfig,
    pair_config: PairConfig,
    model_dir: str | os.PathLike[str],
    workers: int = 0,
    report: Callable[[str], None] = print,
    verbose: int = 1,
    saved_model: bool = True,
    export_context: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
    xla: bool = True,
) -> TrackingModel:
    """Trains a model and saves it to `model_dir`, which is locked meanwhile. Resumes an unfinished run there.

    Args:
        architecture: the model class. None selects that of `config.init_from`, or else AGRCNN.
        model_settings: keyword arguments of the model, which override those of `config.init_from`.
        workers: the number of processes that generate pairs. With 0, this process generates them.
        report: receives status messages.
        verbose: 0 for no progress output, 1 for a progress bar, 2 for log lines.
        saved_model: whether to also write a SavedModel to `model_dir/saved_model`.
        export_context: returns the context in which the model is converted and written.
        xla: whether Keras may compile the training step with XLA, as it does on a GPU.
    """
    model_dir, distribution = Path(model_dir).expanduser(), get_distribution()
    if not distribution.is_chief:
        report, verbose = lambda _: None, 0
    with lock_output(model_dir, is_directory=True) if distribution.is_chief else contextlib.nullcontext():
        with use_dtype_policy(config.precision):
            trainer = _Trainer(architecture, model_settings, config, pair_config, model_dir, xla)
            trainer.fit_model(workers, report, verbose)
        if keras.backend.backend() != "tensorflow":
            report("Training is complete. To export the model, repeat the command with KERAS_BACKEND=tensorflow.")
        elif distribution.is_chief:
            with export_context():
                trainer.model.save_to_preset(model_dir)
                if saved_model:
                    trainer.model.export_tracker(model_dir / "saved_model")
            report(f"Saved the model. Track with it: tftrack-track VIDEO --box=x,y,w,h --model={model_dir}")
    return trainer.model


def load_initial_weights(model: TrackingModel, config: TrainingConfig) -> None:
    """Loads the first of `init_from`, `weights_from`, `backbone_from` and `backbone_weights` into a built model."""
    if config.init_from:
        model.load_preset_weights(config.init_from)
    elif source := config.weights_from or config.backbone_from:
        stored = presets.locate_model(source).config
        if (backbone := stored["model"]["backbone"]) != model.config.backbone:
            name = "weights_from" if config.weights_from else "backbone_from"
            raise InputError(f"{name}={source} has the backbone {backbone}, got {model.config.backbone}")
        source_model = find_architecture(stored["architecture"]).from_preset(source)
        if config.weights_from:
            transfer_weights(source_model, model, HEAD_NAMES if config.head_only else ())
        else:
            model.backbone.set_weights(source_model.backbone.get_weights())
    elif config.backbone_weights != "random":
        file = None if config.backbone_weights == "imagenet" else config.backbone_weights
        load_imagenet(model.backbone, model.config.backbone, file)


class _Trainer:
    """Holds a compiled model with its initial weights, or with those of the checkpoint in `model_dir`."""

    def __init__(
        self,
        architecture: type[TrackingModel] | None,
        model_settings: Mapping[str, Any],
        config: TrainingConfig,
        pair_config: PairConfig,
        model_dir: Path,
        xla: bool,
    ) -> None:
        self.config, self.pair_config, self.model_dir = config, pair_config, model_dir
        self.distribution = distribution = get_distribution()
        self.replica_batch_size, remainder = divmod(config.batch_size, distribution.replica_count)
        if remainder:
            raise InputError(f"batch_size must be divisible among {distribution.description}, got {config.batch_size}")
        if record := read_run_record(model_dir):
            validate_unchanged(model_dir, record["training"] | record["pairs"], asdict(config) | asdict(pair_config))
        base_name, base_settings = _read_base_settings(config.init_from, record)
        architecture = architecture or find_architecture(base_name)
        defaults = base_settings if architecture.__name__ == base_name else {}
        tracking = defaults.get("tracking", {}) | model_settings.get("tracking", {})
        keras.utils.set_random_seed(config.seed)
        with distribution.scope():
            self.model = model = architecture(**{**defaults, **model_settings, "tracking": tracking})
            if record:
                stored = {"architecture": record["architecture"], **record["model"]}
                validate_unchanged(model_dir, stored, {"architecture": architecture.__name__, **asdict(model.config)})
            model.build()
            if config.train_depthwise:
                _unfreeze_depthwise_kernels(model.backbone)
            if config.head_only:
                freeze_all_but_head(model)
            model.compile(create_optimizer(config, model.backbone), jit_compile="auto" if xla else False)
            model.optimizer.build(model.trainable_variables)
        self.checkpoint_saver = CheckpointSaver(model_dir, distribution)
        if not self.checkpoint_saver.restore_checkpoint(model):
            load_initial_weights(model, config)
        model.provenance = record.get("provenance") or describe_provenance(config)

    def fit_model(self, worker_count: int, report: Callable[[str], None], verbose: int) -> None:
        """Runs the remaining steps."""
        model, config, distribution, batch_size = self.model, self.config, self.distribution, self.replica_batch_size
        if (step := get_step_count(model)) >= config.total_steps:
            return
        inputs = InputPipeline(config.train_data, model, self.pair_config, report)
        for source in inputs.unsplit_sources:
            report(f"{source} has too few sequences for a validation split: val_iou includes training frames.")
        validation_count = math.ceil(config.validation_pairs / config.batch_size) * config.batch_size
        validation_pairs = inputs.generate_validation_pairs(validation_count)
        callbacks: list[keras.callbacks.Callback] = [self.checkpoint_saver, ProgressLogger(config)]
        if distribution.is_chief:
            write_run_record(self.model_dir, self._create_record())
            if importlib.util.find_spec("tensorflow"):
                callbacks.append(SummaryWriter(self.model_dir / "logs", validation_pairs))
        action = f"Resuming from step {step}" if step else "Training"
        report(f"{action} on {distribution.description}, in {config.precision}.")

        # JAX needs a fixed list of trainable variables, so there only the optimizer freezes the backbone.
        layers = [layer for layer in model.backbone.layers if layer.trainable_weights]
        freezable = [*layers, *model.backbone.trainable_weights] if keras.backend.backend() == "tensorflow" else []
        # Each iteration fits the rest of an interrupted epoch, the frozen epochs, or the remaining epochs.
        while (step := get_step_count(model)) < config.total_steps:
            epoch, completed_steps = divmod(step, config.steps_per_epoch)
            is_frozen = epoch < config.frozen_epochs
            for layer_or_weight in freezable:
                layer_or_weight.trainable = not is_frozen
            end_epoch = min(config.frozen_epochs, config.epochs) if is_frozen else config.epochs
            epochs = range(epoch, epoch + 1 if completed_steps else end_epoch)
            step_count = config.steps_per_epoch - completed_steps
            with inputs.open_stream(batch_size, worker_count, config.seed, step, distribution.rank) as stream:
                distribution.fit_model(
                    model, stream.to_dataset(), validation_pairs, batch_size, epochs, step_count, callbacks, verbose
                )
        for layer_or_weight in freezable:
            layer_or_weight.trainable = True

    def _create_record(self) -> dict[str, Any]:
        return {
            "architecture": type(self.model).__name__,
            "model": asdict(self.model.config),
            "tracking": asdict(self.model.tracking),
            "provenance": dict(self.model.provenance),
            "training": asdict(self.config),
            "pairs": asdict(self.pair_config),
        }


def _unfreeze_depthwise_kernels(backbone: keras.Model) -> None:
    """Makes the kernels trainable after building, which preserves the order of the weights in stored files."""
    for layer in backbone.layers:
        if isinstance(layer, PortedConv) and layer.filters is None and layer.trainable:
            layer.kernel.trainable = True
            if keras.backend.backend() == "tensorflow":
                # The gradient tape reads the flag of each replica's `tf.Variable`, which has no public setter.
                for variable in getattr(layer.kernel.value, "values", [layer.kernel.value]):
                    variable._trainable = True


def _read_base_settings(init_from: str, record: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Returns the default architecture and its default keyword arguments, which are those of `init_from`.

    A resumed run takes them from its `record`, because `init_from` may have been updated or deleted since.
    """
    if not init_from:
        return "AGRCNN", {}
    if record.get("tracking") is not None:
        return record["architecture"], record["model"] | {"tracking": record["tracking"]}
    base = presets.locate_model(init_from)
    name = base.config["architecture"]
    settings = base.get_model_arguments()
    # A migrated record has the model's settings, but no tracking settings.
    return name, settings | (record["model"] if record.get("architecture") == name else {})
