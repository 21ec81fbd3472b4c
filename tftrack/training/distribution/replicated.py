"""Data-parallel training with `tf.distribute`.

Keras 3's `fit` fails under `MultiWorkerMirroredStrategy`, so this loop calls the model's steps and the callbacks.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tftrack.errors import InputError
from tftrack.training.data.generator import Pair
from tftrack.training.distribution.base import Distribution

_PEER_FAILURE_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


class ReplicatedDistribution(Distribution):
    """Devices with mirrored weights, each of which takes an equal part of every batch."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy, self.replica_count = strategy, strategy.num_replicas_in_sync

        def read_input_context(context: tf.distribute.InputContext) -> tf.data.Dataset:
            self.machine_count, self.rank = context.num_input_pipelines, context.input_pipeline_id
            return tf.data.Dataset.from_tensors([0]).repeat()

        strategy.distribute_datasets_from_function(read_input_context)
        machines = f" in {self.machine_count} machines" if self.machine_count > 1 else ""
        self.description = f"{self.replica_count} devices{machines}"

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.strategy.scope()

    def reduce_mean(self, value: float) -> float:
        if self.machine_count == 1:
            return value
        values = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant(value, tf.float64))
        return float(self.strategy.reduce("MEAN", values, axis=None))

    def fit_model(
        self,
        model: keras.Model,
        dataset: Any,
        validation_pairs: Pair,
        batch_size: int,
        epochs: range,
        steps_per_epoch: int,
        callbacks: Sequence[keras.callbacks.Callback],
        verbose: int,
    ) -> None:
        validation = tf.data.Dataset.from_tensor_slices(validation_pairs).batch(batch_size, drop_remainder=True)
        run_train_step = self._distribute_step(model.train_step, dataset)
        run_test_step = self._distribute_step(model.test_step, validation.shard(self.machine_count, self.rank).repeat())
        hooks = keras.callbacks.CallbackList(list(callbacks), model=model, verbose=verbose, steps=steps_per_epoch)
        hooks.on_train_begin()
        try:
            for epoch in epochs:
                model.reset_metrics()
                hooks.on_epoch_begin(epoch)
                for step in range(steps_per_epoch):
                    hooks.on_train_batch_end(step, run_train_step())
                logs = model.get_metrics_result()
                model.reset_metrics()
                for _ in range(len(validation) // self.replica_count):
                    run_test_step()
                logs |= {f"val_{name}": value for name, value in model.get_metrics_result().items()}
                hooks.on_epoch_end(epoch, logs)
        except _PEER_FAILURE_ERRORS as error:
            raise InputError("another machine has stopped: repeat the command on all machines to resume") from error
        hooks.on_train_end()

    def _distribute_step(self, step: Callable[[Any], Any], dataset: tf.data.Dataset) -> Callable[[], dict[str, float]]:
        """Returns a function that runs `step` on each replica's next batch and averages their metrics."""
        iterator = iter(self.strategy.distribute_datasets_from_function(lambda _: dataset))

        @tf.function(autograph=False)
        def run_step(batch: Any) -> dict[str, tf.Tensor]:
            logs = self.strategy.run(tf.autograph.experimental.do_not_convert(step), (batch,))
            return {name: self.strategy.reduce("MEAN", value, axis=None) for name, value in logs.items()}

        return lambda: {name: float(value) for name, value in run_step(next(iterator)).items()}
