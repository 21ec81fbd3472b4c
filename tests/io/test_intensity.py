import numpy as np
import pytest

from tftrack import InputError
from tftrack.io.intensity import convert_to_uint8, measure_intensity_range, validate_intensity_range


def measure_frames(frames):
    return measure_intensity_range(frames.__getitem__, len(frames))


def test_measure_intensity_range_ignores_hot_and_dead_pixels(gray_frames):
    frames = gray_frames + np.uint16(7694)
    frames[:, 5, 5], frames[:, 9, 40] = 0, 65535
    np.testing.assert_allclose(measure_frames(frames), (7694, 7694 + 255), atol=8)


def test_measure_intensity_range_includes_small_bright_target():
    frames = np.random.default_rng(0).integers(100, 110, (3, 200, 200), np.uint16)
    frames[:, 50:53, 50:53] = 4000
    assert measure_frames(frames) == (100, 4000)


def test_convert_to_uint8_handles_non_finite_values():
    image = np.tile(np.linspace(-1, 1, 256), (8, 1))
    image[3, 10:13] = np.nan, np.inf, -np.inf
    actual = convert_to_uint8(image, None)
    np.testing.assert_array_equal(actual[0], np.arange(256))
    assert actual[3, 10:13].tolist() == [0, 255, 0]


@pytest.mark.parametrize("value", [np.uint16(700), np.float32(1e30), np.float32("nan")])
@pytest.mark.filterwarnings("error")
def test_convert_to_uint8_maps_constant_image_to_zero(value):
    assert not convert_to_uint8(np.full((8, 8), value), None).any()


@pytest.mark.parametrize("value", [(5, 5), (9, 1), (0, np.inf), (np.nan, 1), (1,), (1, 2, 3), 7, "19", ("a", "b")])
def test_validate_intensity_range_rejects_invalid_value(value):
    with pytest.raises(InputError, match="intensity_range must be two finite numbers"):
        validate_intensity_range(value)
