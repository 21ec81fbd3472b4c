"""Alignment, against warps computed by OpenCV."""

import cv2
import numpy as np
import pytest
from inference_inputs import make_affine, make_search, make_settings, make_tensor

from tftrack.inference import alignment
from tftrack.regions import affine_to_polygon

BOX = (16, 16, 48, 48)
AFFINE = np.float32([[48, 0, 40], [0, 48, 40]])


def make_texture(seed):
    coarse = np.random.default_rng(seed).uniform(40, 215, (10, 10, 3)).astype("float32")
    return cv2.resize(coarse, (80, 80), interpolation=cv2.INTER_CUBIC)


def refine_affine(template, crop, estimate):
    state = alignment.init(template[None], AFFINE[None])
    affine, correlation = alignment.refine_affine(state, crop[None], np.float32([estimate]))
    return np.asarray(affine)[0], float(correlation[0])


@pytest.mark.parametrize("seed", range(3))
def test_refine_affine_recovers_warp_under_illumination_change(seed):
    warp = np.column_stack([np.eye(2) + np.random.default_rng(seed).normal(0, 0.1, (2, 2)), (40, 35)])
    opencv_warp = np.column_stack([warp[:, :2], warp @ (0.5, 0.5, 1) - 0.5])
    crop = 0.6 * cv2.warpAffine(make_texture(seed), opencv_warp, (160, 160)) + 30
    expected = warp @ np.vstack([AFFINE, (0, 0, 1)])
    actual, correlation = refine_affine(make_texture(seed), crop, expected + [[2, -2, 1.5], [2, -1, -1]])
    assert correlation > 0.97
    np.testing.assert_allclose(affine_to_polygon(actual), affine_to_polygon(expected), atol=0.4)


def test_refine_affine_has_low_correlation_on_other_texture_and_flat_target():
    flat = np.full((80, 80, 3), 90, "float32")
    for template, crop in ((make_texture(0), make_texture(1)), (flat, flat)):
        affine, correlation = refine_affine(template, crop, AFFINE)
        assert correlation < 0.6 and np.isfinite(affine).all()


def track_center_errors(crops, **changes):
    """Returns the center's x error in each crop, when the network's estimate is off by 1.5 px."""
    state, estimate = alignment.init(make_texture(0)[None], AFFINE[None]), make_affine((17.5, 16, 48, 48))
    settings, errors = make_settings(**{"enable_alignment": True, **changes}), []
    for index, crop in enumerate(crops):
        search = make_search(BOX, crop[None])
        affine, state = alignment.update(
            state, estimate, estimate, search, make_tensor(1), make_tensor(index), settings
        )
        errors.append(float(affine[0, 0, 2]) - 40)
    return errors


def test_alignment_transitions_without_center_jump():
    errors = track_center_errors([make_texture(0)] * 2 + [make_texture(1)] * 14 + [make_texture(0)] * 7)
    np.testing.assert_allclose(np.take(errors, [1, 15, 22]), (0, 1.5, 0), atol=0.1)
    assert np.abs(np.diff(errors)).max() < 0.48  # 1% of the target's side.


def test_alignment_can_be_disabled():
    assert track_center_errors([make_texture(0)], enable_alignment=False) == [1.5]
