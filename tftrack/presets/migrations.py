"""Every migration from the formats that releases 0.1.0 to 0.4.0 stored. No other module contains their names.

Migrations apply on reading and never modify a file. Each returns current data unchanged, and passes unknown keys
through, so that the reader rejects them.
"""

import dataclasses
import json
import logging
import posixpath
import struct
from collections.abc import Mapping
from typing import Any, TypeVar

from tftrack.configs import MODEL_CONFIGS

Value = TypeVar("Value")

_MODEL_SETTING_NAMES = {"glance_size": "small_search_size", "portrait": "template_encoder"}
_DELETED_MODEL_SETTINGS = {"online_filter"}
_TRACKING_SETTING_NAMES = {
    "lose_below": "lost_threshold",
    "regain_above": "local_recovery_threshold",
    "find_above": "redetection_threshold",
    "check_above": "verification_threshold",
    "search_looks": "max_redetection_crops",
    "search_zoom": "redetection_crop_scale",
    "survey_every": "distractor_scan_interval",
    "stillness": "window_influence",
    "lead": "velocity_gain",
    "size_return": "scale_recovery_rate",
    "align_above": "alignment_threshold",
    "learn_above": "update_threshold",
    "rival_above": "distractor_threshold",
}
# A stored graph still reads these, with their stored values.
_DELETED_TRACKING_SETTINGS = {
    *("glance_above", "glance_margin", "reach", "dense_weight", "aspect_rate", "turn_rate", "turn_return"),
    *("shear_return", "rigid_doubt", "rigid_rate", "memory_rate", "fine_rate", "ring_rate", "scene_every"),
    *("rival_margin", "rival_place", "recent_share", "filter_share", "filter_rate", "usual_drop", "fatal_drop"),
    "likeness_rate",
}
_INTEGER_SETTINGS = {"max_redetection_crops", "distractor_scan_interval"}
# A boolean replaces the value that disabled a threshold: its name, the smallest such value, and a value that enables.
_SWITCHES = {"glance_above": ("enable_small_crop", 1.001, 0.6), "align_above": ("enable_alignment", 1.0, 0.9)}
# The behavior of an AGRCNN from a release that predates these settings.
_AGRCNN_TRACKING_DEFAULTS = {"velocity_gain": 0.0, "scale_recovery_rate": 0.0, "enable_alignment": False}

# The signatures and state keys that a runtime reads. A stored graph keeps its other keys.
_GRAPH_NAMES = {"glance": "update_small_crop", "glance_window": "small_crop_window", "calm": "use_small_crop"}
# The renamed children of each HDF5 group, by its current path. Keras names a group after the attribute that holds
# the layer, or after its class in a list and under `layers`.
_WEIGHT_GROUP_NAMES = {
    "layers": {"matcher": "neck", "matcher_1": "neck_1", "portrait": "template_encoder"},
    "layers/template_encoder": {
        "entry": "input_conv",
        "openings": "spatial_convs",
        "overviews": "global_convs",
        "closings": "projection_convs",
        "exits": "level_heads",
        "kind": "embedding_head",
        "mask": "mask_head",
    },
    "layers/ro_i_head": {"narrow": "reduction_conv"},
    "head": {"entry": "input_conv"},
    "fusion": {
        "entry": "input_conv",
        "fine_entry": "fine_input_conv",
        "down": "downsample_conv",
        "up": "upsample_conv",
        "fine_exit": "fine_output_conv",
    },
}

_PAIR_SETTING_NAMES = {
    "jump_rate": "large_shift_probability",
    "jump": "max_shift",
    "turn_jitter": "rotation_jitter",
    "spin_rate": "full_rotation_probability",
    "disguise_rate": "texture_augmentation_probability",
    "recall_rate": "memory_frame_probability",
    "slip_rate": "box_drift_probability",
    "scenery_rate": "shared_background_probability",
}
# The behavior of the releases whose `run.json` lacks these keys.
_PAIR_SETTING_DEFAULTS = {
    "texture_augmentation_probability": 0.0,
    "memory_frame_probability": 0.0,
    "box_drift_probability": 0.0,
    "shared_background_probability": 0.0,
    "real_scene_probability": 0.0,
    "replay_count": 1,
}
_TRAINING_DEFAULTS = {"train_depthwise": False, "weights_from": "", "head_only": False}
# The sections of a flat `run.json`. Its other keys are the architecture and the model's settings.
_TRAINING_KEYS = {
    *("train_data", "epochs", "steps_per_epoch", "batch_size", "optimizer", "learning_rate", "final_learning_rate"),
    *("decay", "warmup_steps", "backbone_share", "frozen_epochs", "clip_norm", "precision", "backbone_weights"),
    *("backbone_from", "init_from", "validation_pairs", "seed"),
}
_PAIR_KEYS = {
    *("shift", "scale_jitter", "upright_prior", "absent_rate", "deformation", "frame_gap", "history"),
    *_PAIR_SETTING_NAMES,
}

