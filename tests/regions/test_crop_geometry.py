import numpy as np

from tftrack.regions import box_to_affine
from tftrack.regions.crop_geometry import CropConfig


def transform_to_crop(crop_config, affine, size):
    return np.linalg.solve(np.vstack([crop_config.window(affine, size), [0, 0, 1]]), np.vstack([affine, [0, 0, 1]]))[:2]


def test_window_adds_siamese_context():
    scale = 127 / np.sqrt((80 + 50) * (20 + 50))
    expected = [[80 * scale, 0, 63.5], [0, 20 * scale, 63.5]]
    np.testing.assert_allclose(transform_to_crop(CropConfig(), box_to_affine([5, 7, 80, 20]), 127), expected, atol=1e-4)


def test_window_rectifies_rotated_target():
    rotated = np.array([[0, -20, 300], [80, 0, 200]], float)
    expected = [[48 * 2**0.5, 0, 80], [0, 48 / 2**0.5, 80]]
    np.testing.assert_allclose(transform_to_crop(CropConfig(rectify=True), rotated, 160), expected, atol=1e-4)
