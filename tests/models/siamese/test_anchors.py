import math

import numpy as np
import pytest
import tensorflow as tf

from tftrack.configs.siamese import SiamRPNPPConfig
from tftrack.models.siamese.anchors import AnchorLoss, generate_anchors

ANCHORS = generate_anchors(SiamRPNPPConfig(), 25, 8)
CENTERED_BOX = np.array([[95.5, 95.5, 64, 64]], "float32")


def compute_loss(box=CENTERED_BOX, present=1.0, logits=None, **settings):
    """Returns the loss, and its gradient with respect to each anchor's logit."""
    logits = tf.Variable(np.zeros(len(ANCHORS)) if logits is None else logits, dtype="float32")
    with tf.GradientTape() as tape:
        layer = AnchorLoss(SiamRPNPPConfig(**settings), ANCHORS)
        loss = layer(logits[None], np.zeros((1, len(ANCHORS), 4), "float32"), box, np.array([present], "float32"))
    return float(loss[0]), tape.gradient(loss, logits).numpy()


def compute_ious(box):
    sides = np.minimum(ANCHORS[:, :2] + ANCHORS[:, 2:], box[:2] + box[2:]) - np.maximum(ANCHORS[:, :2], box[:2])
    intersection = sides.clip(0).prod(1)
    return intersection / (ANCHORS[:, 2:].prod(1) + box[2:].prod() - intersection)


def test_generate_anchors_matches_siamrpnpp_grid():
    assert ANCHORS[:5, 2:].tolist() == [[104, 32], [88, 40], [64, 64], [40, 80], [32, 96]]
    centers = (ANCHORS[:, :2] + ANCHORS[:, 2:] / 2).reshape(25, 25, 5, 2)
    np.testing.assert_allclose(centers[[12, 0], [12, 24], 3], [[127.5, 127.5], [223.5, 31.5]], atol=1e-4)


def test_anchor_loss_samples_16_positives_and_48_negatives():
    _, gradient = compute_loss(positive_iou=0.4)
    ious = compute_ious(CENTERED_BOX[0])
    assert (ious > 0.4).sum() > 16
    assert (gradient < 0).sum() == 16 and (ious[gradient < 0] > 0.4).all()
    assert (gradient > 0).sum() == 48 and (ious[gradient > 0] < 0.3).all()


def test_anchor_loss_assigns_best_anchor_below_threshold():
    box = np.array([[105.5, 105.5, 44, 44]], "float32")
    loss, gradient = compute_loss(box)
    assert compute_ious(box[0]).max() < 0.6 and (gradient < 0).any()
    assert (compute_ious(box[0])[gradient < 0] > compute_ious(box[0]).max() - 1e-4).all()
    assert compute_loss(box, regression_weight=0)[0] == pytest.approx(math.log(2))
    assert loss > math.log(2) + 1.2 * 2 * math.log(64 / 44) - 1e-4


def test_anchor_loss_has_only_negatives_for_absent_target():
    loss, gradient = compute_loss(present=0.0)
    assert loss == pytest.approx(math.log(2) / 2) and (gradient >= 0).all()


def test_anchor_loss_selects_highest_scoring_hard_negatives():
    _, gradient = compute_loss(logits=-np.arange(len(ANCHORS)) / 1000, hard_negatives=True)
    assert np.flatnonzero(gradient > 0).tolist() == list(range(48))
