"""Exact, differentiable overlap of parallelograms and of axis-aligned boxes."""

from keras import ops

from tftrack.geometry.group import between, corners, determinant
from tftrack.geometry.tensors import Tensor, cast_to_float32, promote_dtypes

_EPSILON = 1e-9


def affine_iou(a: Tensor, b: Tensor) -> Tensor:
    """Returns the (...) intersection over union of (..., 2, 3) affines, which broadcast. It is 0 for a zero area."""
    a, b = promote_dtypes(a, b)
    area_a, area_b = ops.abs(determinant(a)), ops.abs(determinant(b))
    intersection = ops.abs(_compute_area_in_unit_square(corners(between(a, b)))) * area_a
    return _divide_by_union(ops.minimum(intersection, ops.minimum(area_a, area_b)), area_a, area_b)


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    """Returns the (...) intersection over union of (..., 4) boxes, which broadcast."""
    a, b = promote_dtypes(a, b)
    top_left = ops.maximum(a[..., :2], b[..., :2])
    size = ops.relu(ops.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - top_left)
    return _divide_by_union(size[..., 0] * size[..., 1], a[..., 2] * a[..., 3], b[..., 2] * b[..., 3])


def hull(affine: Tensor) -> Tensor:
    """Returns the (..., 4) axis-aligned bounding boxes of affines."""
    affine = cast_to_float32(affine)
    size = ops.abs(affine[..., 0]) + ops.abs(affine[..., 1])
    return ops.concatenate([affine[..., 2] - size / 2, size], -1)


def _divide_by_union(intersection: Tensor, area_a: Tensor, area_b: Tensor) -> Tensor:
    return intersection / ops.maximum(area_a + area_b - intersection, _EPSILON)


def _compute_area_in_unit_square(polygon: Tensor) -> Tensor:
    """Returns the signed area of the part of a (..., n, 2) polygon inside [-½, ½]².

    Clamping the outline onto the square leaves exactly that part enclosed, and Green's theorem gives its area as
    ∮ x dy. Unlike clipping, this builds no list of vertices, so shared edges and corners are not special cases.
    """
    x0, y0 = polygon[..., 0], polygon[..., 1]
    x1, y1 = (ops.concatenate([v[..., 1:], v[..., :1]], -1) for v in (x0, y0))
    rise = y1 - y0
    slope = (x1 - x0) / ops.where(ops.abs(rise) < 1e-7, ops.ones_like(rise), rise)
    entry_y, exit_y = _clamp_to_unit_square(y0), _clamp_to_unit_square(y1)
    mean_x = _average_clamped(x0 + slope * (entry_y - y0), x1 + slope * (exit_y - y1))
    return ops.sum((exit_y - entry_y) * mean_x, -1)


def _average_clamped(start: Tensor, end: Tensor) -> Tensor:
    """Averages clamp(x) from `start` to `end`, weighting the intervals below, within and above [-½, ½] by length."""
    first, last = _clamp_to_unit_square(start), _clamp_to_unit_square(end)
    above = ops.abs(ops.maximum(end, 0.5) - ops.maximum(start, 0.5))
    below = ops.abs(ops.minimum(end, -0.5) - ops.minimum(start, -0.5))
    within = ops.abs(last - first) + 1e-7
    return (within * (first + last) + above - below) / (2 * (within + above + below))


def _clamp_to_unit_square(x: Tensor) -> Tensor:
    return ops.clip(x, -0.5, 0.5)
