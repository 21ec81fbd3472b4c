import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from tftrack import InputError
from tftrack.regions import affine_to_polygon, check_region
from tftrack.regions.overlap import polygon_iou

CORNERS = np.array([[10, 5], [40, 15], [35, 30], [5, 20]])


def test_check_region_accepts_either_corner_direction():
    for corners in (CORNERS, CORNERS[[0, 3, 2, 1]], CORNERS.ravel().tolist()):
        np.testing.assert_allclose(affine_to_polygon(check_region(corners, 64, 48)), CORNERS)


def test_check_region_accepts_partly_outside_box():
    np.testing.assert_allclose(check_region((-10, 40, 20, 30), 64, 48), [[20, 0, 0], [0, 30, 55]])


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ((5, 5, 0, 9), "no area"),
        ((20, 20, -9, -9), "no area"),
        ((0, 0, 5, 5, 9, 9, 2, 2), "no area"),
        ((64, 5, 9, 9), "outside the 64x48 frame"),
        ((5, np.nan, 9, 9), "NaN"),
        (CORNERS[[0, 1, 3, 2]], "crossed"),
        ((0.2, 0.3, 0.4, 0.2), "fractions"),
        ((0, 0, 6000, 9), "far larger"),
        ((1, 2, 3), "4 numbers"),
        (((1, 2), (3, 4)), "4 numbers"),
        ("1,2,3,4", "numbers"),
        (None, "numbers"),
    ],
)
def test_check_region_rejects_invalid_region(region, cause):
    with pytest.raises(InputError, match=cause):
        check_region(region, 64, 48)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from([4, 8]).flatmap(lambda n: st.tuples(*[st.floats(-20, 80) | st.floats()] * n)))
def test_check_region_returns_positive_determinant_or_raises(numbers):
    try:
        affine = check_region(numbers, 64, 48)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(affine).all() and np.linalg.det(affine[:, :2]) > 0


def test_polygon_iou_matches_shapely():
    affines = np.random.default_rng(0).normal([[30, 0, 500], [0, 30, 500]], 8, (100, 2, 2, 3))
    for first, second in [*affine_to_polygon(affines), (CORNERS, CORNERS)]:
        a, b = shapely.Polygon(first), shapely.Polygon(second)
        assert polygon_iou(first, second) == pytest.approx((a & b).area / (a | b).area, abs=1e-3)
