"""Exports a model's tracker graph for TF Serving, LiteRT or ONNX Runtime.

  tftrack-export --model=agrcnn_mobile --format=saved_model --output=serving/tracker

A SavedModel goes in the next version directory of --output. For the other formats, --output must be new or empty.
"""

from pathlib import Path

from absl import flags

from tftrack import presets
from tftrack.atomic import create_directory_atomically
from tftrack.cli.program import parse_settings, run_program
from tftrack.cli.tensorflow_setup import load_keras, suppress_native_logs
from tftrack.errors import InputError
from tftrack.export import FORMATS
from tftrack.export.formats import LITERT_FILE_NAME, write_graph_files
from tftrack.presets.migrations import restore_tracking_settings
from tftrack.settings import resolve_tracking_settings

_MODEL = flags.DEFINE_string("model", presets.DEFAULT_PRESET, "A preset name or a model directory.")
_FORMAT = flags.DEFINE_enum("format", "saved_model", FORMATS, "The export format.", case_sensitive=False)
_OUTPUT = flags.DEFINE_string("output", None, "The directory to write to.")
_FLOAT32 = flags.DEFINE_bool("float32", False, "Keeps LiteRT's convolutions in float32, as in the other formats.")
_SET = flags.DEFINE_multi_string("set", [], "name=value: overrides one of the model's tracking settings.")


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise InputError(f"unexpected argument {argv[1]!r}: name the model with --model (see --help)")
    if not _OUTPUT.value:
        raise InputError("--output=DIRECTORY is required (see --help)")
    source, output = presets.locate_model(_MODEL.value), Path(_OUTPUT.value).expanduser()
    settings = resolve_tracking_settings(source.config["tracking"], parse_settings(_SET.value))
    role = "float_step" if _FLOAT32.value and source.config["model"].get("eight_bit") else "step"
    if _FORMAT.value == "litert" and (role == "step" or role in source.config["files"]):
        # The model directory already holds this graph, so TensorFlow is not needed.
        inputs = restore_tracking_settings(source.stored_config["tracking"], settings)
        with create_directory_atomically(output) as directory:
            write_graph_files(directory, {LITERT_FILE_NAME: source.read_file(role)}, source.config["model"], inputs)
    else:
        load_keras()
        from tftrack.models import find_architecture

        architecture = find_architecture(source.config["architecture"])
        model = architecture.from_preset(source.path, tracking=settings, eight_bit=False)
        with suppress_native_logs():  # TensorFlow 2.19 logs each graph that it freezes.
            output = model.export_tracker(output, _FORMAT.value)
    print(f"Wrote {output}")


def run() -> None:
    run_program(main)


if __name__ == "__main__":
    run()
