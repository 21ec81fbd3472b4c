"""Generates a clip of a card that rotates, stretches and shears, tracks it, and writes every kind of output.

python -m tftrack.cli.demo --output=demo
"""

from pathlib import Path

from absl import flags

from tftrack.cli.program import run_program
from tftrack.errors import InputError
from tftrack.io.demo_clip import DemoClip
from tftrack.pipeline.demo import run_demo

OUTPUT = flags.DEFINE_string("output", "demo", "The output directory.")
MODEL = flags.DEFINE_string("model", None, "A preset name or a model directory.")
FRAMES = flags.DEFINE_integer("frames", DemoClip.length, "The clip's frame count.", lower_bound=1, upper_bound=100_000)
OVERWRITE = flags.DEFINE_bool("overwrite", False, "Replace unrelated files that have the demo's file names.")


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise InputError(f"the demo generates its clip and takes no input, got {argv[1]!r}: use tftrack-track")
    run_demo(DemoClip(FRAMES.value), Path(OUTPUT.value).expanduser(), MODEL.value, OVERWRITE.value)


if __name__ == "__main__":
    run_program(main)
