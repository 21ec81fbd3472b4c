import keras
import numpy as np
import pytest

from tftrack.losses import MultiTaskLoss

PREDICTED = np.array([[0, np.log(3), 0.5, 0, 0, -2, 3, 0, 0, 0, 0, 0.2]], "float32")


def make_labels(target):
    return np.array([[1 - target, target] + [0] * 10], "float32")


def test_multi_task_loss_matches_equation_9():
    expected = -np.log(0.75) + 2 * (0.125 + 1.5) + 0.5 * (2.5 + 0.02)
    assert float(MultiTaskLoss(box_weight=2, affine_weight=0.5)(make_labels(1), PREDICTED)) == pytest.approx(expected)


def test_multi_task_loss_skips_regression_for_background():
    assert float(MultiTaskLoss()(make_labels(0), PREDICTED)) == pytest.approx(-np.log(0.25))


def test_multi_task_loss_serializes_weights():
    loss = MultiTaskLoss(box_weight=0, affine_weight=3)
    restored = keras.losses.deserialize(keras.losses.serialize(loss))
    assert float(restored(make_labels(1), PREDICTED)) == pytest.approx(float(loss(make_labels(1), PREDICTED)))
