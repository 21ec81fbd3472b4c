import dataclasses
import math

import pytest

from tftrack.configs import MODEL_CONFIGS, TRACKING_CONFIGS, AGRCNNConfig, AGRCNNTracking
from tftrack.configs.fields import describe_range
from tftrack.errors import InputError
from tftrack.settings import override_fields, resolve_tracking_settings


def test_override_fields_converts_text_and_numbers():
    changes = {"samples": "4", "depth": 2.0, "rectify": "Yes", "pools": "3x3, 5x5,", "momentum": 1}
    expected = AGRCNNConfig(samples=4, depth=2, rectify=True, pools=("3x3", "5x5"), momentum=1.0)
    assert repr(override_fields(AGRCNNConfig(), changes)) == repr(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"depth": 2.7}, "depth must be an integer, got 2.7"),
        ({"momentum": "nan"}, "momentum must be a finite number, got 'nan'"),
        ({"rectify": 2}, "rectify must be true or false, got 2"),
        ({"step_scales": 1}, "step_scales must have 6 values"),
        ({"pools": "0x3"}, "pools must be shapes"),
        ({"small_search_size": 48}, "small_search_size must be 0 or above target_size=48, got 48"),
        ({"memory": True}, "requires fine_features"),
        ({"speed": 1}, "'speed' is not a setting"),
    ],
)
def test_override_fields_rejects_invalid_value(changes, message):
    with pytest.raises(InputError, match=message):
        override_fields(AGRCNNConfig(), changes)


@pytest.mark.parametrize("config_class", MODEL_CONFIGS + TRACKING_CONFIGS)
def test_config_documents_and_bounds_every_numeric_field(config_class):
    for field in dataclasses.fields(config_class):
        assert field.metadata["help"]
        if type(field.default) in (int, float):
            assert math.isfinite(field.metadata["minimum"])
            with pytest.raises(InputError, match=f"{field.name} must be {describe_range(field)}, got"):
                config_class(**{field.name: field.metadata["minimum"] - 1})


def test_resolve_tracking_settings_checks_stored_values():
    with pytest.raises(InputError, match="redetection_crop_scale must be from 0.5 to 4, got 0.0"):
        resolve_tracking_settings(vars(AGRCNNTracking()) | {"redetection_crop_scale": 0.0}, {})
