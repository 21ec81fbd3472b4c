"""Keras callbacks of a training run: checkpoints, progress output and TensorBoard summaries."""

import math
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

import keras
import numpy as np

from tftrack.atomic import commit_file
from tftrack.errors import InputError
from tftrack.training.config import TrainingConfig
from tftrack.training.data.generator import Pair
from tftrack.training.data.visualization import draw_pairs
from tftrack.training.distribution import Distribution
from tftrack.training.optimizers import get_step_count

_CHECKPOINT_INTERVAL_SECONDS = 120
_LOG_INTERVAL_SECONDS = 5
_MIN_LOSS_SCALE = 2.0**-10  # The scale halves at each overflow, so below this every step overflows.
_SUMMARY_PAIR_COUNT = 16


class CheckpointSaver(keras.callbacks.Callback):
    """Saves after each epoch and periodically, and stops a diverged run before it replaces a valid checkpoint."""

    def __init__(self, model_dir: Path, distribution: Distribution) -> None:
        super().__init__()
        self.path = model_dir / "checkpoints" / "latest.weights.h5"
        self.distribution = distribution
        self.last_save_time = time.monotonic()

    def restore_checkpoint(self, model: keras.Model) -> bool:
        """Loads the checkpoint into a model whose optimizer is built. Returns False if there is none."""
        exists = self.path.exists()
        if 0 < self.distribution.reduce_mean(exists) < 1:
            raise InputError(f"{self.path} exists on only some machines: model_dir must be on a shared file system")
        if exists:
            try:
                model.load_weights(self.path)
            except (OSError, ValueError, KeyError) as error:
                raise InputError(f"{self.path} is corrupt or from another model: delete it to restart") from error
        return exists

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            self._raise_divergence_error()
        # Saving is a collective operation, so all machines must take the same decision.
        if self.distribution.reduce_mean(time.monotonic() - self.last_save_time > _CHECKPOINT_INTERVAL_SECONDS):
            self._save_checkpoint()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # Only the validation loss reflects the epoch's last update.
        if not math.isfinite(logs["val_loss"]):
            self._raise_divergence_error()
        self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        is_finite = all(np.isfinite(weight).all() for weight in self.model.get_weights())
        loss_scale = getattr(self.model.optimizer, "dynamic_scale", None)
        if not is_finite or loss_scale is not None and loss_scale.numpy() < _MIN_LOSS_SCALE:
            self._raise_divergence_error()
        if self.distribution.is_chief:
            # A fixed name, so that the next save replaces what a killed one left.
            temporary_path = self.path.with_name("unfinished.weights.h5")
            temporary_path.parent.mkdir(parents=True, exist_ok=True)
            self.model.save_weights(temporary_path)
            commit_file(temporary_path, self.path)
        else:
            # Saving all-reduces the metric variables, which blocks until every machine takes part.
            with tempfile.TemporaryDirectory() as directory:
                self.model.save_weights(Path(directory, self.path.name))
        self.last_save_time = time.monotonic()

    def _raise_divergence_error(self) -> NoReturn:
        hint = f"; the last valid checkpoint is {self.path}" if self.path.exists() else ""
        step = get_step_count(self.model)
        raise InputError(f"the loss is not finite at step {step}: try a lower learning_rate{hint}")


class ProgressLogger(keras.callbacks.ProgbarLogger):
    """Keras's progress output. With `verbose=2`, which has no progress bar, it adds a line every few seconds."""

    def __init__(self, config: TrainingConfig) -> None:
        super().__init__()
        self.config = config

    def set_params(self, params: dict[str, Any]) -> None:
        super().set_params(params | {"epochs": self.config.epochs})  # A run may take several calls of `fit`.

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_begin(epoch, logs)
        self.last_log_time, self.last_log_batch = time.monotonic(), -1

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        super().on_train_batch_end(batch, logs)
        if self.verbose == 2 and (seconds := time.monotonic() - self.last_log_time) >= _LOG_INTERVAL_SECONDS:
            pair_rate = (batch - self.last_log_batch) * self.config.batch_size / seconds
            metrics = " - ".join(f"{name}: {value:.4f}" for name, value in logs.items())
            step = f"Step {get_step_count(self.model)}/{self.config.total_steps}"
            print(f"{step} - {pair_rate:.1f} pairs/s - {metrics}", flush=True)
            self.last_log_time, self.last_log_batch = time.monotonic(), batch


class SummaryWriter(keras.callbacks.Callback):
    """Writes each epoch's metrics, learning rate and predictions on some validation pairs for TensorBoard."""

    def __init__(self, log_directory: Path, validation_pairs: Pair) -> None:
        import tensorflow as tf  # The other callbacks also run on JAX, without TensorFlow.

        super().__init__()
        self.summary, self.writer = tf.summary, tf.summary.create_file_writer(str(log_directory))
        self.pairs = {name: values[:_SUMMARY_PAIR_COUNT] for name, values in validation_pairs.items()}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        predictions = keras.ops.convert_to_numpy(self.model(self.pairs)["affine"])
        with self.writer.as_default(step=get_step_count(self.model)):
            for name, value in {**logs, "learning_rate": self.model.optimizer.learning_rate}.items():
                self.summary.scalar(name, float(value))
            self.summary.image("pairs", draw_pairs(self.pairs, predictions)[None])
        self.writer.flush()
