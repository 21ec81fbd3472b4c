import math

import numpy as np
import pytest

from tftrack.layers.box_coding import compute_change_penalty, decode_box, encode_box

ANCHOR = np.array([10, 20, 40, 20], "float32")


def test_box_coding_uses_relative_shift_and_log_scale():
    box, offsets = np.array([10, 20, 80, 10], "float32"), np.array([0.5, -0.25, math.log(2), -math.log(2)], "float32")
    np.testing.assert_allclose(encode_box(box, ANCHOR), offsets, atol=1e-6)
    np.testing.assert_allclose(decode_box(offsets, ANCHOR), box, atol=1e-4)


def test_decode_box_is_finite_for_large_offsets():
    assert np.isfinite(decode_box(np.full(4, 500, "float32"), ANCHOR)).all()


@pytest.mark.parametrize(("size", "change"), [((40, 20), 1), ((80, 40), 2), ((20, 10), 2), ((20, 40), 4)])
def test_change_penalty_grows_with_scale_or_aspect_ratio_change(size, change):
    penalty = compute_change_penalty(np.array(size, "float32"), ANCHOR[2:], 0.3)
    assert float(penalty) == pytest.approx(math.exp(-0.3 * (change - 1)))
