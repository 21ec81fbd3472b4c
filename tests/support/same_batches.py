"""Patches training so that each step's global batch is independent of the number of devices and machines.

As a script, this is tftrack-train with those patches. LOGICAL_DEVICES splits the CPU, and KILL_AT_STEP kills the
process.
"""

import contextlib
import itertools
import json
import os
import signal
from unittest import mock

import numpy as np
import tiny


def create_initial_weights(model):
    """Uses NumPy, because each back end has its own random generator."""
    rng = np.random.default_rng(0)
    return [rng.normal(0, (w.shape[-1] / w.size) ** 0.5 * (w.ndim > 1), w.shape) for w in model.get_weights()]


@contextlib.contextmanager
def patch_training():
    from tftrack.models import TrackingModel
    from tftrack.training import trainer
    from tftrack.training.data import workers
    from tftrack.training.data.generator import PairGenerator

    machine_count = len(json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"]) if "TF_CONFIG" in os.environ else 1

    def generate_batches(sources, crop_config, config, seed, batch_size, *_):
        _, first_step, machine_number = seed
        for step in itertools.count(first_step):
            batches = PairGenerator(sources, crop_config, config, (step, 7)).generate_batches(batch_size)
            yield from itertools.islice(
                batches, machine_number - 1, tiny.TRAINING["batch_size"] // batch_size, machine_count
            )

    def load_initial_weights(model, _):
        model.set_weights(create_initial_weights(model))

    with (
        mock.patch.object(workers, "generate_batches", generate_batches),
        mock.patch.object(trainer, "load_initial_weights", load_initial_weights),
        mock.patch.object(TrackingModel, "save_to_preset"),  # The tests compare checkpoints, and export is slow.
    ):
        yield


def main():
    from tftrack.cli.tensorflow_setup import load_keras

    load_keras()
    from tftrack.training.callbacks import CheckpointSaver

    if device_count := int(os.environ.get("LOGICAL_DEVICES", 0)):
        import tensorflow as tf

        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * device_count)
        apply_unequal_gradients()
    on_train_batch_end = CheckpointSaver.on_train_batch_end

    def kill_at_step(self, batch, logs):
        if str(self.model.optimizer.iterations.numpy()) == os.environ.get("KILL_AT_STEP"):
            os.kill(os.getpid(), signal.SIGKILL)
        on_train_batch_end(self, batch, logs)

    with patch_training(), mock.patch.object(CheckpointSaver, "on_train_batch_end", kill_at_step):
        tiny.run_command()


def apply_unequal_gradients():
    """Prints a variable after two steps on two replicas. The second replica's gradient overflows in the first step."""
    import keras
    import tensorflow as tf

    from tftrack.training.distribution import get_distribution
    from tftrack.training.optimizers import SGD, LossScale

    strategy = get_distribution().strategy
    with strategy.scope():
        variable, optimizer = keras.Variable([0.0, 0.0]), LossScale(SGD(1.0, global_clipnorm=1.0), initial_scale=2.0)
        optimizer.build([variable])

    def apply_gradients(gradients):
        optimizer.apply([gradients[tf.distribute.get_replica_context().replica_id_in_sync_group]], [variable])

    run_step = tf.function(lambda gradients: strategy.run(apply_gradients, (gradients,)))
    for second_gradient in (float("inf"), 4.0):
        run_step(tf.constant([[3.0, 0.0], [0.0, second_gradient]]))
        print("variable:", [round(value, 4) for value in variable.numpy().tolist()])


if __name__ == "__main__":
    main()
