import cv2
import numpy as np

from tftrack import geometry
from tftrack.regions import affine_to_polygon

AFFINES = np.random.default_rng(0).normal(0, 20, (8, 2, 3)).astype("float32")


def test_center_and_side_lengths_match_polygon():
    polygons = affine_to_polygon(AFFINES)
    np.testing.assert_allclose(geometry.get_center(AFFINES), polygons.mean(1), atol=1e-4)
    np.testing.assert_allclose(
        geometry.compute_side_lengths(AFFINES), np.linalg.norm(np.diff(polygons[:, :3], axis=1), axis=-1), 1e-5
    )


def test_ellipse_extent_bounds_inscribed_ellipse():
    angles = np.linspace(0, 2 * np.pi, 2000)
    ellipses = AFFINES[..., :2] @ np.stack([np.cos(angles), np.sin(angles)]) / 2
    np.testing.assert_allclose(geometry.compute_ellipse_extent(AFFINES), np.ptp(ellipses, axis=-1), 1e-4)


def test_resize_affine_changes_only_side_lengths():
    resized = geometry.resize_affine(AFFINES, geometry.compute_side_lengths(AFFINES) * np.float32([2, 0.5]))
    np.testing.assert_allclose(resized, AFFINES * [2, 0.5, 1], 1e-5)


def test_rotate_90_degrees_is_clockwise():
    clockwise = cv2.getRotationMatrix2D((0, 0), -90, 1)[:, :2]
    np.testing.assert_allclose(geometry.rotate_90_degrees(AFFINES), clockwise @ AFFINES, atol=1e-4)
