import cv2
import numpy as np
import pytest
import tensorflow as tf

from tftrack.export.crop import compute_mean_color, crop_frame
from tftrack.tracking import crop

NOISE = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
FILL = np.float32([200, 30, 90])
# By crop scale, on both sides of each limit in `TAPS`.
TAP_COUNTS = {
    scale: next(len(taps) for limit, taps in crop.TAPS if scale <= limit)
    for scale in (0.3, *(limit + offset for limit, _ in crop.TAPS[:-1] for offset in (-0.01, 0.01)))
}


def crop_with_both(frame, scale, origin):
    window = np.float32([[0.8 * scale, -0.5 * scale, origin[0]], [0.6 * scale, 0.7 * scale, origin[1]]])
    actual = crop_frame(tf.constant(frame), tf.constant(window), 40, tf.constant(FILL))
    return actual.numpy().astype(int), crop.cut(frame, window, 40, FILL.tolist())


@pytest.mark.parametrize("origin", [(150, 20), (-5, -9), (390, 280), (1e12, -1e12)])
@pytest.mark.parametrize("scale", [scale for scale, count in TAP_COUNTS.items() if count == 1])
def test_crop_frame_matches_opencv_inside_and_outside_frame(scale, origin):
    actual, expected = crop_with_both(NOISE, scale, origin)
    # OpenCV 4 rounds coordinates to 1/32 pixel.
    assert np.abs(actual - (expected if origin[0] < 1e6 else FILL)).max() <= 6
    assert np.abs(actual - (expected if origin[0] < 1e6 else FILL)).mean() < 1


@pytest.mark.parametrize("scale", [scale for scale, count in TAP_COUNTS.items() if count > 1])
def test_crop_frame_approximates_opencv_for_large_target(scale):
    actual, expected = crop_with_both(cv2.GaussianBlur(NOISE, (0, 0), 1), scale, (60, -30))
    assert np.abs(actual - expected).mean() < 2.5
    assert (crop_with_both(NOISE, scale, (1e12, -1e12))[0] == FILL).all()


def test_crop_frame_does_not_alias_fine_stripes():
    stripes = np.tile(np.uint8([0, 255])[:, None], (900, 500, 3))
    actual, _ = crop_with_both(stripes, max(TAP_COUNTS), (350, 10))
    assert abs(actual.mean() - 127.5) < 3 and actual.std() < 40


def test_compute_mean_color_matches_full_mean():
    frame = cv2.resize(NOISE[:4, :5], (1920, 1080))
    np.testing.assert_allclose(compute_mean_color(tf.constant(frame)), frame.mean((0, 1)), atol=1)