# Oldest first. A fingerprint covers a preset's int8 and float32 graphs alike.
_RELEASED_FINGERPRINTS = {
    "agrcnn_mobile": ("a96e6d70d255cc4d", "8bae558bb508cc5b", "2a6b6785f6637e98", "ca20b5756fde5909"),
    "agrcnn_accurate": ("a5ca69091a8e32f3", "143cd644047903ae", "c78d772daaa9df79"),
    "igtrack_mobile": ("b418d285c6f47a05", "d61a4417aed60cfd"),
}

# Virtual table offsets of fields in LiteRT's schema: Model.signature_defs; SignatureDef.inputs, .outputs and
# .signature_key; TensorMap.name.
_SIGNATURE_DEFS, _INPUTS, _OUTPUTS, _SIGNATURE_KEY, _TENSOR_NAME = 18, 4, 6, 8, 4


def migrate_tracking_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Converts stored tracking settings, which may be numbers or `--set` text, and omits the deleted ones."""
    migrated = _remove_keys(settings, _DELETED_TRACKING_SETTINGS)
    for stored_name, name in _TRACKING_SETTING_NAMES.items():
        if stored_name in migrated:
            value = migrated.pop(stored_name)
            if not isinstance(value, str):
                value = min(max(value, 0.0), 1.0) if name.endswith("_threshold") else value
                value = int(value) if name in _INTEGER_SETTINGS else float(value)
            migrated[name] = value
    for stored_name, (name, disabled_value, enabled_value) in _SWITCHES.items():
        if stored_name in settings:
            migrated[name] = float(settings[stored_name]) < disabled_value
            if not migrated[name] and stored_name in _TRACKING_SETTING_NAMES:
                migrated[_TRACKING_SETTING_NAMES[stored_name]] = enabled_value
    return migrated


def restore_tracking_settings(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, float]:
    """Inverts `migrate_tracking_settings`: returns the inputs of a stored graph, in the order in which it reads them.

    Args:
        stored: the `tracking` section of the graph's `config.json`, before migration.
        settings: overrides, by current name.
    """
    defaults = migrate_tracking_settings(stored)
    changes = {name: value for name, value in settings.items() if value != defaults[name]}
    inputs = _rename_keys(stored, _TRACKING_SETTING_NAMES)
    inputs |= {name: value for name, value in changes.items() if name in inputs}
    for stored_name, (name, disabled_value, enabled_value) in _SWITCHES.items():
        if stored_name in stored:
            threshold = _TRACKING_SETTING_NAMES.get(stored_name, stored_name)
            if not settings.get(name, defaults[name]):
                inputs[threshold] = max(disabled_value, stored[stored_name])
            elif name in changes:
                inputs[threshold] = settings.get(threshold, enabled_value)
    return {name: float(value) for name, value in inputs.items()}


def migrate_model_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Renames the stored settings of a network, and omits the deleted ones."""
    return _rename_keys(_remove_keys(settings, _DELETED_MODEL_SETTINGS), _MODEL_SETTING_NAMES)


