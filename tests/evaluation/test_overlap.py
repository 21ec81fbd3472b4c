import numpy as np
import shapely

from tftrack.evaluation.overlap import compute_iou
from tftrack.regions import affine_to_polygon, box_to_polygon


def test_compute_iou_matches_shapely():
    rng = np.random.default_rng(0)
    boxes = box_to_polygon(rng.uniform(0.1, 2, (200, 4)))
    polygons = np.concatenate([boxes, affine_to_polygon(rng.normal(0, 1, (200, 2, 3)))])
    shuffled = rng.permutation(polygons)
    pairs = zip(shapely.polygons(polygons), shapely.polygons(shuffled), strict=True)
    np.testing.assert_allclose(
        compute_iou(polygons, shuffled), [(a & b).area / (a | b).area for a, b in pairs], atol=1e-9
    )


def test_compute_iou_handles_missing_empty_and_self_intersecting_polygons():
    box = box_to_polygon((0, 0, 100, 50))
    polygons = np.stack([box * np.nan, box_to_polygon((5, 5, 0, 0)), box[[0, 2, 1, 3]]])
    assert compute_iou(polygons, np.stack([box] * 3)).tolist() == [0, 0, 0.5]
