"""Bilinear sampling of feature maps."""

import numpy as np
from keras import ops

from tftrack.geometry.tensors import Tensor, is_optimizing_for_cpu

_MAX_DENSE_WEIGHTS = 200_000  # Up to this size, a dense weight matrix is faster on LiteRT than a gather.


def make_unit_grid(rows: int, columns: int) -> np.ndarray:
    """Returns the (rows · columns, 2) cell centers x, y of a grid over [-½, ½]², in row-major order."""
    y, x = np.meshgrid((np.arange(rows) + 0.5) / rows, (np.arange(columns) + 0.5) / columns, indexing="ij")
    return (np.stack([x, y], -1).reshape(-1, 2) - 0.5).astype("float32")


def compute_linear_weights(offsets: Tensor) -> Tensor:
    """Returns the linear interpolation weights of cells at `offsets` from a point, in cells. An array stays NumPy."""
    if isinstance(offsets, np.ndarray):
        return np.maximum(1 - np.abs(offsets), 0)
    return ops.relu(1 - ops.abs(offsets))


def sample_bilinear(features: Tensor, points: Tensor) -> Tensor:
    """Samples (B, H, W, C) features at (B, N, 2) points, giving (B, N, C).

    Points are x, y in cells, with cell (0, 0) centered on (½, ½). Beyond the outer centers, the edge is replicated.
    """
    batch, height, width, channels = ops.shape(features)
    if is_optimizing_for_cpu() and points.shape[1] * height * width <= _MAX_DENSE_WEIGHTS:
        rows, columns = _compute_axis_weights(points, height, width)
        weights = ops.reshape(ops.expand_dims(rows, -1) * ops.expand_dims(columns, -2), (batch, -1, height * width))
        return ops.matmul(weights, ops.reshape(features, (batch, -1, channels)))

    def find_neighbors(position: Tensor, cell_count: Tensor, offsets: list[int]) -> tuple[Tensor, Tensor]:
        """Returns the (B, 4, N) cell indices around each point along one axis, and their weights."""
        last = ops.cast(cell_count, position.dtype) - 1
        position = ops.minimum(ops.relu(position[:, None] - 0.5), last)
        cell = ops.floor(position) + np.array(offsets, "float32")[:, None]
        return ops.minimum(cell, last), 1 - ops.abs(cell - position)

    column, column_weight = find_neighbors(points[..., 0], width, [0, 1, 0, 1])
    row, row_weight = find_neighbors(points[..., 1], height, [0, 0, 1, 1])
    first_cell = ops.arange(batch, dtype="int32")[:, None, None] * (height * width)
    index = ops.cast(row * ops.cast(width, row.dtype) + column, "int32") + first_cell
    values = ops.take(ops.reshape(features, (-1, channels)), index, axis=0)
    return ops.sum(values * ops.cast(row_weight * column_weight, values.dtype)[..., None], 1)


def sample_scalar_map(values: Tensor, points: Tensor) -> Tensor:
    """Samples a small (B, H, W) map like `sample_bilinear`, giving (B, N). It needs no gather, so it is faster."""
    rows, columns = _compute_axis_weights(points, *values.shape[1:3])
    return ops.sum(ops.matmul(rows, values) * columns, -1)


def _compute_axis_weights(points: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Returns each point's interpolation weights for the rows (B, N, H) and for the columns (B, N, W)."""
    clamped = ops.minimum(ops.maximum(points, 0.5), np.array([width, height], "float32") - 0.5)
    return tuple(
        compute_linear_weights(position - (np.arange(cell_count, dtype="float32") + 0.5))
        for position, cell_count in ((clamped[..., 1:], height), (clamped[..., :1], width))
    )
