"""Tensor types, precision control and the elementary operations that the geometry is built from."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from keras import backend, ops

Tensor = Any
Tensors = dict[str, Tensor]

_OPTIMIZE_FOR_CPU = ContextVar("optimize_for_cpu", default=False)


def cast_to_float32(x: Tensor) -> Tensor:
    """Casts `x` to float32 unless it is float64, because half precision cannot represent a pixel coordinate."""
    x = ops.convert_to_tensor(x)
    return x if backend.standardize_dtype(x.dtype) == "float64" else ops.cast(x, "float32")


def promote_dtypes(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Casts both tensors to float64 if either is float64, and otherwise to float32."""
    a, b = cast_to_float32(a), cast_to_float32(b)
    return (a, b) if a.dtype == b.dtype else (ops.cast(a, "float64"), ops.cast(b, "float64"))


@contextlib.contextmanager
def optimize_for_cpu() -> Iterator[None]:
    """Traces geometry with `matmul`, which needs fewer operations but has full float32 precision only on a CPU."""
    token = _OPTIMIZE_FOR_CPU.set(True)
    try:
        yield
    finally:
        _OPTIMIZE_FOR_CPU.reset(token)


def is_optimizing_for_cpu() -> bool:
    return _OPTIMIZE_FOR_CPU.get()


def multiply_matrices(a: Tensor, b: Tensor) -> Tensor:
    """Multiplies (..., n, 2) by (..., 2, m) matrices, avoiding a GPU's `matmul`, which rounds its inputs to 10 bits."""
    if is_optimizing_for_cpu():
        return ops.matmul(a, b)
    return a[..., :1] * b[..., :1, :] + a[..., 1:] * b[..., 1:, :]


def l2_normalize(vectors: Tensor, epsilon: float = 1e-4) -> Tensor:
    """Scales (..., C) vectors to unit length. `epsilon` is added to the squared length."""
    if backend.standardize_dtype(vectors.dtype) == "float16":  # The squares would overflow.
        return ops.cast(l2_normalize(ops.cast(vectors, "float32"), epsilon), "float16")
    return vectors * ops.rsqrt(ops.sum(vectors * vectors, -1, keepdims=True) + epsilon)
