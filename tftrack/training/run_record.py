"""`run.json`, which holds every setting that resuming a run needs.

Its keys are those of a model's `config.json` (`architecture`, `model`, `tracking`, `provenance`), and `training` and
`pairs` for the fields of `TrainingConfig` and `PairConfig`.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tftrack import datasets, presets
from tftrack.atomic import DIRECTORY_LOCK_NAME, atomic_open
from tftrack.errors import InputError
from tftrack.presets.migrations import migrate_run
from tftrack.training.config import TrainingConfig

_FILE_NAME = "run.json"
_KEYS = {"architecture", "model", "tracking", "provenance", "training", "pairs"}
_MAX_REPORTED_CHANGES = 5


def write_run_record(model_dir: Path, record: Mapping[str, Any]) -> None:
    with atomic_open(model_dir / _FILE_NAME) as file:
        json.dump(record, file, indent=2)


def read_run_record(model_dir: Path) -> dict[str, Any]:
    """Returns the record of the run in `model_dir`, or an empty one if the directory is new or empty.

    Raises:
        InputError: the directory holds other files, or an invalid record.
    """
    path = model_dir / _FILE_NAME
    # Listed first, because the chief may write the record at any time. `.run.*` is its temporary file.
    names = {entry.name for entry in model_dir.glob("*") if not entry.name.startswith(".run.")}
    if _FILE_NAME not in names:
        if names - {DIRECTORY_LOCK_NAME}:
            raise InputError(f"{model_dir} is not empty and holds no training run: choose another model_dir")
        return {}
    try:
        record = migrate_run(dict(json.loads(path.read_bytes())))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not the record of a training run: choose another model_dir") from error
    if keys := record.keys() ^ _KEYS:
        raise InputError(f"{path} has missing or unknown keys, {', '.join(sorted(keys))}: choose another model_dir")
    return record


def validate_unchanged(model_dir: Path, stored: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Raises `InputError` if `settings` differ from the `stored` ones, or if either lacks a key of the other."""
    settings = json.loads(json.dumps(settings))  # JSON stores tuples as lists.
    changes = [
        f"{name} was {_format_setting(stored, name)}, got {_format_setting(settings, name)}"
        for name in {**stored, **settings}
        if name not in stored or name not in settings or stored[name] != settings[name]
    ]
    if changes:
        raise InputError(
            f"cannot resume the run in {model_dir}: {'; '.join(changes[:_MAX_REPORTED_CHANGES])}. "
            "Restore these settings, or choose another model_dir"
        )


def describe_provenance(config: TrainingConfig) -> dict[str, str]:
    """Returns the `provenance` of the trained model. It omits parent directories, because models get shared."""
    specs = map(datasets.parse_spec, config.train_data)
    names = ", ".join(f"{spec.kind}:{spec.path.name}" if spec.path else spec.kind for spec in specs)
    trained_on = f"{config.total_steps * config.batch_size:,} pairs from {names}"
    tuned_on = "default tracking settings, chosen on 19 OTB and VOT videos"
    if source := config.init_from or config.weights_from or config.backbone_from:
        base = presets.locate_model(source)
        trained_on += f", after {base.name} ({base.config['provenance']['trained_on']})"
        tuned_on = base.config["provenance"]["tuned_on"] if config.init_from else tuned_on
    elif config.backbone_weights != "random":
        trained_on += ", after ImageNet classification"
    return {"trained_on": trained_on, "tuned_on": tuned_on}


def _format_setting(settings: Mapping[str, Any], name: str) -> str:
    return repr(settings[name]) if name in settings else "missing"
