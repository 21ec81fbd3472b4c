"""The flags that `tftrack-track` and `tftrack-review` share: how to read a video, and how to track in it."""

from typing import Any, TypedDict

import cv2
from absl import flags

from tftrack.cli.program import parse_settings
from tftrack.io.marks import parse_number_tuple
from tftrack.io.silence import silence_opencv
from tftrack.pipeline.refinement import MODES

REFINE = flags.DEFINE_enum("refine", None, MODES, "Sub-pixel alignment of a flat target (planar) or a wheel (rigid).")
FPS = flags.DEFINE_float("fps", None, "The frame rate, which replaces a video's timestamps. Images default to 30.")
INTENSITY_RANGE = flags.DEFINE_string("intensity_range", None, "LOW,HIGH: the pixel values to map to 0 and 255.")
MODEL = flags.DEFINE_string("model", None, "A preset name or a model directory.")
SET = flags.DEFINE_multi_string("set", [], "name=value: overrides one of the model's tracking settings.")
SEARCH = flags.DEFINE_bool("search", True, "Re-detect a lost target anywhere in the frame.")
REGION = flags.DEFINE_string("region", None, "x,y,w,h: restricts re-detection to this box.")
WORKERS = flags.DEFINE_integer("workers", None, "The number of clips or targets to track at once. Default: all cores.")


class SourceOptions(TypedDict):
    """The keyword arguments of `open_source`."""

    fps: float | None
    intensity_range: Any


def configure_opencv() -> None:
    cv2.setNumThreads(1)  # The cores are for the decoder and the trackers.
    silence_opencv()  # Its failures are reported as InputError.


def parse_source_options() -> SourceOptions:
    return {"fps": FPS.value, "intensity_range": _parse_numbers(INTENSITY_RANGE, "LOW,HIGH")}


def parse_tracking_options() -> dict[str, Any]:
    """Returns the fields of `TrackingJob` that these flags set."""
    region = _parse_numbers(REGION, "x,y,w,h")
    return {
        "model": MODEL.value,
        "tracker_options": {"settings": parse_settings(SET.value), "search": SEARCH.value, "region": region},
        "refine": REFINE.value,
        "workers": WORKERS.value,
    }


def list_present_flags() -> list[str]:
    """Returns the arguments that repeat these flags' values in another command."""
    module_flags = flags.FLAGS.get_flags_for_module(__name__)
    return [argument for flag in module_flags if flag.present for argument in flag.serialize().splitlines()]


def _parse_numbers(flag: flags.FlagHolder, syntax: str) -> tuple[float, ...] | None:
    return parse_number_tuple(flag.value, syntax, f"--{flag.name}") if flag.value else None
