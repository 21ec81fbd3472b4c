"""The options of a measurement: the mapping from pixels to real units, and the smoothing window."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from tftrack.errors import InputError
from tftrack.io.tables import split_numbers
from tftrack.regions import box_to_polygon, region_to_polygon
from tftrack.regions.overlap import compute_signed_area

METERS_PER_UNIT = {
    **{"nm": 1e-9, "um": 1e-6, "μm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3},
    **{"in": 0.0254, "ft": 0.3048, "yd": 0.9144},
}
_LENGTH = re.compile(rf"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)({'|'.join(METERS_PER_UNIT)})")
_CALIBRATE_SYNTAX = "x1,y1,x2,y2,LENGTH or x1,y1,x2,y2,x3,y3,x4,y4,WIDTH,HEIGHT"


@dataclass(frozen=True)
class MeasurementConfig:
    """How to convert a track to positions and their derivatives.

    Attributes:
        points: the pixel coordinates of a known length's two ends or of a rectangle's four corners, or none.
        lengths: that length, or the rectangle's first and second side, in `unit`.
        origin: x, y in pixels. If given, the y axis points up.
        smooth: the width of the smoothing window in seconds, or None to select it for each frame.
    """

    points: tuple[float, ...] = ()
    lengths: tuple[float, ...] = ()
    unit: str = "px"
    origin: tuple[float, ...] | None = None
    smooth: float | None = None

    def __post_init__(self) -> None:
        if self.smooth is not None and not 0 <= self.smooth < math.inf:
            raise InputError(f"smooth must be a finite number of seconds, at least 0, got {self.smooth}")
        self.compute_homography()  # Raises for invalid geometry.

    def compute_homography(self, pixel_aspect_ratio: float = 1.0) -> np.ndarray:
        """Returns the (3, 3) matrix from pixels to `unit`, for `project_points`."""
        homography = np.eye(3)
        points = np.reshape(self.points, (-1, 2))
        if len(points) == 2:
            if math.dist(*points) < 1:
                raise InputError(f"calibrate needs two points at least one pixel apart, got {points.tolist()}")
            pixel_size = np.array([pixel_aspect_ratio, 1])
            homography[:2, :2] = np.diag(pixel_size * self.lengths[0] / math.dist(*points * pixel_size))
        elif len(points) == 4:
            homography = _compute_plane_homography(points, *self.lengths)
        if self.origin:
            x, y = project_points(homography, np.array([self.origin]))[0]
            if math.isnan(x):
                raise InputError(f"origin must be on the calibrated plane, got {self.origin}, beyond its horizon")
            homography = np.array([[1, 0, -x], [0, -1, y], [0, 0, 1]]) @ homography
        return homography


def project_points(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Maps (N, 2) pixels onto the calibrated plane. A point beyond the plane's horizon becomes NaN."""
    projected = points @ homography[:, :2].T + homography[:, 2]
    return projected[:, :2] / np.where(projected[:, 2:] > 0, projected[:, 2:], np.nan)


def parse_measurement(
    calibrate: str | Sequence[Any] | None, origin: str | Sequence[float] | None, kinematics: bool, smooth: float | None
) -> MeasurementConfig | None:
    """Parses the flags of the same names, or sequences of their fields. Returns None if none requests a measurement."""
    if calibrate is None and origin is None and not kinematics:
        if smooth is not None:
            raise InputError(f"--smooth={smooth} applies to measurements: add --calibrate, --origin or --kinematics")
        return None
    origin_point = None if origin is None else _parse_coordinates(_split_fields(origin))
    if origin_point is not None and len(origin_point) != 2:
        raise InputError(f"origin must be x,y in pixels, got {origin!r}")
    if calibrate is None:
        return MeasurementConfig(origin=origin_point, smooth=smooth)
    fields = _split_fields(calibrate)
    coordinate_count = {5: 4, 10: 8}.get(len(fields), 0)
    if not (points := _parse_coordinates(fields[:coordinate_count])):
        raise InputError(f"calibrate must be {_CALIBRATE_SYNTAX}, such as 310,520,680,520,0.45m, got {calibrate!r}")
    lengths = [_parse_length(field) for field in fields[coordinate_count:]]
    unit = lengths[0][1]
    values = tuple(value * (METERS_PER_UNIT[name] / METERS_PER_UNIT[unit]) for value, name in lengths)
    return MeasurementConfig(points, values, unit, origin_point, smooth)


def _split_fields(value: Any) -> list[str]:
    """Splits text as typed or pasted, or flattens a sequence. A unit stays with its number, even after a space."""
    if not isinstance(value, str):
        return [field for item in value for field in _split_fields(item)] if np.iterable(value) else [str(value)]
    text = unicodedata.normalize("NFKC", value)  # Converts the micro sign to the Greek letter.
    return split_numbers(re.sub(r"\s+(?=[^\W\d])", "", text))


def _parse_coordinates(fields: Sequence[str]) -> tuple[float, ...]:
    """Returns the numbers in `fields`, or none unless all are finite numbers."""
    try:
        numbers = tuple(map(float, fields))
    except ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


def _parse_length(field: str) -> tuple[float, str]:
    if not (match := _LENGTH.fullmatch(field)) or not 0 < float(match[1]) < math.inf:
        raise InputError(
            f"a length in calibrate must be a positive number and a unit ({', '.join(METERS_PER_UNIT)}), "
            f"such as 0.45m, got {field!r}"
        )
    return float(match[1]), match[2]


def _compute_plane_homography(corners: np.ndarray, width: float, height: float) -> np.ndarray:
    """Maps a rectangle's top left corner to (0, 0), with the axes along its sides: x to the right, and y down."""
    try:
        clockwise = region_to_polygon(corners)
    except InputError as error:
        raise InputError(f"the rectangle in calibrate is invalid: {error}") from None
    if compute_signed_area(corners) < 0:  # Reversing the order exchanges the first and the second side.
        width, height = height, width
    sides = np.roll(clockwise, -1, 0) - clockwise
    if np.abs(np.linalg.det(np.stack([sides, np.roll(sides, -1, 0)], 1))).min() < 1:
        raise InputError(f"the rectangle in calibrate has three corners on a line: {corners.tolist()}")
    directions = sides - np.roll(sides, 2, 0)
    top_index = int(np.argmax(directions[:, 0] / np.hypot(*directions.T)))
    rectangle = box_to_polygon((0, 0, height, width) if top_index % 2 else (0, 0, width, height))
    source = np.roll(clockwise, -top_index, 0)
    homography = cv2.getPerspectiveTransform(source.astype(np.float32), rectangle.astype(np.float32))
    return homography * np.sign(homography[2] @ (*corners.mean(0), 1))
