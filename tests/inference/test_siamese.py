import math

import numpy as np
import pytest
import tiny
from inference_inputs import make_search, make_settings, make_target, make_tensor

from tftrack.configs import SiameseTracking
from tftrack.inference.siamese import SiameseState

BOX = (80, 80, 40, 40)


def localize_box(responses, lost=0, **changes):
    """Returns the selected box, given {(row, column): (score, scale)} for the square anchors."""
    model = tiny.create_model("SiamRPNPP")
    logits, offsets = np.full((7, 7, 3), -20.0), np.zeros((7, 7, 3, 4))
    for cell, (score, scale) in responses.items():
        logits[(*cell, 1)], offsets[(*cell, 1)][2:] = math.log(score / (1 - score)), math.log(scale)
    model.predict_anchors = lambda *_: (make_tensor(logits.ravel()), make_tensor(offsets.reshape(-1, 4)))
    search, settings = make_search(BOX, window=[[2, 0, 28], [0, 2, 28]]), make_settings(SiameseTracking, **changes)
    localization = model.create_localizer().update(SiameseState([]), search, make_target(BOX, lost), settings)
    return np.asarray(localization.detection.box[0])


def test_window_prefers_near_anchor_unless_target_is_lost():
    responses = {(3, 4): (0.7, 1), (1, 0): (0.99, 1)}
    np.testing.assert_allclose(localize_box(responses), [96, 80, 40, 40], atol=1e-3)
    np.testing.assert_allclose(localize_box(responses, lost=1), [32, 48, 40, 40], atol=1e-3)


def test_penalty_prefers_unchanged_size():
    responses = {(3, 2): (0.9, 1), (3, 4): (0.92, 2)}
    assert localize_box(responses)[0] == pytest.approx(64)
    assert localize_box(responses, penalty=0)[0] > 80


def test_size_rate_scales_with_penalized_score():
    side = 40 + 40 * 0.38 * 0.8 * math.exp(-0.05)
    np.testing.assert_allclose(localize_box({(3, 3): (0.8, 2)}), [100 - side / 2] * 2 + [side] * 2, atol=1e-3)


def test_size_is_clipped_to_min_side():
    assert localize_box({(3, 3): (0.99, 0.01)}, penalty=0, size_rate=1)[2:].tolist() == [10, 10]
