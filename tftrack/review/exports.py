"""The outputs that the page offers. Their paths are fixed, so a request cannot name a file."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from tftrack.errors import InputError
from tftrack.io.calibration import MeasurementConfig
from tftrack.io.writers.paths import OutputPaths


class ExportKind(NamedTuple):
    """An entry of the page's export menu.

    Attributes:
        suffix: follows the video's name in the output's file name.
        path_field: the field of `OutputPaths` that takes the path.
        options: its other fields.
        has_measurements: whether a calibration adds positions and their derivatives to the output.
    """

    label: str
    suffix: str
    path_field: str
    options: dict[str, Any] = {}
    has_measurements: bool = False


def _define_track_kind(label: str, suffix: str, text_format: str, has_measurements: bool = False) -> ExportKind:
    return ExportKind(label, suffix, "track", {"text_format": text_format}, has_measurements)


def _define_stabilized_kind(label: str, mode: str) -> ExportKind:
    return ExportKind(f"Stabilized video: {label}", f"stabilized_{mode}.mp4", "stabilize", {"stabilize_mode": mode})


EXPORT_KINDS = {
    "csv": _define_track_kind("Track: CSV", "track.csv", "csv", has_measurements=True),
    "jsonl": _define_track_kind("Track: JSON Lines", "track.jsonl", "jsonl", has_measurements=True),
    "mot": _define_track_kind("Track: MOTChallenge", "mot.txt", "mot"),
    "vot": _define_track_kind("Track: VOT", "vot.txt", "vot"),
    "cvat": _define_track_kind("Annotations: CVAT for video", "cvat.xml", "cvat"),
    "yolo": _define_track_kind("Data set: YOLO boxes", "yolo.zip", "yolo"),
    "yolo_obb": _define_track_kind("Data set: YOLO oriented boxes", "yolo_obb.zip", "yolo_obb"),
    "render": ExportKind("Video with the targets drawn", "tracked.mp4", "render"),
    "blur": ExportKind("Video with the targets blurred", "blurred.mp4", "blur"),
    "stabilize_target": _define_stabilized_kind("the target, axis-aligned", "target"),
    "stabilize_position": _define_stabilized_kind("the target, position only", "position"),
    "stabilize_frame": _define_stabilized_kind("the full frame", "frame"),
    "stabilize_frame_position": _define_stabilized_kind("the full frame, position only", "frame_position"),
    "plot": ExportKind("Plot", "plot.png", "plot", has_measurements=True),
}


def create_output_paths(
    kind_name: str, path_prefix: Path, measurement: MeasurementConfig | None, overwrite: bool
) -> OutputPaths:
    """Returns the paths for one of `EXPORT_KINDS`. The track of a video or a plot goes to the null device."""
    if (kind := EXPORT_KINDS.get(kind_name)) is None:
        raise InputError(f"kind must be one of {', '.join(EXPORT_KINDS)}, got {kind_name!r}")
    fields: dict[str, Any] = {"track": Path(os.devnull), kind.path_field: Path(f"{path_prefix}.{kind.suffix}")}
    measurement = measurement if kind.has_measurements else None
    return OutputPaths(**fields, **kind.options, measurement=measurement, overwrite=overwrite)
