"""Runs a tracker on every sequence of a benchmark, in one or several processes, and resumes interrupted runs."""

import hashlib
import itertools
import json
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tftrack import __version__, presets
from tftrack.datasets import AnnotatedSequence, DatasetSpec
from tftrack.errors import InputError
from tftrack.evaluation.benchmark import Benchmark, Protocol
from tftrack.evaluation.metrics import measure_filter_seconds
from tftrack.evaluation.protocols import run_protocol
from tftrack.evaluation.results import ResultsDirectory, RunRecord
from tftrack.evaluation.scores import score
from tftrack.evaluation.trackers import TrackerLike
from tftrack.evaluation.trajectory import Trajectory
from tftrack.pipeline.processes import create_process_pool
from tftrack.tracking.tracker import Tracker

_MAX_WINDOWS_WORKERS = 61  # ProcessPoolExecutor raises ValueError above this on Windows.

_logger = logging.getLogger(__name__)
_worker_tracker: TrackerLike


def evaluate(tracker: TrackerLike, dataset: str | DatasetSpec, protocol: str | None = None) -> dict[str, float]:
    """Runs any object with `init` and `update` on `KIND:PATH`, and returns its metrics. No file is kept."""
    benchmark = Benchmark.load(dataset, protocol)
    with tempfile.TemporaryDirectory() as results:
        run(benchmark, lambda: tracker, results)
        return score(benchmark, results).metrics()


def run(
    benchmark: Benchmark,
    make_tracker: Callable[[], TrackerLike],
    results: str | PathLike[str],
    workers: int = 1,
    resume: bool = False,
) -> None:
    """Tracks every sequence, and writes its trajectories as soon as it is complete.

    Args:
        benchmark: the sequences and the protocol.
        make_tracker: called once per process. It must be picklable if `workers` is above 1.
        results: the output directory.
        workers: maximum number of processes.
        resume: skip the sequences that already have results, without checking which tracker produced them.
    """
    directory = ResultsDirectory(results, benchmark)
    pending = [sequence for sequence in benchmark.sequences if not (resume and directory.is_written(sequence))]
    if frameless_names := [sequence.name for sequence in pending if not sequence.has_frames]:
        raise InputError(f"{benchmark.spec.path} has no frames for {frameless_names[0]}, so no tracker can run on it")
    if not pending:
        return
    workers = min(workers, len(pending), _MAX_WINDOWS_WORKERS if sys.platform == "win32" else workers)
    if workers > 1:
        completed = _run_in_processes(make_tracker, pending, benchmark.protocol, workers)
    else:
        tracker = make_tracker()
        completed = ((sequence, _run_sequence(tracker, sequence, benchmark.protocol)) for sequence in pending)
    frame_count = sum(map(len, benchmark.sequences))
    resumed_count = frame_count - sum(map(len, pending))
    with tqdm(desc=directory.path.name, total=frame_count, initial=resumed_count, unit="frame", disable=None) as bar:
        for sequence, trajectories in completed:
            directory.write_trajectories(sequence, trajectories)
            bar.update(len(sequence))


def run_model(
    benchmark: Benchmark, model_name: str | PathLike[str], settings: dict[str, Any], results: Path, workers: int = 1
) -> None:
    """Runs a preset or a model directory, and records it in `results/run.json`.

    If the same model, settings, data set and tftrack version started `results`, the run resumes with the graph (int8
    or float) that it started with. Otherwise a non-empty `results` is renamed to `NAME.old1` and the run starts over.
    """
    model = presets.locate_model(model_name)
    make_tracker = partial(Tracker, model.path, settings=settings)
    quantized = make_tracker().quantized
    identity_inputs = [model.get_fingerprint(), settings, benchmark.compute_fingerprint(), __version__]
    identity = hashlib.sha256(json.dumps(identity_inputs, sort_keys=True).encode()).hexdigest()
    record = RunRecord.read(results)
    if record.identity != identity:
        _archive_results(results)
        provenance = model.config.get("provenance", {})
        record = RunRecord(identity, settings, provenance.get("trained_on", ""), provenance.get("tuned_on", ""))
    if record.quantized is None:
        record = replace(record, quantized=quantized)
    elif record.quantized != quantized:
        _logger.warning("%s was started with the %s graph, and keeps it", results, "float" if quantized else "int8")
    if benchmark.protocol == Protocol.RESET and record.filter_seconds is None:
        record = replace(record, filter_seconds=measure_filter_seconds())
    record.write(results)
    run(benchmark, partial(make_tracker, quantized=record.quantized), results, workers, resume=True)


def _archive_results(results: Path) -> None:
    if results.is_dir() and any(results.iterdir()):
        candidates = (results.with_name(f"{results.name}.old{number}") for number in itertools.count(1))
        archive = results.rename(next(path for path in candidates if not path.exists()))
        _logger.warning("%s came from another model, settings, data set or version: moved to %s", results, archive)


def _run_sequence(tracker: TrackerLike, sequence: AnnotatedSequence, protocol: Protocol) -> list[Trajectory]:
    try:
        return run_protocol(tracker, sequence, protocol)
    except InputError as error:
        raise InputError(f"sequence {sequence.name}: {error}") from error


def _run_in_processes(
    make_tracker: Callable[[], TrackerLike], sequences: list[AnnotatedSequence], protocol: Protocol, workers: int
) -> Iterator[tuple[AnnotatedSequence, list[Trajectory]]]:
    pool = create_process_pool(workers, partial(_initialize_worker, make_tracker))
    try:
        longest_first = sorted(sequences, key=len, reverse=True)  # Balances the load at the end of the run.
        futures = {pool.submit(_run_in_worker, sequence, protocol): sequence for sequence in longest_first}
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
    except BrokenProcessPool:
        raise InputError(f"a worker process died, perhaps out of memory: use fewer workers than {workers}") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(make_tracker: Callable[[], TrackerLike]) -> None:
    global _worker_tracker
    _worker_tracker = make_tracker()


def _run_in_worker(sequence: AnnotatedSequence, protocol: Protocol) -> list[Trajectory]:
    return _run_sequence(_worker_tracker, sequence, protocol)
