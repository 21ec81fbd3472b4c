import keras
import numpy as np
import pytest

from tftrack.errors import InputError
from tftrack.layers import BoxMotion


def test_constant_velocity_repeats_last_offset():
    history = np.array([[[0, 0, 9, 9], [10, 20, 30, 30], [14, 17, 30, 30]]], "float32")
    np.testing.assert_allclose(BoxMotion("constant_velocity")(history), [[18, 14, 30, 30]], atol=1e-4)


def test_recurrent_motion_learns_oscillation():
    keras.utils.set_random_seed(0)
    oscillation = np.random.default_rng(0).normal(0, 3, (256, 1, 2)) * (-1.0) ** np.arange(9)[:, None]
    boxes = np.concatenate([50 + oscillation, np.full_like(oscillation, 30)], -1).astype("float32")
    history, next_box = boxes[:, :8], boxes[:, 8]
    model = keras.Sequential([keras.Input((8, 4)), BoxMotion("recurrent")])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    model.fit(history, next_box, epochs=12, verbose=0)
    zero_motion_error = np.abs(history[:, -1] - next_box).mean()
    assert np.abs(model(history) - next_box).mean() < zero_motion_error / 3
    assert np.abs(BoxMotion("constant_velocity")(history) - next_box).mean() > zero_motion_error


def test_box_motion_rejects_short_history_and_unknown_kind():
    with pytest.raises(InputError, match="8 boxes or more"):
        BoxMotion("recurrent")(np.ones((1, 7, 4), "float32"))
    with pytest.raises(InputError, match="one of learnt"):
        BoxMotion("kalman")
