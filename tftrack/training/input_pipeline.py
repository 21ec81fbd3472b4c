"""Splits data sets for training and validation, and feeds generated batches to Keras."""

import itertools
import logging
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any, Self

import keras

from tftrack import datasets
from tftrack.errors import InputError
from tftrack.models import TrackingModel
from tftrack.training.data import workers as pair_workers
from tftrack.training.data.config import PairConfig
from tftrack.training.data.generator import Pair, PairGenerator
from tftrack.training.data.sampling import WeightedSource

_VALIDATION_FRACTION = 0.02
_MIN_VALIDATION_SEQUENCES = 3
_MIN_SEQUENCES_TO_SPLIT = 20
_VALIDATION_SEED = (0,)  # The third element of a training seed is positive, so the streams differ.
_PREFETCH_BATCHES = 4
_LOGGER = logging.getLogger("tftrack")


def load_pairs(
    sources: str | Sequence[str],
    model: TrackingModel,
    batch_size: int = 32,
    config: PairConfig | None = None,
    seed: int = 0,
    workers: int = 0,
) -> Any:
    """Returns an infinite `tf.data.Dataset` of batches for `model.fit`, or a generator on other Keras back ends.

    Args:
        sources: one or several data sets, as `KIND:PATH`.
        model: determines the size and geometry of the crops.
        workers: the number of processes that generate pairs. If it is positive, the calling script needs an
            `if __name__ == "__main__"` guard.
    """
    return InputPipeline(sources, model, config or PairConfig()).open_stream(batch_size, workers, seed).to_dataset()


def load_validation_pairs(
    sources: str | Sequence[str], model: TrackingModel, count: int = 256, config: PairConfig | None = None
) -> Pair:
    """Returns fixed pairs from the validation split, as arrays for `model.evaluate` or `validation_data`."""
    return InputPipeline(sources, model, config or PairConfig()).generate_validation_pairs(count)


class InputPipeline:
    """The training and validation splits of some data sets.

    Attributes:
        unsplit_sources: the data sets that are too small to split, and serve as both.
        read_errors: the error message of each file that was skipped as unreadable.
    """

    def __init__(
        self,
        sources: str | Sequence[str],
        model: TrackingModel,
        config: PairConfig,
        report: Callable[[str], None] = _LOGGER.warning,
    ) -> None:
        self.crop_config, self.config, self.report = model.config, config, report
        self.training_sources, self.validation_sources = list[WeightedSource](), list[WeightedSource]()
        self.unsplit_sources, self.read_errors = list[str](), set[str]()
        for source in [sources] if isinstance(sources, str) else sources:
            spec = datasets.parse_spec(source)
            sequences = None if spec.kind == "synthetic" else datasets.load(spec)
            if sequences and not sequences[0].has_frames:
                raise InputError(f"{source} has annotations but no frames to train on")
            training = validation = indices = range(len(sequences or ()))
            if len(indices) >= _MIN_SEQUENCES_TO_SPLIT:
                validation_count = max(round(len(indices) * _VALIDATION_FRACTION), _MIN_VALIDATION_SEQUENCES)
                training, validation = indices[:-validation_count], indices[-validation_count:]
            elif sequences:
                self.unsplit_sources.append(source)
            self.training_sources.append(WeightedSource(spec.weight, sequences, training))
            self.validation_sources.append(WeightedSource(spec.weight, sequences, validation))

    def generate_validation_pairs(self, count: int) -> Pair:
        generator = PairGenerator(
            self.validation_sources, self.crop_config, self.config, _VALIDATION_SEED, self._log_skip
        )
        return next(generator.generate_batches(count))

    def open_stream(self, batch_size: int, worker_count: int, seed: int, step: int = 0, rank: int = 0) -> "BatchStream":
        """Starts a stream of training batches. Each first `step` and each machine's `rank` gives different pairs."""
        seeds = (seed, step, rank + 1)
        return BatchStream(
            pair_workers.generate_batches(
                self.training_sources, self.crop_config, self.config, seeds, batch_size, worker_count, self._log_skip
            )
        )

    def _log_skip(self, message: str) -> None:
        if message not in self.read_errors:  # Each worker and each stream reports a file once.
            self.read_errors.add(message)
            self.report(f"Skipped an unreadable file ({len(self.read_errors)} so far): {message}")


class BatchStream:
    """Adapts a generator of batches to Keras. As a context manager, it closes the generator and re-raises its error."""

    def __init__(self, generator: Generator[Pair, None, None]) -> None:
        self._generator, self._first_batch = generator, next(generator)
        self._batches = itertools.chain([self._first_batch], generator)
        self._lock = threading.Lock()
        self._error: Exception | None = None

    def to_dataset(self) -> Any:
        """Returns a `tf.data.Dataset`, or a generator on the back ends that run without TensorFlow."""
        if keras.backend.backend() != "tensorflow":
            return ((batch,) for batch in self._batches)
        import tensorflow as tf

        @tf.autograph.experimental.do_not_convert
        def read_tensors(_: tf.Tensor) -> dict[str, tf.Tensor]:
            tensors = tf.numpy_function(self._read_batch, [], [array.dtype for array in self._first_batch.values()])
            return {
                name: tf.ensure_shape(tensor, array.shape)
                for (name, array), tensor in zip(self._first_batch.items(), tensors, strict=True)
            }

        # `from_generator` makes malloc release freed memory at once, which causes page faults in every step.
        return tf.data.Dataset.from_tensors(0).repeat().map(read_tensors).prefetch(_PREFETCH_BATCHES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: Any, error: BaseException | None, traceback: Any) -> None:
        with self._lock:
            self._generator.close()
        # TensorFlow wraps the generator's error in one of its own, with both tracebacks as the message.
        if isinstance(error, Exception) and self._error:
            raise self._error

    def _read_batch(self) -> list[Any]:
        with self._lock:
            try:
                batch = next(self._batches)
            except Exception as error:
                self._error = self._error or (None if isinstance(error, StopIteration) else error)
                raise
        return [batch[name] for name in self._first_batch]
