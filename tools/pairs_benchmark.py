"""Measures the throughput of the input pipeline, for each number of workers.

    python tools/pairs_benchmark.py --train_data=masks:data/duts --workers=1,2

Pairs per CPU second of the workers should not fall as workers are added. The training process's fraction of the CPU
time is spent under its interpreter lock, and limits the number of workers that it can serve.
"""

import itertools
import multiprocessing
import time

import numpy as np
import psutil
from absl import flags

from tftrack.cli.program import run_program
from tftrack.training import PairConfig

TRAIN_DATA = flags.DEFINE_string("train_data", None, "The data set, as KIND:PATH.", required=True)
WORKERS = flags.DEFINE_list("workers", ["1", "2"], "The worker counts to measure.")
PAIRS = flags.DEFINE_integer("pairs", 1000, "Number of pairs per measurement.", 100)
_BATCH_SIZE = 10
_WARMUP_PAIRS_PER_WORKER = 300  # A worker decodes a sample for every pair until it has buffered this many.


def read_clocks() -> np.ndarray:
    """Returns the wall time, the CPU time of the workers and that of this process, in seconds."""
    worker_time = sum(sum(psutil.Process(child.pid).cpu_times()[:2]) for child in multiprocessing.active_children())
    return np.array([time.perf_counter(), worker_time, time.process_time()])


def main(argv: list[str]) -> None:
    # Deferred, because the workers import this script and do not need TensorFlow.
    from tftrack.models import AGRCNN
    from tftrack.training.input_pipeline import InputPipeline

    print("| Crop sizes | Workers | Pairs/s | Pairs per worker CPU second | Training process's CPU fraction |")
    print("|---" * 5 + "|")
    models = [AGRCNN(), AGRCNN.from_preset("agrcnn_mobile")]
    for model, worker_count in itertools.product(models, map(int, WORKERS.value)):
        inputs = InputPipeline(TRAIN_DATA.value, model, PairConfig())
        with inputs.open_stream(_BATCH_SIZE, worker_count, seed=0) as stream:
            batches = iter(stream.to_dataset())
            list(itertools.islice(batches, worker_count * _WARMUP_PAIRS_PER_WORKER // _BATCH_SIZE))
            start = read_clocks()
            pair_count = sum(_BATCH_SIZE for _ in itertools.islice(batches, PAIRS.value // _BATCH_SIZE))
            wall_time, worker_time, main_time = read_clocks() - start
        for child in multiprocessing.active_children():
            child.join()
        print(
            f"| {model.config.template_size}, {model.config.search_size} | {worker_count} "
            f"| {pair_count / wall_time:.0f} | {pair_count / worker_time:.0f} "
            f"| {main_time / (main_time + worker_time):.0%} |"
        )


if __name__ == "__main__":
    run_program(main)
