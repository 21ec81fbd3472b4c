"""Serves a model to the VOT toolkit over TraX. The toolkit runs this command, given this entry in trackers.ini:

[tftrack]
protocol = trax
command = tftrack-trax --model=agrcnn_mobile
"""

from absl import flags

import tftrack
from tftrack.cli.program import parse_settings, run_program
from tftrack.errors import InputError
from tftrack.evaluation.trax import serve_tracker

MODEL = flags.DEFINE_string("model", None, "A preset name or a model directory.")
SET = flags.DEFINE_multi_string("set", [], "name=value: overrides one of the model's tracking settings.")


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise InputError(f"unexpected argument {argv[1]!r}: the toolkit sends the frames")
    model = tftrack.presets.locate_model(MODEL.value)
    serve_tracker(tftrack.Tracker(model.path, settings=parse_settings(SET.value)), model.name)


def run() -> None:
    run_program(main)


if __name__ == "__main__":
    run()
