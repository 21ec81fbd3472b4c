"""Reading and writing model directories: `config.json`, the Keras weights and the compiled tracker graphs."""

import hashlib
import io
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2

from tftrack.atomic import atomic_open
from tftrack.errors import InputError
from tftrack.presets import migrations

DEFAULT_PRESET = "agrcnn_mobile"
FORMAT_VERSION = 2

_PRESET_ROOT = Path(__file__).parent
_CONFIG_TYPES = {
    "format_version": int,
    "architecture": str,
    "model": dict,
    "tracking": dict,
    "provenance": dict,
    "files": dict,
}
_MIN_COMPRESSED_SIZE = 1024  # Elements. The chunk index would make a smaller array grow.
_SUFFIXES = {"weights": ".weights.h5", "step": ".tflite", "float_step": ".tflite"}
_FILE_NAME_PATTERN = re.compile(r"(weights|step|float_step)-[0-9a-f]{12}\.(weights\.h5|tflite)")
# OpenCV's `CV_CPU_*` identifiers, which its Python module does not export.
_SSE2, _AVX512_VNNI, _AVX_VNNI = 3, 23, 28


@dataclass(frozen=True)
class ModelDirectory:
    """A preset or a user's model. Loading one never executes code from it.

    Each file has a role: `weights`, `step` (the compiled tracker graph), or `float_step` (its float32 version, where
    `step` is int8).

    Attributes:
        config: the content of `config.json`, migrated to the current names.
        stored_config: the same, before migration.
    """

    path: Path
    config: dict[str, Any]
    stored_config: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.name

    def get_fingerprint(self) -> str:
        """Returns an identifier that differs between any two models that may track differently."""
        return hashlib.sha256(json.dumps(self.stored_config, sort_keys=True).encode()).hexdigest()[:16]

    def get_model_arguments(self) -> dict[str, Any]:
        """Returns the keyword arguments that build this model's class."""
        sections = {name: self.stored_config[name] for name in ("tracking", "provenance")}
        return migrations.migrate_model_arguments(self.stored_config["model"] | sections)

    def encode_settings(self, settings: Mapping[str, float]) -> list[float]:
        """Returns the `settings` input of this directory's graphs, given values for names in `config["tracking"]`."""
        return list(migrations.restore_tracking_settings(self.stored_config["tracking"], settings).values())

    def get_file_path(self, role: str) -> Path:
        name = str(self.config["files"].get(role))
        if not _FILE_NAME_PATTERN.fullmatch(name) or not (self.path / name).is_file():
            raise InputError(f"the model directory {self.path} has no {role} file {name!r}")
        return self.path / name

    def read_file(self, role: str) -> bytes:
        """Returns a file's content, verified against the digest in its name. A graph gets the current tensor names."""
        path = self.get_file_path(role)
        content = path.read_bytes()
        if _compute_file_name(role, content) != path.name:
            raise InputError(f"{path} is corrupt: its content does not match the digest in its name")
        return content if role == "weights" else migrations.migrate_graph(content, self.config["format_version"])


def is_int8_faster() -> bool:
    """Returns False on x86 without VNNI, where float32 is a fifth faster. `TFTRACK_EIGHT_BIT` overrides the result."""
    if override := os.environ.get("TFTRACK_EIGHT_BIT"):
        if override not in ("0", "1"):
            raise InputError(f"TFTRACK_EIGHT_BIT must be 0 or 1, got {override!r}")
        return override == "1"
    return not cv2.checkHardwareSupport(_SSE2) or any(map(cv2.checkHardwareSupport, (_AVX512_VNNI, _AVX_VNNI)))


def list_presets() -> list[str]:
    """Returns the names of the presets in the package."""
    return sorted(path.parent.name for path in _PRESET_ROOT.glob("*/config.json"))


def locate_model(model: str | os.PathLike[str] | None = None) -> ModelDirectory:
    """Opens a preset by name or a model directory by path. None selects `DEFAULT_PRESET`."""
    model = DEFAULT_PRESET if model is None else model
    path = (_PRESET_ROOT / model if model in list_presets() else Path(model).expanduser()).resolve()
    config_path = path / "config.json"
    if not config_path.is_file():
        if (path / "run.json").is_file():
            raise InputError(f"{model} holds an unfinished training run: repeat its tftrack-train command")
        raise InputError(
            f"{model} is neither a preset ({', '.join(list_presets())}) nor a directory with a config.json"
        )
    try:
        stored = json.loads(config_path.read_bytes())
        version = int(stored["format_version"])
        if version <= FORMAT_VERSION:
            config = {key: convert(stored.pop(key)) for key, convert in _CONFIG_TYPES.items()}
            if stored:
                raise ValueError(f"unknown keys: {', '.join(stored)}")
            model_settings = migrations.migrate_model_settings(config["model"])
            tracking = migrations.migrate_tracking_settings(config["tracking"])
            return ModelDirectory(path, config | {"model": model_settings, "tracking": tracking}, config)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{config_path} is not a tftrack model configuration ({error!r})") from error
    raise InputError(f"{model} has format_version {version}, but this release reads {FORMAT_VERSION}: upgrade tftrack")


def write_model(path: str | os.PathLike[str], config: Mapping[str, Any], contents: Mapping[str, bytes]) -> None:
    """Writes a model directory, replacing a model that is already there.

    File names are content hashes and `config.json` is replaced last, so an interruption leaves a complete model.

    Args:
        config: `architecture`, `model`, `tracking` and `provenance`.
        contents: each file's content, by role.
    """
    path = Path(path).expanduser()
    previous_names = locate_model(path).config["files"].values() if (path / "config.json").exists() else ()
    names = {role: _compute_file_name(role, content) for role, content in contents.items()}
    for role, content in contents.items():
        with atomic_open(path / names[role], "wb") as file:
            file.write(content)
    with atomic_open(path / "config.json") as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, **config, "files": names}, indent=2) + "\n")
    for name in previous_names:
        if _FILE_NAME_PATTERN.fullmatch(name) and name not in names.values():
            (path / name).unlink(missing_ok=True)


def compress_weights(path: Path) -> bytes:
    """Returns a losslessly compressed copy of a Keras weights file.

    It shrinks by a sixth, or to a third if the weights have the precision of bfloat16.
    """
    import h5py  # Tracking does not need it.

    content = io.BytesIO()
    with h5py.File(path) as source, h5py.File(content, "w") as destination:

        def copy_item(name: str, item: h5py.Group | h5py.Dataset) -> None:
            if isinstance(item, h5py.Group):
                copy = destination.create_group(name)
            else:
                options = {"compression": "gzip", "shuffle": True} if item.size >= _MIN_COMPRESSED_SIZE else {}
                copy = destination.create_dataset(name, data=item[()], **options)
            copy.attrs.update(item.attrs)

        source.visititems(copy_item)
    return content.getvalue()


def _compute_file_name(role: str, content: bytes) -> str:
    return f"{role}-{hashlib.sha256(content).hexdigest()[:12]}{_SUFFIXES[role]}"
