"""Tracks targets through a video file, a directory of images, a camera (0) or a stream URL.

    tftrack-track clip.mp4 --box=120,80,64,48 --output=track.csv --render=tracked.mp4
    tftrack-track videos/ --boxes=boxes.csv --output='tracks/{video}.csv'

Without a box, a browser page opens to draw one in. Without --output, the CSV goes to standard output.
Repeating the command of an unfinished run resumes it, and skips the clips that are done.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from absl import flags

from tftrack.cli import tracking_flags
from tftrack.cli.program import run_program
from tftrack.errors import InputError
from tftrack.io.calibration import parse_measurement
from tftrack.io.marks import Mark, parse_numbers, read_marks
from tftrack.io.sources import open_source
from tftrack.io.sources.base import Frame, Source
from tftrack.io.writers.blur import DEFAULT_MARGIN
from tftrack.io.writers.paths import TEXT_FORMATS, OutputPaths
from tftrack.io.writers.stabilized import STABILIZE_MODES
from tftrack.pipeline.clips import assign_marks, is_batch
from tftrack.pipeline.job import TrackingJob
from tftrack.pipeline.run import DIRECTIONS
from tftrack.pipeline.targets import convert_to_marks
from tftrack.regions.formats import BOX_FORMATS

BOX = flags.DEFINE_multi_string("box", [], "x,y,w,h or four corners, in pixels of the start frame.")
BOXES = flags.DEFINE_string("boxes", None, "A table of [video,]name,frame,x,y,w,h. Later rows correct a track.")
BOX_FORMAT = flags.DEFINE_enum("box_format", "xywh", BOX_FORMATS, "Of --box and --boxes. xywhr is cx,cy,w,h,radians.")
START = flags.DEFINE_string("start", "0", "The frame that --box refers to: an index, or a time such as 4.5s or 1:30.")
END = flags.DEFINE_string("end", None, "The last frame to track, as an index or a time.")
DIRECTION = flags.DEFINE_enum("direction", "forward", DIRECTIONS, "both: also track backward from the marked frame.")
OUTPUT = flags.DEFINE_string(
    "output", None, "The track file, .csv or .jsonl. {video} in any output is the clip's name."
)
FORMAT = flags.DEFINE_enum("format", None, TEXT_FORMATS, "The track's format. yolo needs a .zip.", case_sensitive=False)
RENDER = flags.DEFINE_string("render", None, "Writes the video with the targets drawn.")
BLUR = flags.DEFINE_string("blur", None, "Writes the video with the targets hidden, and lists the frames to review.")
BLUR_MARGIN = flags.DEFINE_float("blur_margin", DEFAULT_MARGIN, "Also hide this fraction of a target's size around it.")
STABILIZE = flags.DEFINE_string("stabilize", None, "Writes a video for each target, in which it stays still.")
STABILIZE_MODE = flags.DEFINE_enum(
    "stabilize_mode",
    STABILIZE_MODES[0],
    STABILIZE_MODES,
    "target: a view centered on the target. frame: the full frame. position, frame_position: without rotation or zoom.",
)
PLOT = flags.DEFINE_string("plot", None, "Writes a plot of path, size, angle and score: .png, .svg, .pdf or .jpg.")
FIRST_FRAME = flags.DEFINE_string("first_frame", None, "Writes the start frame with a pixel grid, as an image.")
CALIBRATE = flags.DEFINE_string(
    "calibrate", None, "x1,y1,x2,y2,LENGTH, such as 0.45m, or a rectangle's four corners and its WIDTH,HEIGHT."
)
ORIGIN = flags.DEFINE_string("origin", None, "x,y: the pixel that positions are measured from. y then points up.")
KINEMATICS = flags.DEFINE_bool("kinematics", False, "Add position, velocity and acceleration, even without units.")
SMOOTH = flags.DEFINE_float("smooth", None, "The derivatives' smoothing window in seconds. The default is adaptive.")
OVERWRITE = flags.DEFINE_bool("overwrite", False, "Replace unrelated files, and another command's unfinished run.")
RESUME = flags.DEFINE_bool(
    "resume", None, "Never replace a finished track with a different one. --noresume: do not resume an unfinished run."
)
flags.adopt_module_key_flags(tracking_flags)


def main(argv: list[str]) -> None:
    if not (locations := argv[1:]):
        raise InputError("expected videos, directories, a camera or a URL, got none (see --help)")
    if BOX_FORMAT.value != BOX_FORMAT.default and not (BOX.value or BOXES.value):
        raise InputError(f"--box_format={BOX_FORMAT.value} needs --box or --boxes")
    for option, output in ((BLUR_MARGIN, BLUR), (STABILIZE_MODE, STABILIZE)):
        if option.present and not output.value:
            raise InputError(f"--{option.name}={option.value} needs --{output.name}=VIDEO")
    tracking_flags.configure_opencv()
    paths = OutputPaths(
        track=None if OUTPUT.value == "-" else _parse_path(OUTPUT),
        text_format=FORMAT.value,
        render=_parse_path(RENDER),
        blur=_parse_path(BLUR),
        blur_margin=BLUR_MARGIN.value,
        stabilize=_parse_path(STABILIZE),
        stabilize_mode=STABILIZE_MODE.value,
        plot=_parse_path(PLOT),
        first_frame=_parse_path(FIRST_FRAME),
        overwrite=OVERWRITE.value,
        measurement=parse_measurement(CALIBRATE.value, ORIGIN.value, KINEMATICS.value, SMOOTH.value),
    )
    marks_path = _parse_path(BOXES)
    boxes = list(map(parse_numbers, BOX.value))
    file_marks = read_marks(marks_path, BOX_FORMAT.value) if marks_path else []
    open_clip = partial(open_source, **tracking_flags.parse_source_options())
    job_options: dict[str, Any] = {
        **tracking_flags.parse_tracking_options(),
        "marks_path": marks_path,
        "start": START.value,
        "end": END.value,
        "direction": DIRECTION.value,
        "box_format": BOX_FORMAT.value,
        "resume": RESUME.value,
    }
    if is_batch(locations, paths):
        from tftrack.pipeline.batch import run_batch  # Its imports would delay the first result of a single clip.

        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # The table has file names.
        run_batch(locations, boxes, file_marks, paths, open_clip, **job_options)
        return
    source = open_clip(locations[0])
    (own_marks,), other_videos = assign_marks(file_marks, [Path(source.name)])
    if other_videos and not own_marks:
        raise InputError(f"--boxes has no row whose video is {source.name}, only {', '.join(other_videos):.200}")
    marks = convert_to_marks([*boxes, *own_marks])
    TrackingJob(source, marks, paths, select_marks=partial(_select_marks, source), **job_options).run()


def _select_marks(source: Source, frame: Frame) -> list[Mark]:
    from tftrack.review.picker import select_marks  # Imports Flask, which a run with boxes does not need.

    return select_marks(source, frame)


def _parse_path(flag: flags.FlagHolder) -> Path | None:
    return Path(flag.value).expanduser() if flag.value else None  # Shells do not expand the tilde of --flag=~/file.


def run() -> None:
    run_program(main)


if __name__ == "__main__":
    run()
