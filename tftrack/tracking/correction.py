"""Gives a detector's box the orientation of the track that it corrects."""

import numpy as np
from numpy.typing import ArrayLike

from tftrack.regions import polygon_to_box, region_to_polygon
from tftrack.regions.check import MIN_THICKNESS
from tftrack.regions.formats import affine_to_xywhr, convert_region, xywhr_to_polygon
from tftrack.tracking.result import Result


def orient_region(region: ArrayLike, box_format: str, previous: Result) -> np.ndarray:
    """Returns the (4, 2) corners that correct the track at `previous`. `Tracker.correct` describes the cases."""
    polygon = region_to_polygon(convert_region(region, box_format))
    if np.size(region) == 4:
        return _fit_rotated_rectangle(polygon_to_box(polygon), previous)
    if np.size(region) == 5:
        sides = np.roll(polygon, -1, 0) - polygon
        return np.roll(polygon, -np.argmax(sides @ previous.affine[:, 0] / np.hypot(*sides.T)), 0)
    return polygon


def _fit_rotated_rectangle(box: np.ndarray, previous: Result) -> np.ndarray:
    """Returns the rectangle at the angle of `previous` whose axis-aligned box is `box`.

    The ellipse inscribed in a rectangle w, h at angle r has an extent W, H with W² + H² = w² + h², and
    W² - H² = (w² - h²) cos 2r. Toward 45° the second equation vanishes, and the previous aspect ratio replaces it.
    """
    rectangle = affine_to_xywhr(previous.affine)
    size, rotation = rectangle[2:4], rectangle[4]
    # A target's box lies between that extent and its rectangle's bounding box. The tracker has estimated where.
    projections = np.abs(np.array([[np.cos(rotation), np.sin(rotation)], [np.sin(rotation), np.cos(rotation)]]) * size)
    previous_extent = np.linalg.norm(projections, axis=1)
    extent = box[2:] * previous_extent / np.clip(previous.box[2:], previous_extent, projections.sum(1))
    observed, prior = ((width**2 - height**2) / (width**2 + height**2) for width, height in (extent, size))
    cosine, limit = np.cos(2 * rotation), max(abs(observed), abs(prior))
    elongation = np.clip(cosine * observed + (1 - cosine**2) * prior, -limit, limit)
    size = np.hypot(*extent) * np.sqrt([(1 + elongation) / 2, (1 - elongation) / 2])
    return xywhr_to_polygon([*(box[:2] + box[2:] / 2), *np.maximum(size, MIN_THICKNESS), rotation])
