"""Aligns a template to a frame by coarse-to-fine inverse compositional Gauss-Newton, with robust weights.

Polygons are (4, 2) corners in continuous frame pixels. Patches use OpenCV's convention: integer pixel centers.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from tftrack.regions import UNIT_CORNERS
from tftrack.regions.overlap import compute_signed_area

PATCH_SIZES = (24, 56, 144)  # Square roots of the patches' areas, from coarse to fine.
MAX_ITERATIONS = (8, 6, 4)
MIN_PATCH_SIDE = 8
CONVERGED_STEP = 0.05  # Patch pixels.
BORDER_INSET = 1.5  # Patch pixels that are left out at each edge, because they mix with the background.
BLUR_SIGMA = 0.8  # Patch pixels.
CONTRAST_WINDOW = (9, 9)  # Patch pixels.
CONTRAST_FLOOR = 4.0  # Gray levels. Keeps the normalization from amplifying noise in flat areas.
RESIDUAL_WINDOW = (7, 7)
OUTLIER_VARIANCE = 0.15  # The local mean squared residual at which a pixel has a quarter of the weight.
ROTATION_RADIUS = 0.4  # Target sides. Farther out, a plain disc's rim and background would suggest a rotation.
MIN_CURVATURE_RATIO = 0.025  # A motion with less curvature than this fraction of the largest is unobservable.
AMBIGUOUS_CURVATURE_RATIO = 0.1  # Below this fraction, the curvature may come from noise alone.
CHANCE_CORRELATION = 4.0  # Divided by the square root of the pixel count: about what unrelated patches align to.
SUFFICIENT_CORRELATION = 0.8  # No further guess is tried, unless its center is farther than MAX_GUESS_DISTANCE.
MAX_GUESS_DISTANCE = 0.05  # Target sizes. A checkerboard also correlates well when it is off by one period.
MIN_CORRELATION_GAIN = 0.03  # By which a later guess must be better, so that the choice does not alternate.
MAX_PYRAMID_AREA = 1_000_000  # Pixels. A larger region is decimated first, which bounds the time.
MAX_SAMPLING_STEP = 1.5  # Pyramid pixels per patch pixel.

# Bases of the Lie algebras of homographies and of similarities, whose last element is the rotation.
HOMOGRAPHY_GENERATORS = np.eye(9)[:8].reshape(8, 3, 3)
SIMILARITY_GENERATORS = np.tensordot(
    [[0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 1, 0], [0, -1, 0, 1, 0, 0]], HOMOGRAPHY_GENERATORS[:6], 1
)


class Pyramid:
    """A Gaussian pyramid of the gray values around (..., 2) `points` of a frame."""

    def __init__(self, frame: np.ndarray, points: np.ndarray) -> None:
        self.frame_size = np.array(frame.shape[1::-1])
        low, high = points.reshape(-1, 2).min(0), points.reshape(-1, 2).max(0)
        margin = 0.2 * (high - low).max() + 4
        low = np.clip(low - margin, 0, self.frame_size - 1).astype(int)
        high = np.clip(high + margin, low + 1, self.frame_size).astype(int)
        region = frame[low[1] : high[1], low[0] : high[0]]
        self._stride = min(math.ceil(math.sqrt((high - low).prod() / MAX_PYRAMID_AREA)), *region.shape[:2])
        if self._stride > 1:
            region = cv2.resize(region, None, fx=1 / self._stride, fy=1 / self._stride)
        self._origin = low + self._stride / 2
        # Equal weights make the result independent of the channel order.
        channel_weights = np.array([[1, 1, 1, 0]]) / 3
        self._levels = [region if region.ndim == 2 else cv2.transform(region, channel_weights[:, : region.shape[2]])]

    def sample_patch(self, homography: np.ndarray, shape: Sequence[int], step: float) -> np.ndarray:
        """Returns a contrast-normalized patch, whose pixels `homography` maps to the frame about `step` px apart."""
        level = max(0, math.ceil(math.log2(step / self._stride / MAX_SAMPLING_STEP)))
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        (x, y), scale = self._origin, self._stride * 2**level
        matrix = np.array([[1, 0, -x], [0, 1, -y], [0, 0, scale]]) @ homography
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch = cv2.warpPerspective(self._levels[level], matrix, shape[::-1], None, flags, cv2.BORDER_REPLICATE)
        patch = cv2.GaussianBlur(patch.astype(np.float32), (5, 5), BLUR_SIGMA)
        patch = cv2.subtract(patch, cv2.blur(patch, CONTRAST_WINDOW))
        return patch / np.sqrt(cv2.blur(patch * patch, CONTRAST_WINDOW) + CONTRAST_FLOOR**2)


class Template:
    """The target's appearance at one resolution.

    Args:
        values: (2, H, W) float32, the patch and its mask, from `extract_templates`.
        polygon: the target in the frame that `values` came from.
        is_rigid: restricts the motion to similarities.

    Attributes:
        is_ambiguous: whether some motion hardly changes the patch, such as a shift along stripes or the rotation of a
            plain disc.
    """

    def __init__(self, values: np.ndarray, polygon: np.ndarray, is_rigid: bool) -> None:
        self.values = values
        self._shape = values.shape[1:]
        self._corners = _get_patch_corners(self._shape)
        self._grid = _make_grid(self._shape)
        # The generators act on the centered first frame, because a patch's pixels are not square.
        to_frame = fit_homography(self._corners, (polygon - polygon.mean(0)) / compute_size(polygon))
        generators = SIMILARITY_GENERATORS if is_rigid else HOMOGRAPHY_GENERATORS
        generators = np.linalg.inv(to_frame) @ generators @ to_frame
        flow = generators @ self._grid
        flow = (flow[:, :2] - flow[:, 2:] * self._grid[:2]) * values[1].ravel()
        jacobian = (flow * np.reshape(np.gradient(values[0])[::-1], (2, -1))).sum(1)
        if is_rigid:
            jacobian[-1] *= _compute_radii(self._shape).ravel() < ROTATION_RADIUS
        # In this basis, every parameter moves the pixels equally far, so that their curvatures are comparable.
        gram = np.tensordot(flow, flow, ((1, 2), (1, 2)))
        basis = np.linalg.inv(np.linalg.cholesky(gram + 1e-6 * np.eye(len(gram))))
        curvatures, directions = np.linalg.eigh(basis @ jacobian @ jacobian.T @ basis.T)
        basis = directions.T[curvatures >= MIN_CURVATURE_RATIO * curvatures[-1]] @ basis
        self.is_ambiguous = curvatures[0] < AMBIGUOUS_CURVATURE_RATIO * curvatures[-1]
        self._generators, self._jacobian = np.tensordot(basis, generators, 1), (basis @ jacobian).astype(np.float32)

    def align(self, pyramid: Pyramid, polygon: np.ndarray, max_iterations: int) -> tuple[np.ndarray, float]:
        """Returns the aligned polygon and its correlation with the template, rescaled so that chance gives 0."""
        template, mask = self.values
        homography = fit_homography(self._corners, polygon)
        step = compute_size(polygon) / compute_size(self._corners)
        mask = mask * _compute_visibility(homography, self._shape, polygon, pyramid.frame_size)
        identity, damping = np.eye(3), 1e-6 * np.eye(len(self._jacobian))
        for _ in range(max_iterations):
            patch = pyramid.sample_patch(homography, self._shape, step)
            residual = patch - template
            weights = mask / np.square(1 + cv2.blur(residual * residual, RESIDUAL_WINDOW) / OUTLIER_VARIANCE)
            weighted_jacobian = self._jacobian * weights.ravel()
            update = np.linalg.solve(
                weighted_jacobian @ self._jacobian.T + damping, weighted_jacobian @ residual.ravel()
            )
            homography = homography @ (identity - (self._generators.T @ update).T)
            previous, polygon = polygon, transform_points(homography, self._corners)
            if np.abs(polygon - previous).max() < CONVERGED_STEP * step:
                break
        chance = CHANCE_CORRELATION / math.sqrt(mask.sum() + 1)
        if chance >= 1 or not is_convex(polygon):
            return polygon, 0.0
        energy = math.sqrt(np.vdot(mask * patch, patch) * np.vdot(mask * template, template)) + 1e-6
        return polygon, (float(np.vdot(mask * patch, template)) / energy - chance) / (1 - chance)


def extract_templates(frame: np.ndarray, polygon: np.ndarray, is_rigid: bool) -> list[Template]:
    """Returns the templates from coarse to fine, none of them finer than the frame."""
    pyramid, size = Pyramid(frame, polygon), compute_size(polygon)
    sides = np.hypot(*(polygon.T @ UNIT_CORNERS))[::-1]
    templates = []
    for patch_size in np.minimum(PATCH_SIZES, size):
        shape = np.maximum(sides * patch_size / size - 2 * BORDER_INSET, MIN_PATCH_SIDE).astype(int).tolist()
        corners = _get_patch_corners(shape)
        homography = fit_homography(corners, polygon)
        patch = pyramid.sample_patch(homography, shape, size / compute_size(corners))
        mask = np.ones(shape) * _compute_visibility(homography, shape, polygon, pyramid.frame_size)
        if is_rigid:  # The corners of a box around a wheel are background, which does not rotate with it.
            mask *= _compute_radii(shape) < 0.5
        templates.append(Template(np.array([patch, mask], np.float32), polygon, is_rigid))
    return templates


def align_templates(
    templates: Sequence[Template], frame: np.ndarray, guesses: Sequence[tuple[np.ndarray, int]]
) -> tuple[np.ndarray, float]:
    """Aligns guesses in turn up to the middle level, and the best one at the finest. Returns it and its correlation.

    Args:
        guesses: convex polygons, each with the index of its first level. An accurate guess skips level 0, where a
            fine texture has no contrast left. The last guess is independent of earlier alignments.
    """
    pyramid = Pyramid(frame, np.array([polygon for polygon, _ in guesses]))
    best_polygon, best_correlation = guesses[0][0], 0.0
    # Guesses from earlier alignments accumulate errors in an ambiguous motion, so they must beat the independent one.
    is_ambiguous = any(template.is_ambiguous for template in templates)
    for polygon, first_level in guesses[::-1] if is_ambiguous else guesses:
        if first_level == 0:
            coarse_polygon, correlation = templates[0].align(pyramid, polygon, MAX_ITERATIONS[0])
            polygon = coarse_polygon if correlation > 0 else polygon
        polygon, correlation = templates[1].align(pyramid, polygon, MAX_ITERATIONS[1])
        if correlation > best_correlation + MIN_CORRELATION_GAIN:
            best_polygon, best_correlation = polygon, correlation
        distance = np.hypot(*(guesses[-1][0] - best_polygon).mean(0)) / compute_size(best_polygon)
        if best_correlation > SUFFICIENT_CORRELATION and distance < MAX_GUESS_DISTANCE and not is_ambiguous:
            break
    return templates[2].align(pyramid, best_polygon, MAX_ITERATIONS[2]) if best_correlation else (best_polygon, 0.0)


def fit_homography(source: np.ndarray, destination: np.ndarray) -> np.ndarray:
    return cv2.getPerspectiveTransform(source.astype(np.float32), destination.astype(np.float32))


def transform_points(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points[None], homography)[0]


def compute_size(polygon: np.ndarray) -> float:
    """Returns the square root of the area."""
    return math.sqrt(abs(compute_signed_area(polygon)))


def is_convex(polygon: np.ndarray) -> bool:
    """Returns whether the corners are clockwise and strictly convex, so that a homography maps a square onto them."""
    edges = polygon - polygon[[3, 0, 1, 2]]
    return bool((edges[[3, 0, 1, 2], 0] * edges[:, 1] - edges[[3, 0, 1, 2], 1] * edges[:, 0] > 1).all())


def _get_patch_corners(shape: Sequence[int]) -> np.ndarray:
    size = np.array(shape[::-1])
    return UNIT_CORNERS * (size + 2 * BORDER_INSET) + (size - 1) / 2


def _make_grid(shape: Sequence[int]) -> np.ndarray:
    """Returns the (3, H * W) homogeneous coordinates of a patch's pixels."""
    rows, columns = np.indices(shape, np.float32).reshape(2, -1)
    return np.array([columns, rows, np.ones_like(rows)])


def _compute_radii(shape: Sequence[int]) -> np.ndarray:
    """Returns each patch pixel's distance from the center, which is 0.5 on the target's inscribed ellipse."""
    corners = _get_patch_corners(shape)
    return np.hypot(*((_make_grid(shape)[:2].T - corners.mean(0)) / np.ptp(corners, axis=0)).T).reshape(shape)


def _compute_visibility(
    homography: np.ndarray, shape: Sequence[int], polygon: np.ndarray, frame_size: np.ndarray
) -> np.ndarray | bool:
    """Returns which pixels of a patch lie inside the frame."""
    if ((polygon >= 0) & (polygon <= frame_size)).all():
        return True
    points = homography @ _make_grid(shape)
    points = points[:2] / points[2]
    return ((points > 1) & (points < frame_size[:, None] - 1)).all(0).reshape(shape)
