import numpy as np
import shapely

from tftrack.losses import IoULoss
from tftrack.regions import box_to_polygon


def test_iou_loss_matches_shapely():
    truth, boxes = np.random.default_rng(0).uniform(5, 50, (2, 100, 4))
    a, b = shapely.polygons(box_to_polygon(truth)), shapely.polygons(box_to_polygon(boxes))
    expected = 1 - shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))
    np.testing.assert_allclose(IoULoss(reduction=None)(truth, boxes), expected, atol=1e-5)
