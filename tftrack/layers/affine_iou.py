"""Pairwise intersection over union of two sets of affines."""

import keras

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.layers.geometric import GeometricLayer


@keras.saving.register_keras_serializable("tftrack")
class AffineIoU(GeometricLayer):
    """Exact, differentiable intersection over union of rotated and sheared boxes.

    Takes affines (B, N, 2, 3) and (B, M, 2, 3), and returns (B, N, M) in float32. It is 0 for a zero area.
    """

    def call(self, a: Tensor, b: Tensor) -> Tensor:
        return geometry.affine_iou(a[:, :, None], b[:, None])
