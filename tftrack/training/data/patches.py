"""Extracts object patches from annotated images: whole objects, their parts, and planar regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from tftrack.regions import UNIT_CORNERS, polygon_to_affine
from tftrack.training.data import affines

MIN_TARGET_SIDE = 6
DESCRIPTOR_LENGTH = 101

# The kinds of target that `sample_patch` draws from a masked image, with their probabilities.
_TARGET_KIND_PROBABILITIES = {
    "axis_aligned": 0.5,
    "min_area_rectangle": 0.11,
    "random_angle": 0.07,  # Mostly background, like an axis-aligned box around a diagonal object.
    "top_part": 0.14,  # Usually the head of a person or an animal.
    "random_part": 0.08,
    "planar_region": 0.075,
    "thin_region": 0.025,  # A planar region in the shape of a pole or a bar.
}
_TILTED_TRACK_PROBABILITY = 0.25  # A masked video's first box is the minimum-area rectangle, not the axis-aligned one.
_ELONGATION_RANGE = (1.4, 2.0)  # Over this range, a box goes from ignoring the principal axis to following it.
_MAX_AXIS_ROTATION = 1.1  # In radians. Beyond it, the direction of the rotation is ambiguous.
_CONTEXT_RADIUS = 3.0  # In target sizes, from the target's center.
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], -1)
_SUPERELLIPSE = np.sign(_CIRCLE) * np.abs(_CIRCLE) ** 0.7 / 2  # The assumed outline of a target without a mask.


@dataclass(frozen=True)
class ObjectPatch:
    """A target with its context, at about the resolution of the crops.

    Attributes:
        image: RGBA. Alpha is the object's mask, or a blurred superellipse within its box.
        affine: 3 × 3, from the unit square to the target in `image`.
        outline: (n, 2) points around the target, which touch all four sides of the unit square.
        alpha_corners: (4, 2) corners of the bounding box of nonzero alpha, in the same coordinates.
        has_mask: whether alpha comes from a segmentation mask.
        rigid: whether the target is a planar region, which is never deformed.
    """

    image: np.ndarray
    affine: np.ndarray
    outline: np.ndarray
    alpha_corners: np.ndarray
    has_mask: bool
    rigid: bool

    @cached_property
    def alpha_radius(self) -> float:
        """The extent of alpha from the target's center: about 0.5 for a whole object, and more for a part of one."""
        return float(np.abs(self.alpha_corners).max())

    @cached_property
    def border_color(self) -> tuple[float, ...]:
        """The mean color, with zero alpha."""
        return (*cv2.mean(self.image[::8, ::8])[:3], 0)

    def compute_descriptor(self) -> np.ndarray:
        """Returns a 5 × 5 RGBA thumbnail and the log aspect ratio, as a vector for nearest-neighbor search."""
        to_image = self.affine @ affines.make_matrix(1 / 20, 1 / 20, -0.5, -0.5)
        pixels = cv2.warpAffine(self.image, to_image[:2], (20, 20), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        pixels = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGBA2mRGBA), (5, 5), interpolation=cv2.INTER_AREA)
        width, height = affines.compute_side_lengths(self.affine)
        return np.append(pixels.ravel() / 255, 2 * np.log(width / height)).astype(np.float32)


def extract_patch(
    image: np.ndarray, mask: np.ndarray | None, polygon: np.ndarray, max_size: float
) -> ObjectPatch | None:
    """Returns the annotated target, downscaled to about `max_size` pixels across, or None if it is too small."""
    affine = affines.to_homogeneous(polygon_to_affine(_normalize_corner_order(polygon)))
    if affines.compute_size(affine) < MIN_TARGET_SIDE:
        return None
    if mask is None or not mask.any():
        return _crop_patch(image, None, affine, _SUPERELLIPSE, max_size)
    return _crop_around_hull(image, mask, _compute_convex_hull(mask), affine, max_size)


def sample_track_patches(
    images: Sequence[np.ndarray], masks: Sequence[np.ndarray], max_size: float, rng: np.random.Generator
) -> list[ObjectPatch | None]:
    """Returns one object in several frames, in boxes that rotate with its mask's principal axis.

    A rectified crop does not show which direction is up, so a box that stayed axis-aligned could not be learned.
    """
    hulls, axes = [_compute_convex_hull(mask) for mask in masks], [_compute_principal_axis(mask) for mask in masks]
    first_angle, first_elongation = axes[0]
    tilt = _compute_tilt(hulls[0].astype(np.float32)) if rng.random() < _TILTED_TRACK_PROBABILITY else 0.0
    track = []
    for image, mask, hull, (angle, elongation) in zip(images, masks, hulls, axes, strict=True):
        rotation = (angle - first_angle + np.pi / 2) % np.pi - np.pi / 2
        weight = np.interp(min(elongation, first_elongation), _ELONGATION_RANGE, (0, 1))
        box_axes = affines.make_matrix(angle=tilt + weight * rotation * (abs(rotation) < _MAX_AXIS_ROTATION))
        track.append(_crop_around_hull(image, mask, hull, box_axes, max_size))
    return track


