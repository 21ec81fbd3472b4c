import numpy as np
import scipy.ndimage

from tftrack import geometry


def test_samplers_match_scipy_inside_and_outside_map():
    rng = np.random.default_rng(0)
    maps, points = rng.normal(size=(2, 5, 7)).astype("float32"), rng.uniform(-2, 9, (2, 50, 2)).astype("float32")
    expected = [
        scipy.ndimage.map_coordinates(values, (coordinates - 0.5).T[::-1], order=1, mode="nearest")
        for values, coordinates in zip(maps, points, strict=True)
    ]
    np.testing.assert_allclose(geometry.sample_bilinear(maps[..., None], points)[..., 0], expected, atol=1e-5)
    np.testing.assert_allclose(geometry.sample_scalar_map(maps, points), expected, atol=1e-5)


def test_linear_weights_match_numpy_interpolation():
    values, positions = np.array([3, -1, 4, 1.5]), np.array([0, 0.25, 1.5, 3])
    weights = geometry.compute_linear_weights(positions[:, None] - np.arange(4))
    np.testing.assert_allclose(weights @ values, np.interp(positions, np.arange(4), values))
