import numpy as np
import pytest

from tftrack.tracking.crop import cut

FRAME = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)


def test_cut_copies_aligned_pixels_and_fills_outside():
    crop = cut(FRAME, np.array([[1.0, 0, -4], [0, 1, 10]]), 16, (1, 2, 3))
    np.testing.assert_array_equal(crop[:, 4:], FRAME[10:26, :12])
    assert (crop[:, :4] == (1, 2, 3)).all()


def test_cut_rotates_by_90_degrees():
    np.testing.assert_array_equal(cut(FRAME, np.array([[0.0, -1, 16], [1, 0, 0]]), 16, (0,)), np.rot90(FRAME[:16, :16]))


@pytest.mark.parametrize("step", [2, 8])
def test_cut_downsamples_ramp_to_block_means(step):
    ramp = np.add.outer(np.arange(80), 2 * np.arange(80)).astype(np.uint8)
    expected = ramp[8 : 8 + 8 * step, 8 : 8 + 8 * step].reshape(8, step, 8, step).mean((1, 3))
    np.testing.assert_allclose(cut(ramp, np.array([[step, 0, 8.0], [0, step, 8]]), 8, (0,)), expected, atol=1)


@pytest.mark.parametrize("step", [2.1, 3.9, 5.9, 6.1, 8, 11.9, 16.1, 30.3])
def test_cut_downsamples_stripes_without_aliasing(step):
    stripes = np.tile(np.array([0, 255], np.uint8), (1100, 550))
    crop = cut(stripes, np.array([[step, 0, 3], [0, step, 3]]), 32, (0,))
    # One sample per pixel would give aliased stripes with a deviation of 74, or uniform black or white.
    assert np.sqrt(np.mean((crop - 127.5) ** 2)) < 40


def test_cut_of_strided_view_matches_copy():
    view, window = FRAME[::-1, :, ::-1], np.array([[1.2, -0.5, 90], [0.5, 1.2, -5]])
    np.testing.assert_allclose(cut(view, window, 32, (9, 9, 9)), cut(view.copy(), window, 32, (9, 9, 9)), atol=1)
