"""Cosine similarity of feature vectors."""

import math

from keras import ops

from tftrack.geometry import Tensor


def compute_similarity(features: Tensor, vectors: Tensor) -> Tensor:
    """Returns the (B, N, M) dot products of (B, N, C) or (B, H, W, C) `features` with (B, M, C) `vectors`.

    It is one matrix product, because LiteRT has no fast convolution with run-time filters.
    """
    return ops.matmul(flatten_cells(features), ops.swapaxes(ops.cast(vectors, features.dtype), 1, 2))


def flatten_cells(features: Tensor) -> Tensor:
    """Reshapes (B, ..., C) `features` to (B, N, C)."""
    return ops.reshape(features, (-1, math.prod(features.shape[1:-1]), features.shape[-1]))
