import numpy as np
import scipy.ndimage

from tftrack.layers import MultiShapeRoIPooling


def test_roi_pooling_matches_scipy_bin_maxima():
    features = np.random.default_rng(0).normal(size=(2, 12, 16, 1)).astype("float32")
    affine = np.array([[24, -10, 30], [8, 20, 22]], "float32")
    pooled = MultiShapeRoIPooling(stride=4, samples=3)(features, np.tile(affine, (2, 1, 1, 1)))

    expected = []
    for rows, columns in ((7, 7), (5, 9), (9, 5)):
        v, u = (np.mgrid[: 3 * rows, : 3 * columns] + 0.5) / np.reshape([3 * rows, 3 * columns], (2, 1, 1)) - 0.5
        x, y = np.tensordot(affine, [u, v, np.ones_like(u)], 1) / 4 - 0.5
        dense = scipy.ndimage.map_coordinates(features[1, ..., 0], [y, x], order=1, mode="nearest")
        expected.extend(dense.reshape(rows, 3, columns, 3).max((1, 3)).ravel())
    assert pooled.shape == (2, 1, 139, 1)
    np.testing.assert_allclose(pooled[1, 0, :, 0], expected, atol=1e-4)
