"""Projects one backbone level to unit vectors, and samples them on a grid over a target."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.layers.geometric import GeometricLayer


def create_conv(filters: int, size: int = 1, **options: Any) -> keras.layers.Conv2D:
    """Returns a convolution with AGRCNN's default padding and initializer."""
    return keras.layers.Conv2D(filters, size, **{"padding": "same", "kernel_initializer": "lecun_normal", **options})


class Neck(GeometricLayer):
    """Implements `FeatureLevel`. The grid follows the target's affine, so each point keeps its position on the target.

    Args:
        grid_size: the grid has `grid_size` squared points.
        grid_extent: side of the grid, relative to the target's.
        stride: crop pixels per cell of the feature map.
        origin: center of the first cell, in crop pixels.
    """

    def __init__(
        self, channels: int, grid_size: int, grid_extent: float, stride: int, origin: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.grid, self.stride, self.origin = (
            geometry.make_unit_grid(grid_size, grid_size) * grid_extent,
            stride,
            origin,
        )
        self.embedding = create_conv(channels)

    def call(self, features: Tensor) -> Tensor:
        return geometry.l2_normalize(self.embedding(features))

    def convert_to_cells(self, pixels: Tensor) -> Tensor:
        return (pixels - self.origin) / self.stride + 0.5

    def get_cell_centers(self, features: Tensor) -> np.ndarray:
        rows, columns = features.shape[1:3]
        cells = (geometry.make_unit_grid(rows, columns) + 0.5) * (columns, rows) - 0.5
        return (cells * self.stride + self.origin).astype("float32")

    def sample_features(self, features: Tensor, affine: Tensor, grid: np.ndarray | None = None) -> Tensor:
        """Returns (B, ..., points, C) unit vectors at each (B, ..., 2, 3) `affine`. `grid` replaces the default one."""
        points = self.convert_to_cells(geometry.transform(affine, self.grid if grid is None else grid))
        values = geometry.sample_bilinear(features, ops.reshape(points, (-1, math.prod(points.shape[1:-1]), 2)))
        return geometry.l2_normalize(ops.reshape(values, (-1, *points.shape[1:-1], features.shape[-1])))
