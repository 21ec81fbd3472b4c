"""`tftrack.track`, the Python API for tracking through a whole video."""

import logging
from collections.abc import Generator, Iterable
from os import PathLike
from typing import Any

from tftrack.errors import InputError
from tftrack.io.sources import open_source
from tftrack.io.sources.base import Source
from tftrack.io.sources.iterable import FrameIterable
from tftrack.pipeline.run import FrameResults, TrackingRun
from tftrack.pipeline.suspects import MERGE
from tftrack.pipeline.targets import convert_to_marks
from tftrack.tracking.tracker import Tracker


def track(
    video: str | PathLike[str] | int | Iterable[Any],
    boxes: Any,
    model: str | PathLike[str] | None = None,
    *,
    box_format: str = "xywh",
    start: int | str = 0,
    end: int | str | None = None,
    direction: str = "forward",
    refine: str | None = None,
    fps: float | None = None,
    intensity_range: tuple[float, float] | None = None,
    workers: int | None = None,
    **tracker_options: Any,
) -> Generator[FrameResults, None, None]:
    """Tracks targets through a video, and yields each frame's results in frame order.

        for results in tftrack.track("clip.mp4", [(120, 80, 64, 48), (300, 90, 40, 40)]):
            print(results.frame.index, [result.box for result in results])

    Args:
        video: a video file, a directory of images, a camera index, a stream URL, or an iterable of frames.
        boxes: a box or four corners; a list of them; a dict of them by name; or a list of
            `tftrack.io.marks.Mark`, each with a name and a frame.
        model: a preset name or a model directory.
        box_format: "xywh", "xyxy", "cxcywh" or "xywhr", as for `Tracker.init`.
        start: the frame that the boxes refer to: a 0-based index, or a time such as "4.5s" or "1:30".
        end: the last frame to track, in the same form.
        direction: "both" also tracks each target backward from its first mark to frame 0.
        refine: "planar" or "rigid" aligns each target's marked pixels to each frame, for sub-pixel accuracy.
        fps: the frame rate, which replaces a video's timestamps. Images and iterables default to 30.
        intensity_range: the (low, high) pixel values to map to 0 and 255.
        workers: the number of threads that update the trackers. The default is one per core.
        tracker_options: passed to `tftrack.Tracker`.
    """
    source: Source
    if isinstance(video, str | PathLike | int):
        if tracker_options.get("bgr"):
            raise InputError(f"bgr=True applies only to an iterable of frames, but video is {video!r}")
        source = open_source(video, fps, intensity_range)
    elif isinstance(video, Iterable):
        source = FrameIterable(video, fps, intensity_range)
    else:
        raise InputError(f"video must be a path, a camera index or an iterable of frames, got {type(video).__name__}")
    run = TrackingRun(source, convert_to_marks(boxes), start, end, direction, workers, box_format, refine)
    return _track_and_report(run, Tracker(model, **tracker_options))


def _track_and_report(run: TrackingRun, tracker: Tracker) -> Generator[FrameResults, None, None]:
    yield from run.track_frames(tracker)
    for each in run.find_suspect_ranges():
        # A caller sees the other reasons in each result.
        logging.getLogger("tftrack").log(logging.WARNING if each.reason == MERGE else logging.INFO, "suspect: %s", each)
