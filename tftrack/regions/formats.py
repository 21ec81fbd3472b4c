"""The box formats of object detectors."""

import numpy as np
from numpy.typing import ArrayLike

from tftrack.errors import InputError
from tftrack.regions.convert import affine_to_polygon

BOX_FORMATS = {"xywh": "x,y,w,h", "xyxy": "x1,y1,x2,y2", "cxcywh": "cx,cy,w,h", "xywhr": "cx,cy,w,h,radians"}


def convert_region(region: ArrayLike, box_format: str) -> ArrayLike:
    """Converts a box in one of `BOX_FORMATS` to x, y, w, h or, if it is rotated, to corners. Corners are unchanged."""
    if box_format not in BOX_FORMATS:
        raise InputError(f"box_format must be one of {', '.join(BOX_FORMATS)}, got {box_format!r}")
    if box_format == "xywh":
        return region
    try:
        values = np.asarray(region, float).squeeze()
    except (TypeError, ValueError, OverflowError):
        values = np.empty(0)
    if values.shape in ((8,), (4, 2)):
        return region
    expected = f"a box in the format {box_format} must be {BOX_FORMATS[box_format]}"
    if values.shape != (5 if box_format == "xywhr" else 4,) or not np.isfinite(values).all():
        raise InputError(f"{expected}, got {region!r:.80}")
    position, size = values[:2], values[2:4] - (values[:2] if box_format == "xyxy" else 0)
    if size.min() <= 0:
        raise InputError(f"{expected} with a positive width and height, got {values.tolist()}")
    if box_format == "xywhr":
        return xywhr_to_polygon(values)
    return np.concatenate([position - size / 2 if box_format == "cxcywh" else position, size])


def xywhr_to_polygon(xywhr: ArrayLike) -> np.ndarray:
    """Returns the (4, 2) corners of the rectangle cx, cy, w, h, rotated clockwise on screen by r radians."""
    x, y, width, height, rotation = np.asarray(xywhr, float)
    cosine, sine = np.cos(rotation), np.sin(rotation)
    return affine_to_polygon([[width * cosine, -height * sine, x], [width * sine, height * cosine, y]])


def affine_to_xywhr(affine: np.ndarray) -> np.ndarray:
    """Returns the rectangle that has the center, the area and the first side of a (2, 3) affine, with r in [-π, π]."""
    (a, b, x), (c, d, y) = affine
    width = np.hypot(a, c)
    return np.array([x, y, width, (a * d - b * c) / width, np.arctan2(c, a)])
