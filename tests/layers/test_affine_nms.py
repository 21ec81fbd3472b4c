import numpy as np

from tftrack.layers import AffineNMS
from tftrack.regions import box_to_affine

# Two thin bars that cross: the same bounding box, and an IoU near 0.
CROSS = np.array([[[[70, -4, 50], [70, 4, 50]], [[70, 4, 50], [-70, 4, 50]]]], "float32")
SCORES = np.array([[0.6, 0.9]], "float32")


def test_affine_nms_keeps_crossing_boxes_in_score_order():
    kept = AffineNMS(survivors=3)(CROSS, SCORES)
    np.testing.assert_allclose(kept["scores"], [[0.9, 0.6, 0]])
    np.testing.assert_allclose(kept["affines"][0, :2], CROSS[0, ::-1], atol=1e-3)
    assert np.isfinite(kept["affines"]).all()


def test_upright_nms_suppresses_crossing_box():
    kept = AffineNMS(survivors=2, upright=True, merge=False)(CROSS, SCORES)
    np.testing.assert_allclose(kept["scores"], [[0.9, 0]])
    np.testing.assert_allclose(kept["affines"][0, 0], CROSS[0, 1])


def test_affine_nms_merges_cluster_by_score():
    affines = box_to_affine([[[0, 0, 40, 40], [8, 0, 40, 40], [200, 0, 40, 40]]]).astype("float32")
    kept = AffineNMS()(affines, np.array([[0.75, 0.25, 0.7]], "float32"))
    np.testing.assert_allclose(kept["shares"][0, 0], [0.75, 0.25, 0], atol=1e-6)
    np.testing.assert_allclose(kept["affines"][0, 0], box_to_affine([2, 0, 40, 40]), atol=1e-4)
