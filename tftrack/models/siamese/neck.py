"""SiamRPN++'s neck: projects each backbone level, and resamples it to one grid that is centered on the crop."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import layers, ops

from tftrack.geometry import Tensor, compute_linear_weights
from tftrack.models.backbones.layers import BATCH_NORM_EPSILON


class NormalizedConv(layers.Layer):
    """An unpadded convolution, a batch norm and an optional ReLU."""

    def __init__(
        self, filters: int, size: int = 1, relu: bool = True, initializer: Any = "lecun_normal", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.relu = relu
        self.convolution = layers.Conv2D(filters, size, use_bias=False, kernel_initializer=initializer)
        self.norm = layers.BatchNormalization(momentum=0.9, epsilon=BATCH_NORM_EPSILON)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        x = self.norm(self.convolution(x), training=training)
        return ops.relu(x) if self.relu else x


def project_jointly(neck: NormalizedConv, maps: Sequence[Tensor], training: bool) -> list[Tensor]:
    """Applies a 1×1 neck to (B, H, W, C) feature maps of different sizes, with one set of batch statistics.

    The template and the search crop share the neck's moving averages. Separate batch statistics would normalize each
    crop differently in training than in inference, because the target fills more of the template.
    """
    if not training:
        return [neck(features) for features in maps]
    cell_counts = [math.prod(features.shape[1:3]) for features in maps]
    cells = [ops.reshape(x, (-1, count, 1, x.shape[-1])) for x, count in zip(maps, cell_counts, strict=True)]
    projected = ops.split(neck(ops.concatenate(cells, 1), training=True), np.cumsum(cell_counts)[:-1].tolist(), 1)
    return [ops.reshape(y, (-1, *x.shape[1:3], y.shape[-1])) for x, y in zip(maps, projected, strict=True)]


def compute_grid_size(crop_size: int, stride: int, origin: float) -> int:
    """Returns the largest odd number of cells that fit around a crop's center, if the first cell is at `origin`."""
    return 2 * int((crop_size / 2 - origin) // stride) + 1


def resample_features(features: Tensor, positions: np.ndarray) -> Tensor:
    """Samples a square (B, H, H, C) map bilinearly at the same (N,) cell `positions` on both axes: (B, N, N, C)."""
    _, side, _, channels = features.shape
    count, start = len(positions), int(positions[0])
    if np.array_equal(positions, np.arange(side)[start : start + count]):
        return features[:, start : start + count, start : start + count]
    # Matrix products, because gathers are slow both to differentiate and in LiteRT.
    weights = compute_linear_weights(positions.clip(0, side - 1)[:, None] - np.arange(side))
    weights = ops.cast(weights.astype("float32"), features.dtype)
    columns = ops.matmul(weights, ops.reshape(features, (-1, side, channels)))
    return ops.reshape(
        ops.matmul(weights, ops.reshape(columns, (-1, side, count * channels))), (-1, count, count, channels)
    )
