"""Affines as 3 × 3 NumPy matrices, which compose with `@`."""

import math

import numpy as np


def make_matrix(
    width: float = 1.0, height: float = 1.0, x: float = 0.0, y: float = 0.0, angle: float = 0.0, shear: float = 0.0
) -> np.ndarray:
    """Returns the matrix that scales, shears, rotates by `angle` radians and translates, in that order."""
    cos, sin = math.cos(angle), math.sin(angle)
    values = (cos * width, (cos * shear - sin) * height, x, sin * width, (sin * shear + cos) * height, y, 0.0, 0.0, 1.0)
    return np.array(values).reshape(3, 3)


def to_homogeneous(affine: np.ndarray) -> np.ndarray:
    """Extends a (2, 3) affine to 3 × 3."""
    return np.concatenate([affine, [[0, 0, 1]]])


def inverse(affine: np.ndarray) -> np.ndarray:
    """Inverts in closed form, which is several times faster than `np.linalg.inv` at this size."""
    (a, b, x), (c, d, y), _ = affine.tolist()
    determinant = a * d - b * c
    a, b, c, d = d / determinant, -b / determinant, -c / determinant, a / determinant
    return np.array((a, b, -a * x - b * y, c, d, -c * x - d * y, 0.0, 0.0, 1.0)).reshape(3, 3)


def transform_points(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ affine[:2, :2].T + affine[:2, 2]


def compute_size(affine: np.ndarray) -> float:
    """Returns √(area) of the transformed unit square."""
    return math.sqrt(abs(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0]))


def compute_side_lengths(affine: np.ndarray) -> np.ndarray:
    """Returns the width and height of the transformed unit square."""
    return np.hypot(affine[0, :2], affine[1, :2])


def normalize_affine(affine: np.ndarray) -> np.ndarray:
    """Returns the same shape with area 1, centered on the origin."""
    normalized = np.eye(3)
    normalized[:2, :2] = affine[:2, :2] / compute_size(affine)
    return normalized


def fit_bounding_box(points: np.ndarray) -> np.ndarray:
    """Returns the affine from the unit square to the axis-aligned bounding box of (n, 2) points."""
    (left, top), (right, bottom) = points.min(0).tolist(), points.max(0).tolist()
    return make_matrix(max(right - left, 1e-3), max(bottom - top, 1e-3), (left + right) / 2, (top + bottom) / 2)
