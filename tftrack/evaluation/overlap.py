"""Per-frame IoU of two polygon sequences."""

import numpy as np
import shapely


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the exact (T,) IoU of two (T, 4, 2) polygon arrays, with 0 where either is NaN or has no area."""
    # Put T last, because NumPy is slow over short last axes. Corners 0 and 2 of a box are its minimum and maximum.
    a, b = (np.ascontiguousarray(polygons.transpose(1, 2, 0)) for polygons in (first, second))
    intersection = (np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])).clip(0).prod(0)
    union = (a[2] - a[0]).prod(0) + (b[2] - b[0]).prod(0) - intersection
    needs_clipping = ~(is_axis_aligned(first) & is_axis_aligned(second))
    if needs_clipping.any():
        needs_clipping &= np.isfinite(first + second).all((1, 2))
        shapes = [_make_valid_shapes(polygons[needs_clipping]) for polygons in (first, second)]
        intersection[needs_clipping] = shapely.area(shapely.intersection(*shapes))
        union[needs_clipping] = shapely.area(shapes).sum(0) - intersection[needs_clipping]
    return np.divide(intersection, union, out=np.zeros(len(first)), where=union > 0).clip(0, 1)


def is_axis_aligned(polygons: np.ndarray) -> np.ndarray:
    """Returns whether each polygon is an axis-aligned box whose corners run clockwise from the top left."""
    x1, y1, x2, y2, x3, y3, x4, y4 = polygons.reshape(-1, 8).T
    return (y1 == y2) & (x2 == x3) & (y3 == y4) & (x4 == x1) & (x1 <= x3) & (y1 <= y3)


def _make_valid_shapes(polygons: np.ndarray) -> np.ndarray:
    shapes = shapely.polygons(polygons)
    self_intersecting = ~shapely.is_valid(shapes)
    shapes[self_intersecting] = shapely.make_valid(shapes[self_intersecting])
    return shapes
