"""Writes docs/settings.md from the fields of the config dataclasses.

python tools/settings_reference.py
"""

import dataclasses
from pathlib import Path
from typing import Any

from tftrack.cli.dataclass_flags import format_default
from tftrack.configs import AGRCNNConfig, AGRCNNTracking, IGTrackConfig, PaperTracking, SiameseTracking, SiamRPNPPConfig
from tftrack.configs.fields import describe_range
from tftrack.configs.model import ModelConfig
from tftrack.training import PairConfig, TrainingConfig

PAGE = Path(__file__).resolve().parents[1] / "docs" / "settings.md"

_INTRODUCTION = """\
# Settings

| Kind | Command line | Python |
|---|---|---|
| Tracking | `--set=name=value` | `Tracker(model, settings={name: value})` |
| Model | A flag of `tftrack-train` | A keyword argument of the model class |
| Training | A flag of `tftrack-train` | `tftrack.training.TrainingConfig` |
| Pairs | A flag of `tftrack-train` | `tftrack.training.PairConfig` |

The defaults are those of the classes. A preset or model directory stores its own values in `config.json`.
Ranges are inclusive, and apply to each element of a list. A value outside its range is an error.

`python tools/settings_reference.py` generates this page.
"""
# The title of each section, its config, and a base config whose unchanged fields it omits.
_SECTIONS = [
    ("Tracking: AGRCNN", AGRCNNTracking, None),
    ("Tracking: AGRCNN with `tracker=paper`", PaperTracking, None),
    ("Tracking: SiamRPN++ and IG-Track", SiameseTracking, None),
    ("Model: all architectures", ModelConfig, None),
    ("Model: AGRCNN", AGRCNNConfig, ModelConfig),
    ("Model: SiamRPN++ and IG-Track", SiamRPNPPConfig, ModelConfig),
    ("Model: IG-Track", IGTrackConfig, SiamRPNPPConfig),
    ("Training", TrainingConfig, None),
    ("Pairs", PairConfig, None),
]


def format_row(field: dataclasses.Field[Any]) -> list[str]:
    default = format_default(field)
    valid_range = "true or false" if isinstance(field.default, bool) else describe_range(field)
    return [f"`{field.name}`", field.metadata["help"], default and f"`{default}`", valid_range]


def format_page() -> str:
    sections = [_INTRODUCTION]
    for title, config_class, base_class in _SECTIONS:
        inherited = dataclasses.fields(base_class) if base_class else ()
        rows = [format_row(field) for field in dataclasses.fields(config_class) if field not in inherited]
        lines = [f"| {' | '.join(row)} |" for row in [["Setting", "Meaning", "Default", "Range"], *rows]]
        sections.append("\n".join([f"## {title}\n", lines[0], "|---" * 4 + "|", *lines[1:], ""]))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(format_page(), encoding="utf-8")