def migrate_model_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Converts the stored keyword arguments of a model class, and logs the settings that a new graph ignores."""
    tracking = arguments.get("tracking") or {}
    deleted = (arguments.keys() & _DELETED_MODEL_SETTINGS) | (tracking.keys() & _DELETED_TRACKING_SETTINGS)
    if deleted:
        logging.getLogger("tftrack").warning(
            "The model was saved by an earlier release. Its weights are loaded, and these settings no longer exist: %s",
            ", ".join(sorted(deleted)),
        )
    defaults = _AGRCNN_TRACKING_DEFAULTS if "stillness" in tracking else {}
    return {**migrate_model_settings(arguments), "tracking": defaults | migrate_tracking_settings(tracking)}


def migrate_weight_store(store: Any) -> None:
    """Redirects Keras's lookups in a weights file to the paths under which it stores renamed layers.

    Call it from a model's `load_own_variables`, which Keras runs before it loads any sublayer. That is the only hook
    that both `keras.saving.load_model` and `load_weights` pass through.
    """
    stored_paths: dict[str, str] = {}

    def record_path(stored_path: str) -> None:
        path = ""
        for name in stored_path.split("/"):
            path = posixpath.join(path, _WEIGHT_GROUP_NAMES.get(path, {}).get(name, name))
        stored_paths[path] = stored_path

    store.h5_file.visit(record_path)
    get_variables, has_path = store.get, store.has_path
    store.get = lambda path: get_variables(stored_paths.get(path, path))
    store.has_path = lambda path: has_path(stored_paths.get(path, path))


def migrate_graph(content: bytes, format_version: int) -> bytes:
    """Renames the signatures of a stored `.tflite` file, and their inputs and outputs.

    Each new name is appended to the buffer and its reference is redirected. Repacking the file would delay start-up.
    """
    if format_version > 1:
        return content
    import flatbuffers  # Only stored graphs need it.

    buffer = bytearray(content)

    def list_tables(table: flatbuffers.Table, field: int) -> list[flatbuffers.Table]:
        offset = table.Offset(field)
        positions = range(table.Vector(offset), table.Vector(offset) + 4 * table.VectorLen(offset), 4)
        return [flatbuffers.Table(content, table.Indirect(position)) for position in positions]

    def rename_string(table: flatbuffers.Table, field: int) -> None:
        position = table.Pos + table.Offset(field)
        if name := _GRAPH_NAMES.get(table.String(position).decode()):
            buffer.extend(bytes(-len(buffer) % 4))
            struct.pack_into("<I", buffer, position, len(buffer) - position)
            buffer.extend(struct.pack("<I", len(name)) + name.encode() + b"\0")

    for signature in list_tables(flatbuffers.Table(content, *struct.unpack_from("<I", content)), _SIGNATURE_DEFS):
        rename_string(signature, _SIGNATURE_KEY)
        for tensor in list_tables(signature, _INPUTS) + list_tables(signature, _OUTPUTS):
            rename_string(tensor, _TENSOR_NAME)
    return bytes(buffer)


def migrate_run(record: dict[str, Any]) -> dict[str, Any]:
    """Splits a training run's flat `run.json` into sections. It stored no `tracking` and no `provenance`."""
    if "training" in record:
        return record
    training, pairs = ({name: record[name] for name in record if name in keys} for keys in (_TRAINING_KEYS, _PAIR_KEYS))
    model_settings = migrate_model_settings(_remove_keys(record, _TRAINING_KEYS | _PAIR_KEYS))
    architecture = model_settings.pop("architecture")
    config_class = {config.__name__: config for config in MODEL_CONFIGS}[f"{architecture}Config"]
    model_defaults = json.loads(json.dumps(dataclasses.asdict(config_class())))
    return {
        "architecture": architecture,
        "model": model_defaults | model_settings,
        "tracking": None,
        "provenance": None,
        "training": _TRAINING_DEFAULTS | training,
        "pairs": _PAIR_SETTING_DEFAULTS | _rename_keys(pairs, _PAIR_SETTING_NAMES),
    }


def migrate_track_checkpoint(
    record: dict[str, Any], states: dict[int, dict[str, Value]]
) -> tuple[dict[str, Any], dict[int, dict[str, Value]]]:
    """Converts the record of an unfinished track, and each target's tracker state."""
    if "version" in record:
        return record, states
    identity = record["identity"]
    start, end, direction = identity["--start, --end or --direction"]
    options = identity["--set, --search or --region"]
    settings = migrate_tracking_settings(options["settings"])
    return {
        "version": 2,
        "identity": {
            "video": identity["video"],
            "start": start,
            "end": None if end == "None" else end,
            "direction": direction,
            "boxes": identity["set of boxes"],
            "model": identity["model"],
            **options,
            "settings": {name: str(value).lower() for name, value in settings.items()},
        },
        "index": record["index"],
        "backward": record["backward"],
        "result_log_size": record["journal_bytes"],
        "quantized": None,
    }, {target: _rename_keys(state, _GRAPH_NAMES) for target, state in states.items()}


def is_released_preset(name: str, fingerprint: str) -> bool:
    """Returns whether a release shipped the preset `name` with this fingerprint."""
    return fingerprint in _RELEASED_FINGERPRINTS.get(name, ())


def _rename_keys(values: Mapping[str, Value], new_names: Mapping[str, str]) -> dict[str, Value]:
    return {new_names.get(name, name): value for name, value in values.items()}


def _remove_keys(values: Mapping[str, Value], names: set[str]) -> dict[str, Value]:
    return {name: value for name, value in values.items() if name not in names}
