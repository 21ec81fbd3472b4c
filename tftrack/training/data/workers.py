"""Runs pair generators in worker processes, so that throughput scales with cores."""

import contextlib
import dataclasses
import itertools
import multiprocessing
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection

import cv2
import numpy as np

from tftrack.errors import InputError
from tftrack.regions.crop_geometry import CropConfig
from tftrack.training.data.config import PairConfig
from tftrack.training.data.generator import Pair, PairGenerator
from tftrack.training.data.replay import replay_batches
from tftrack.training.data.sampling import WeightedSource


def generate_batches(
    sources: Sequence[WeightedSource],
    crop_config: CropConfig,
    config: PairConfig,
    seed: Sequence[int],
    batch_size: int,
    worker_count: int,
    on_skip: Callable[[str], None] = lambda _: None,
) -> Generator[Pair, None, None]:
    """Yields training batches, with replay, until it is closed. `seed` and `worker_count` determine them.

    With a `worker_count` of 0, this process generates the pairs. `on_skip` is that of `SampleBuffer`.
    """
    # A model's config is a subclass, and unpickling a user's subclass could import TensorFlow.
    crop_config = CropConfig(
        **{field.name: getattr(crop_config, field.name) for field in dataclasses.fields(CropConfig)}
    )
    create_generator = partial(PairGenerator, sources, crop_config, config)
    context = multiprocessing.get_context("spawn")  # Forking is unsafe once TensorFlow has started threads.
    with contextlib.ExitStack() as stack:
        pipes = []
        for worker_index in range(worker_count):
            receiver, sender = context.Pipe(duplex=False)
            arguments = (sender, create_generator, (*seed, worker_index), batch_size)
            context.Process(target=_run_worker, args=arguments, daemon=True).start()
            sender.close()
            pipes.append(stack.enter_context(receiver))
        if pipes:
            batches = _receive_batches(pipes, on_skip)
        else:
            batches = create_generator(seed, on_skip).generate_batches(batch_size)
        yield from replay_batches(batches, config.replay_count, np.random.default_rng(seed).spawn(1)[0])


def _receive_batches(pipes: Sequence[Connection], on_skip: Callable[[str], None]) -> Iterator[Pair]:
    for pipe in itertools.cycle(pipes):
        try:
            while isinstance(message := pipe.recv(), str):
                on_skip(message)
        except (EOFError, OSError) as error:
            raise InputError("a pair worker was terminated; if memory ran out, use fewer workers") from error
        if isinstance(message, Exception):
            raise message
        yield message


def _run_worker(
    pipe: Connection, create_generator: Callable[..., PairGenerator], seed: Sequence[int], batch_size: int
) -> None:
    """Sends batches, the messages of skipped files, and any exception. Exits when the parent closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(1)
    with contextlib.suppress(BrokenPipeError):
        try:
            for batch in create_generator(seed, pipe.send).generate_batches(batch_size):
                pipe.send(batch)
        except Exception as error:
            pipe.send(error)
