"""Max pooling over parallelograms, in several shapes."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.layers.geometric import GeometricLayer


@keras.saving.register_keras_serializable("tftrack")
class MultiShapeRoIPooling(GeometricLayer):
    """AGRCNN's RoI pooling: divides each region into several grids of bins, and max-pools each bin.

    Takes features (B, H, W, C) and affines (B, N, 2, 3) in pixels. Returns (B, N, bins, C): the bins of all shapes,
    concatenated in row-major order, 139 for the paper's three shapes.

    Args:
        shapes: rows and columns of each grid.
        stride: pixels per feature cell.
        samples: a bin's maximum is taken over samples × samples bilinear samples.
    """

    def __init__(
        self,
        shapes: Sequence[Sequence[int]] = ((7, 7), (5, 9), (9, 5)),
        stride: float = 1.0,
        samples: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.shapes = tuple((rows, columns) for rows, columns in shapes)
        self.stride, self.samples = stride, samples
        self.bins = sum(rows * columns for rows, columns in self.shapes)

    def call(self, features: Tensor, affines: Tensor) -> Tensor:
        features = ops.cast(features, self.compute_dtype)
        batch_size, region_count, channels = ops.shape(affines)[0], ops.shape(affines)[1], features.shape[-1]
        points = geometry.transform(geometry.cast_to_float32(affines) / self.stride, self._make_sampling_grid())
        values = geometry.sample_bilinear(features, ops.reshape(points, (batch_size, -1, 2)))
        if self.samples > 1:
            values = ops.max(ops.reshape(values, (batch_size, -1, self.samples**2, channels)), 2)
        return ops.reshape(values, (batch_size, region_count, self.bins, channels))

    def _make_sampling_grid(self) -> np.ndarray:
        """Returns (bins · samples², 2) points in the unit square, grouped by bin."""
        bin_offsets = geometry.make_unit_grid(self.samples, self.samples)
        pools = [
            geometry.make_unit_grid(rows, columns)[:, None] + bin_offsets / (columns, rows)
            for rows, columns in self.shapes
        ]
        return np.concatenate(pools).reshape(-1, 2).astype("float32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shapes": self.shapes, "stride": self.stride, "samples": self.samples}
