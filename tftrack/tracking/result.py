"""The tracking result for one frame."""

from dataclasses import dataclass

import numpy as np

from tftrack.regions import affine_to_polygon
from tftrack.regions.formats import affine_to_xywhr


@dataclass(frozen=True, slots=True)
class Result:
    """A target's pose in one frame, in continuous 0-based pixels.

    Attributes:
        affine: (2, 3), maps the square [-½, ½]² onto the target.
        box: (4,) x, y, w, h of the axis-aligned box that an annotator would draw, not the polygon's bounding box.
        angle: degrees, clockwise on screen and unwrapped: two turns read 720.
        score: confidence in [0, 1].
        lost: whether the target is occluded or out of view. The other fields then hold its last known pose.
        corners: (4, 2), a refined quadrilateral that `affine` only approximates, or None. Read `polygon` instead.
    """

    affine: np.ndarray
    box: np.ndarray
    angle: float
    score: float
    lost: bool
    corners: np.ndarray | None = None

    @property
    def polygon(self) -> np.ndarray:
        """(4, 2) corners, whose order stays tied to the object."""
        return affine_to_polygon(self.affine) if self.corners is None else self.corners

    @property
    def center(self) -> np.ndarray:
        """(2,) x, y of the polygon's center."""
        return self.affine[:, 2]

    @property
    def xyxy(self) -> np.ndarray:
        """(4,) left, top, right and bottom of `box`."""
        return np.concatenate([self.box[:2], self.box[:2] + self.box[2:]])

    @property
    def xywhr(self) -> np.ndarray:
        """(5,) center, width, height and clockwise radians of a rotated rectangle, in ultralytics' [-π/4, 3π/4)."""
        rectangle = affine_to_xywhr(self.affine)
        rectangle[4] = (rectangle[4] + np.pi / 4) % np.pi - np.pi / 4
        return rectangle
