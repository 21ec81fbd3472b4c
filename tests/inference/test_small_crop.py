import numpy as np
import pytest
from inference_inputs import make_search, make_settings, make_target

from tftrack.configs.model import ModelConfig
from tftrack.inference import small_crop

BOX = (100, 100, 48, 48)


@pytest.mark.parametrize(
    ("x", "target_changes", "enabled", "expected"),
    [
        (123, {}, True, 1),
        (125, {}, True, 0),
        (100, {"score": 0.4}, True, 0),
        (100, {"lost": 1}, True, 0),
        (100, {}, False, 0),
    ],
)
def test_small_crop_requires_confident_target_inside_crop(x, target_changes, enabled, expected):
    # At one frame pixel per crop pixel, a 48 px target in a 96 px crop can move 24 px.
    search, target = make_search(BOX, np.zeros((1, 96, 96, 3))), make_target((x, 100, 48, 48), **target_changes)
    settings = make_settings(enable_small_crop=enabled)
    state = small_crop.update(search, target.affine, target, settings, ModelConfig(rectify=True), 96)
    assert state.use_small_crop[0] == expected
    np.testing.assert_allclose(state.small_crop_window, [[(1, 0, x - 24), (0, 1, 76)]], atol=1e-4)