def sample_patch(image: np.ndarray, mask: np.ndarray, max_size: float, rng: np.random.Generator) -> ObjectPatch | None:
    """Returns a random target in the largest component of `mask`, or None if it is too small."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    contour = max(contours, key=cv2.contourArea)
    hull = cv2.convexHull(contour)[:, 0] + 0.5
    kind = rng.choice(list(_TARGET_KIND_PROBABILITIES), p=list(_TARGET_KIND_PROBABILITIES.values()))
    if kind == "axis_aligned":
        return _crop_around_hull(image, mask, hull, np.eye(3), max_size)
    if kind in ("min_area_rectangle", "random_angle"):
        angle = rng.uniform(-np.pi, np.pi) if kind == "random_angle" else _compute_tilt(contour)
        return _crop_around_hull(image, mask, hull, affines.make_matrix(angle=angle), max_size)

    _, top, width, height = cv2.boundingRect(contour)
    side = max(np.sqrt(width * height) * rng.uniform(0.18, 0.5), 16)
    if kind == "top_part":
        x, y = hull[hull[:, 1] < top + 3, 0].mean(), top + side * 0.5
        part = affines.make_matrix(side, side * rng.uniform(1, 1.3), x, y)
    else:
        y, x = np.unravel_index(rng.choice(np.flatnonzero(mask)), mask.shape)
        stretch = rng.uniform(2, 3.5) ** rng.choice([-1, 1]) if kind == "thin_region" else np.exp(rng.normal(0, 0.25))
        part = affines.make_matrix(side * stretch, side / stretch, float(x), float(y))
    if kind in ("planar_region", "thin_region"):
        corners = np.clip(affines.transform_points(part, 2 * UNIT_CORNERS), 0, mask.shape[::-1])
        region_mask = _rasterize_polygon(mask.shape, corners - 0.5)
        return _crop_patch(image, region_mask, affines.fit_bounding_box(corners), UNIT_CORNERS, max_size, rigid=True)
    part_mask = mask & _rasterize_polygon(mask.shape, affines.transform_points(part, UNIT_CORNERS))
    if not part_mask.any():
        return None
    return _crop_around_hull(image, mask, _compute_convex_hull(part_mask), np.eye(3), max_size)


def _normalize_corner_order(polygon: np.ndarray) -> np.ndarray:
    """Orders corners clockwise, with the first side closest to the x axis. Annotations have no consistent order."""
    if np.linalg.det(polygon_to_affine(polygon)[:, :2]) < 0:
        polygon = polygon[::-1]
    sides = polygon[[1, 2, 3, 0]] - polygon
    return polygon[(np.arange(4) + np.abs(np.arctan2(sides[:, 1], sides[:, 0])).argmin()) % 4]


def _compute_tilt(points: np.ndarray) -> float:
    """Returns the angle of the minimum-area rectangle around `points`, in radians within ±π/4."""
    return np.radians((cv2.minAreaRect(points)[2] + 45) % 90 - 45)


def _compute_principal_axis(mask: np.ndarray) -> tuple[float, float]:
    """Returns the angle of the major axis in radians, and the ratio of the major axis to the minor one."""
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    mean = (moments["mu20"] + moments["mu02"]) / 2 + 1  # The offset keeps a one-pixel line finite.
    anisotropy = complex((moments["mu20"] - moments["mu02"]) / 2, moments["mu11"])
    return float(np.angle(anisotropy)) / 2, ((mean + abs(anisotropy)) / (mean - abs(anisotropy))) ** 0.5


def _compute_convex_hull(mask: np.ndarray) -> np.ndarray:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.convexHull(np.concatenate(contours))[:, 0] + 0.5


def _rasterize_polygon(shape: tuple[int, ...], polygon: np.ndarray) -> np.ndarray:
    return cv2.fillConvexPoly(np.zeros(shape, np.uint8), np.rint(polygon).astype(np.int32), (1,)).view(bool)


def _crop_around_hull(
    image: np.ndarray, mask: np.ndarray, hull: np.ndarray, axes: np.ndarray, max_size: float
) -> ObjectPatch | None:
    """Crops the target in the smallest box around `hull` whose sides are parallel to `axes`."""
    affine = axes @ affines.fit_bounding_box(affines.transform_points(affines.inverse(axes), hull))
    return _crop_patch(image, mask, affine, affines.transform_points(affines.inverse(affine), hull), max_size)


def _crop_patch(
    image: np.ndarray,
    mask: np.ndarray | None,
    affine: np.ndarray,
    outline: np.ndarray,
    max_size: float,
    rigid: bool = False,
) -> ObjectPatch | None:
    side_lengths, size = affines.compute_side_lengths(affine), affines.compute_size(affine)
    margin = _CONTEXT_RADIUS * max(size, side_lengths.max() / 2)
    (left, top), (right, bottom) = np.maximum([affine[:2, 2] - margin, affine[:2, 2] + margin], 0).astype(int)
    pixels = image[top:bottom, left:right]
    height, width = pixels.shape[:2]
    if min(*side_lengths, size, height, width) < MIN_TARGET_SIDE:
        return None
    affine = affines.make_matrix(x=-left, y=-top) @ affine
    if mask is None:
        alpha = _rasterize_polygon((height, width), affines.transform_points(affine, outline))
    else:
        alpha = mask[top:bottom, left:right]
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
    cv2.insertChannel(alpha.view(np.uint8) * np.uint8(255), pixels, 3)

    # Bilinear resizing aliases beyond a factor of 2, so large targets are downscaled in steps.
    while (factor := min(affines.compute_size(affine) / max_size, 2)) > 1.15 and min(height, width) > 2:
        shape = (max(round(width / factor), 1), max(round(height / factor), 1))
        affine = affines.make_matrix(shape[0] / width, shape[1] / height) @ affine
        pixels, (width, height) = cv2.resize(pixels, shape), shape
    kernel_size = 3 if mask is not None else 7
    alpha = cv2.GaussianBlur(cv2.extractChannel(pixels, 3), (kernel_size, kernel_size), kernel_size / 4)
    cv2.insertChannel(alpha, pixels, 3)
    x, y, width, height = cv2.boundingRect(alpha)
    if not width:
        return None
    alpha_corners = affines.transform_points(affines.inverse(affine), (UNIT_CORNERS + 0.5) * (width, height) + (x, y))
    return ObjectPatch(pixels, affine, outline, alpha_corners, mask is not None, rigid)
