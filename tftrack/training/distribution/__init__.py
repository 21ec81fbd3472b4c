"""Distributes a run over one device, the GPUs of a machine, or the machines in `TF_CONFIG`."""

import functools
import os

import keras

from tftrack.errors import InputError
from tftrack.training.distribution.base import Distribution

__all__ = ["Distribution", "get_distribution"]


@functools.cache  # The collective operations of two strategies in one process would collide.
def get_distribution() -> Distribution:
    """Returns the distribution over all available devices. With `TF_CONFIG`, call it before any TensorFlow op."""
    is_multi_worker = bool(os.environ.get("TF_CONFIG"))
    if (backend := keras.backend.backend()) != "tensorflow":
        if is_multi_worker:
            raise InputError(f"TF_CONFIG is set, which requires KERAS_BACKEND=tensorflow, got {backend!r}")
        return Distribution(keras.distribution.list_devices()[0])
    import tensorflow as tf

    from tftrack.training.distribution.replicated import ReplicatedDistribution

    if is_multi_worker:
        try:
            strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Blocks until every machine has started.
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"TF_CONFIG must describe a cluster and this task's index in it: {error}") from error
        return ReplicatedDistribution(strategy)
    devices = [device.name for device in tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")]
    if len(devices) > 1:
        return ReplicatedDistribution(tf.distribute.MirroredStrategy(devices))
    return Distribution(devices[0])
