"""Areas of single convex polygons, fast enough for every frame. Metrics use `tftrack.evaluation`."""

import cv2
import numpy as np


def compute_signed_area(polygon: np.ndarray) -> float:
    """Returns the area of an (n, 2) polygon, which is positive if its corners are clockwise on screen."""
    x, y = (polygon - polygon[0]).T
    return float(x[:-1] @ y[1:] - y[:-1] @ x[1:]) / 2


def compute_intersection_area(first: np.ndarray, second: np.ndarray) -> float:
    return cv2.intersectConvexConvex(first.astype(np.float32), second.astype(np.float32))[0]


def polygon_iou(first: np.ndarray, second: np.ndarray) -> float:
    intersection = compute_intersection_area(first, second)
    union = abs(compute_signed_area(first)) + abs(compute_signed_area(second)) - intersection
    return intersection / union if intersection > 0 else 0.0
