"""Conversions between boxes (..., 4), polygons (..., 4, 2) and affines (..., 2, 3), in pixels."""

import numpy as np
from numpy.typing import ArrayLike

# Top-left first, then clockwise on screen.
UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
# Multiplying an affine by these flips both the image and the unit square, which keeps its determinant positive.
FLIP_SIGNS = np.array([[1, -1, -1], [-1, 1, 1]], np.float32)


def box_to_polygon(box: ArrayLike) -> np.ndarray:
    box = np.asarray(box, float)[..., None, :]
    return box[..., :2] + (UNIT_CORNERS + 0.5) * box[..., 2:]


def polygon_to_box(polygon: ArrayLike) -> np.ndarray:
    """Returns the axis-aligned bounding box of (..., n, 2) points."""
    polygon = np.asarray(polygon, float)
    low = polygon.min(-2)
    return np.concatenate([low, polygon.max(-2) - low], -1)


def affine_to_polygon(affine: ArrayLike) -> np.ndarray:
    affine = np.asarray(affine, float)
    return UNIT_CORNERS @ affine[..., :2].swapaxes(-1, -2) + affine[..., None, :, 2]


def polygon_to_affine(polygon: ArrayLike) -> np.ndarray:
    """Fits a parallelogram to four corners by least squares."""
    corners = np.asarray(polygon, float).swapaxes(-1, -2)
    return np.concatenate([corners @ UNIT_CORNERS, corners.mean(-1, keepdims=True)], -1)


def box_to_affine(box: ArrayLike) -> np.ndarray:
    return polygon_to_affine(box_to_polygon(box))
