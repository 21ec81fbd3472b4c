import dataclasses
import runpy
from pathlib import Path

import pytest

from tftrack.configs import MODEL_CONFIGS, TRACKING_CONFIGS
from tftrack.configs.fields import describe_range
from tftrack.training import PairConfig, TrainingConfig

ROOT = Path(__file__).parents[2]
PAGE_TEXT = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")


def test_settings_page_matches_configs():
    expected = runpy.run_path(str(ROOT / "tools" / "settings_reference.py"))["format_page"]()
    assert expected == PAGE_TEXT, "run `python tools/settings_reference.py`"


@pytest.mark.parametrize("config_class", [*MODEL_CONFIGS, *TRACKING_CONFIGS, TrainingConfig, PairConfig])
def test_settings_page_lists_every_field_and_numbers_have_ranges(config_class):
    for field in dataclasses.fields(config_class):
        assert f"| `{field.name}` | {field.metadata['help']} |" in PAGE_TEXT
        assert describe_range(field) or field.type not in (int, float, tuple[float, ...]), field.name
