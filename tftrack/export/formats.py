"""Dispatch on the export format, and the directory layout that LiteRT and ONNX exports share."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tftrack.atomic import create_directory_atomically
from tftrack.errors import InputError
from tftrack.tracking.crop import TAPS

FORMATS = ("saved_model", "litert", "onnx")
LITERT_FILE_NAME = "step.tflite"

_JSON_INFINITY = 1e30  # JSON has no literal for infinity.


def export_graph(graph: Any, output: str | os.PathLike[str], format: str = "saved_model") -> Path:
    """Exports a tracker graph, and returns the directory that it was written to.

    A SavedModel goes in the next version directory of `output`. For the other formats, `output` must be new or empty.
    """
    if format not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}, got {format!r}")
    output, model = Path(output).expanduser(), graph.model
    if format == "saved_model":
        from tftrack.export.saved_model import write_saved_model

        return write_saved_model(graph, output)
    with create_directory_atomically(output) as directory:
        if format == "litert":
            from tftrack.export.litert import compile_graph

            files = {LITERT_FILE_NAME: compile_graph(graph, model.config.eight_bit)}
        else:
            from tftrack.export.onnx import convert_graph

            files = convert_graph(graph)
        write_graph_files(directory, files, dataclasses.asdict(model.config), dataclasses.asdict(model.tracking))
    return output


def write_graph_files(
    directory: Path, files: Mapping[str, bytes], model_config: Mapping[str, Any], settings: Mapping[str, float]
) -> None:
    """Writes `files` by name, and `step.json` with the crop sizes, settings and anti-aliasing taps for a runtime."""
    for name, content in files.items():
        (directory / name).write_bytes(content)
    metadata = {
        "template_size": model_config["template_size"],
        "search_size": model_config["search_size"],
        "settings": [{"name": name, "value": float(value)} for name, value in settings.items()],
        "taps": [{"up_to_step": min(limit, _JSON_INFINITY), "offsets": offsets.tolist()} for limit, offsets in TAPS],
    }
    (directory / "step.json").write_text(json.dumps(metadata, indent=2) + "\n", "utf-8")
