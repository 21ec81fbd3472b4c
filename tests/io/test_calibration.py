import numpy as np
import pytest
from motion_scenes import OBLIQUE_VIEW, apply_view

from tftrack.errors import InputError
from tftrack.io.calibration import parse_measurement, project_points

RECTANGLE = np.array([[0, 1.0], [2, 1], [2, 0], [0, 0]])  # In meters with y up, clockwise from the top left.


def convert_pixels(pixels, calibrate, origin=None, pixel_aspect_ratio=1):
    homography = parse_measurement(calibrate, origin, False, None).compute_homography(pixel_aspect_ratio)
    return project_points(homography, np.array(pixels, float))


@pytest.mark.parametrize(
    "calibrate",
    ["10,20,40,60,0.5m", "(10, 20), (40, 60), 0.5 m", "1e1;20;40;60;.5m", [(10, 20), np.array([40, 60]), "5e-1m"]],
)
def test_calibration_scales_by_known_length(calibrate):
    np.testing.assert_allclose(convert_pixels([[100, 300]], calibrate), [[1, 3]])
    np.testing.assert_allclose(convert_pixels([[100, 300]], calibrate, "50,400"), [[0.5, 1]])


def test_calibration_uses_pixel_aspect_ratio():
    np.testing.assert_allclose(convert_pixels([[100, 100]], "0,0,0,100,1m", pixel_aspect_ratio=2), [[2, 1]])


def test_calibration_keeps_first_unit():
    config = parse_measurement("0,0,9,0,9,9,0,9,2ft,12in", None, False, None)
    assert (config.unit, config.lengths) == ("ft", pytest.approx((2, 1)))
    assert parse_measurement("0,0,9,0,5\N{MICRO SIGN}m", None, False, None).unit == "\N{GREEK SMALL LETTER MU}m"


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("first_index", range(4))
def test_plane_calibration_ignores_corner_order(first_index, step):
    corners = RECTANGLE[(first_index + step * np.arange(4)) % 4]
    lengths = [f"{length}m" for length in np.linalg.norm(np.diff(corners[:3], axis=0), axis=1)]
    calibrate = [apply_view(OBLIQUE_VIEW, corners), *lengths]
    pixels, origin = apply_view(OBLIQUE_VIEW, np.array([[[3.0, 0.25]], [[0.5, 0.5]]]))
    np.testing.assert_allclose(convert_pixels(pixels, calibrate), [[3, 0.75]], atol=1e-5)
    np.testing.assert_allclose(convert_pixels(pixels, calibrate, origin), [[2.5, -0.25]], atol=1e-5)


def test_plane_calibration_has_no_position_beyond_horizon():
    floor = "40,100,60,100,100,140,0,140,1m,1m"  # Its sides meet at y = 90.
    assert np.isnan(convert_pixels([[50, 80], [50, 120]], floor)).tolist() == [[True, True], [False, False]]
    with pytest.raises(InputError, match="beyond its horizon"):
        parse_measurement(floor, "50,80", False, None)


@pytest.mark.parametrize(
    "calibrate, origin, smooth, message",
    [
        ("0,0,9,9,0.45", None, None, "and a unit .* got '0.45'"),
        ("0,0,9,9,0m", None, None, "positive number"),
        ("0,0,9,9,3miles", None, None, "got '3miles'"),
        ("0,0,9,9,0,45m", None, None, "must be x1,y1,x2,y2,LENGTH or"),
        ("0,0,nan,9,1m", None, None, "must be x1,y1,x2,y2,LENGTH or"),
        ("", None, None, "must be x1,y1,x2,y2,LENGTH or"),
        ("5,5,5,5,1m", None, None, "one pixel apart"),
        ("0,0,9,0,0,9,9,9,1m,1m", None, None, "crossed or concave"),
        ("0,0,9,0,18,0,0,9,1m,1m", None, None, "three corners on a line"),
        (None, "5", None, "origin must be x,y"),
        (None, "5,5", -1, "smooth must be .* got -1"),
        (None, None, 0.2, "add --calibrate, --origin or --kinematics"),
    ],
)
def test_parse_measurement_rejects_invalid_value(calibrate, origin, smooth, message):
    with pytest.raises(InputError, match=message):
        parse_measurement(calibrate, origin, False, smooth)
