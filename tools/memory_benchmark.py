"""Measures the peak memory of a training step with a model's default settings.

    python tools/memory_benchmark.py --architecture=AGRCNN --batch_size=10

On a GPU, this is the allocator's peak. On a CPU, it is the peak resident size of the process.
"""

import resource

import tensorflow as tf
from absl import flags

from tftrack.cli.program import run_program
from tftrack.models import find_architecture
from tftrack.training import TrainingConfig, load_pairs
from tftrack.training.optimizers import create_optimizer

ARCHITECTURE = flags.DEFINE_string("architecture", "AGRCNN", "The model class.")
BATCH_SIZE = flags.DEFINE_integer("batch_size", 10, "Number of pairs in the step.", 1)


def measure_peak_gigabytes() -> float:
    if tf.config.list_logical_devices("GPU"):
        return tf.config.experimental.get_memory_info("GPU:0")["peak"] / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB.


def main(argv: list[str]) -> None:
    model = find_architecture(ARCHITECTURE.value)()
    model.compile(create_optimizer(TrainingConfig(), model.backbone))
    initial_peak = measure_peak_gigabytes()
    model.fit(load_pairs("synthetic", model, BATCH_SIZE.value), steps_per_epoch=1, shuffle=False, verbose=0)
    device = "GPU" if tf.config.list_logical_devices("GPU") else "CPU"
    print(f"Peak on the {device}: {measure_peak_gigabytes():.2f} GB, of which {initial_peak:.2f} GB before the step")


if __name__ == "__main__":
    run_program(main)
