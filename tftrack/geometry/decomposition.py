"""Centers and side lengths of affines. No axis is dropped by indexing, which XNNPACK does not accelerate."""

import numpy as np
from keras import ops

from tftrack.geometry.tensors import Tensor

_CLOCKWISE = np.array([[-1], [1]], "float32")


def get_center(affine: Tensor) -> Tensor:
    """Returns the (..., 2) centers x, y."""
    return ops.sum(affine[..., 2:], -1)


def compute_side_lengths(affine: Tensor) -> Tensor:
    """Returns the (..., 2) positive lengths of the first and second side of affines or of (..., 2, 2) matrices."""
    linear = affine[..., :2]
    return ops.sqrt(ops.sum(linear * linear, -2) + 1e-18)


def compute_ellipse_extent(affine: Tensor) -> Tensor:
    """Returns the (..., 2) width and height of the bounding box of the inscribed ellipse."""
    linear = affine[..., :2]
    return ops.sqrt(ops.sum(linear * linear, -1))


def resize_affine(affine: Tensor, lengths: Tensor) -> Tensor:
    """Sets the side lengths to (..., 2) `lengths`, keeping the center and the directions of the sides."""
    return ops.concatenate(
        [affine[..., :2] * ops.expand_dims(lengths / compute_side_lengths(affine), -2), affine[..., 2:]], -1
    )


def rotate_90_degrees(columns: Tensor) -> Tensor:
    """Rotates (..., 2, n) column vectors clockwise on screen."""
    return ops.concatenate([columns[..., 1:, :], columns[..., :1, :]], -2) * _CLOCKWISE
