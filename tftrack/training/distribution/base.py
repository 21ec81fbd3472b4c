"""Training on one device, and the interface that replicated training overrides."""

import contextlib
from collections.abc import Sequence
from typing import Any

import keras

from tftrack.training.data.generator import Pair


class Distribution:
    """One device, on any Keras back end.

    Attributes:
        description: the devices, for messages.
        machine_count: the number of processes that take part.
        rank: the index of this process among them.
        replica_count: the number of devices that share each batch.
    """

    machine_count, rank, replica_count = 1, 0, 1

    def __init__(self, device_name: str) -> None:
        self.description = "the GPU" if "gpu" in device_name.lower() else "the CPU"

    @property
    def is_chief(self) -> bool:
        """Whether this is the process that writes files and prints progress."""
        return self.rank == 0

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Returns a context in which new variables are mirrored across replicas."""
        return contextlib.nullcontext()

    def reduce_mean(self, value: float) -> float:
        """Returns the mean of `value` over machines. Every machine must call it."""
        return value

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
        """Trains on this machine's `dataset`, whose batches have the per-replica `batch_size`."""
        model.make_train_function(force=True)  # The set of trainable layers may have changed.
        model.fit(
            dataset,
            initial_epoch=epochs.start,
            epochs=epochs.stop,
            steps_per_epoch=steps_per_epoch,
            validation_data=(validation_pairs,),
            validation_batch_size=batch_size,
            callbacks=list(callbacks),
            shuffle=False,
            verbose=verbose,
        )
