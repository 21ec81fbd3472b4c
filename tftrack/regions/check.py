"""Validates the box or the corners that a user passes."""

import numpy as np
from numpy.typing import ArrayLike

from tftrack.errors import InputError
from tftrack.regions.convert import box_to_polygon, polygon_to_affine
from tftrack.regions.overlap import compute_intersection_area, compute_signed_area

MIN_THICKNESS = 1.0  # Pixels. A thinner region usually has normalized coordinates.
MAX_CORNER_DISTANCE = 4.0  # From the frame's center along each axis, in units of the frame's longer side.
_MAX_COORDINATE = 1e9


def region_to_polygon(region: ArrayLike) -> np.ndarray:
    """Converts a box x, y, w, h, or four corners in either direction, to (4, 2) corners clockwise on screen.

    The first corner stays first. Raises `InputError` for a malformed, non-convex or degenerate region.
    """
    try:
        values = np.asarray(region, float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"a box must be the numbers x, y, w, h, or four corners, got {region!r:.80}") from None
    if values.squeeze().shape not in ((4,), (8,), (4, 2)):
        raise InputError(f"a box must be 4 numbers x, y, w, h, or four corners x, y; got shape {values.shape}")
    name = _format_region(values)
    if not (np.abs(values) < _MAX_COORDINATE).all():
        raise InputError(f"{name} has a value that is NaN, infinite or at least {_MAX_COORDINATE:g}")
    if values.size == 4 and values.ravel()[2:].min() <= 0:
        raise InputError(f"{name} has no area: w and h of x, y, w, h must be positive")
    polygon = box_to_polygon(values.ravel()) if values.size == 4 else values.reshape(4, 2)
    if compute_signed_area(polygon) < 0:
        polygon = polygon[[0, 3, 2, 1]]
    edges = np.roll(polygon, -1, 0) - polygon
    next_edges = np.roll(edges, -1, 0)
    if (edges[:, 0] * next_edges[:, 1] - edges[:, 1] * next_edges[:, 0] < -1e-6).any():
        raise InputError(f"{name} is crossed or concave: list the corners in order around the target")
    area = compute_signed_area(polygon)
    if area <= 0:
        raise InputError(f"{name} has no area")
    if area < (MIN_THICKNESS - 1e-6) * np.hypot(*edges.T).max():
        raise InputError(f"{name} is less than a pixel across: pass pixels, not fractions of the frame")
    return polygon


def check_region(region: ArrayLike, width: int, height: int) -> np.ndarray:
    """Validates a region that must overlap the frame, and returns its (2, 3) affine, with a positive determinant."""
    polygon = region_to_polygon(region)
    if compute_intersection_area(polygon, box_to_polygon((0, 0, width, height))) <= 0:
        raise InputError(f"{_format_region(region)} lies outside the {width}x{height} frame")
    if np.abs(polygon - (width / 2, height / 2)).max() > MAX_CORNER_DISTANCE * max(width, height):
        raise InputError(f"{_format_region(region)} is far larger than the {width}x{height} frame")
    return polygon_to_affine(polygon)


def _format_region(region: ArrayLike) -> str:
    return "the box " + ",".join(f"{value:g}" for value in np.asarray(region, float).ravel())
