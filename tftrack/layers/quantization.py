"""Quantization points: the tensors that an exported graph may store as int8.

An operation runs in integers if all its inputs and its output are quantization points. Outside
`intercept_quantization_points`, a quantization point is the identity.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import keras

from tftrack.geometry import Tensor

_CALLBACK: ContextVar[Callable[[Tensor], Tensor] | None] = ContextVar("quantization_callback", default=None)


def add_quantization_point(x: Tensor) -> Tensor:
    callback = _CALLBACK.get()
    return callback(x) if callback else x


@contextlib.contextmanager
def intercept_quantization_points(callback: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Replaces the tensor `x` at each quantization point with `callback(x)`, within the context."""
    token = _CALLBACK.set(callback)
    try:
        yield
    finally:
        _CALLBACK.reset(token)


@keras.saving.register_keras_serializable("tftrack")
class QuantizationPoint(keras.layers.Layer):
    """`add_quantization_point` as a layer, for functional models."""

    def call(self, x: Tensor) -> Tensor:
        return add_quantization_point(x)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape
