"""`tftrack.measure`, which measures the motion in an existing track file."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.errors import InputError
from tftrack.io.calibration import parse_measurement
from tftrack.io.track_file import StoredTrack, read_track
from tftrack.io.writers.base import MOTION_COLUMNS, Writer, get_partial_path
from tftrack.io.writers.paths import OutputPaths, is_nonempty_file
from tftrack.io.writers.plot import PlotWriter
from tftrack.io.writers.text import CsvFormat, JsonLinesFormat, TextWriter
from tftrack.pipeline.kinematics import MotionMeter


def measure(
    track_csv: str | PathLike[str],
    calibrate: str | Sequence[Any] | None = None,
    origin: str | Sequence[float] | None = None,
    smooth: float | None = None,
    *,
    fps: float | None = None,
    pixel_aspect_ratio: float = 1.0,
    corrections: Mapping[str, Collection[int]] | None = None,
    output: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """Measures positions and their derivatives in a track, as the flags of `tftrack-track` with the same names do.

        motion = tftrack.measure("track.csv", calibrate="310,520,680,520,0.45m", origin=(500, 1620))
        print(np.nanmax(motion["speed"]))

    Args:
        track_csv: a track that `tftrack-track` wrote as CSV, or another box table with a `frame` column.
        calibrate: x1, y1, x2, y2 and a length such as "0.45m", or a rectangle's four corners, width and height. None
            measures in pixels.
        origin: x, y in pixels. If given, the y axis points up.
        smooth: the width of the smoothing window in seconds. The default adapts it to the motion.
        fps: the rate at which the frames were captured, which replaces the `time` column.
        pixel_aspect_ratio: the displayed width over the height of the video's pixels.
        corrections: the frames in which each target was marked again, by name. The default is those with a score of 1.
        output: a .csv or .jsonl file for the track with its measurements.
        plot: a .png, .svg, .pdf or .jpg file for their plot.
        overwrite: whether `output` and `plot` may replace files that tftrack did not write.

    Returns:
        The columns `frame`, `time`, `target` and `MOTION_COLUMNS`, in order of frame. An empty cell is NaN.
    """
    config = parse_measurement(calibrate, origin, True, smooth)
    assert config is not None
    for name, value in (("fps", fps), ("pixel_aspect_ratio", pixel_aspect_ratio)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} must be positive and finite, got {value}")
    track = read_track(track_csv, fps)
    names = track.names
    if corrections is None:
        corrections = track.find_corrections()
    elif unknown_names := corrections.keys() - set(names):
        raise InputError(f"corrections must name targets in {names}, got {unknown_names}")
    correction_frames = [set(corrections.get(name, ())) for name in names]
    create_meter = partial(MotionMeter, config, correction_frames, float(pixel_aspect_ratio))
    output_path, plot_path = (Path(path).expanduser() if path else None for path in (output, plot))
    _write_outputs(track, OutputPaths(output_path, plot=plot_path, overwrite=overwrite), create_meter)
    meter = create_meter()
    measured_frames = [result for frame, poses in track.frames for result in meter.update(frame, poses)] + meter.flush()
    rows = [
        (frame.index, frame.time, name, *motion)
        for frame, poses, motions in measured_frames
        for name, pose, motion in zip(names, poses, motions, strict=True)
        if pose is not None
    ]
    columns = ("frame", "time", "target", *MOTION_COLUMNS)
    return {column: np.array([row[index] for row in rows]) for index, column in enumerate(columns)}


def _write_outputs(track: StoredTrack, paths: OutputPaths, create_meter: Callable[[], MotionMeter]) -> None:
    paths.validate(track.names, [Path(track.path)])
    with paths.lock(track.names):
        for partial_path in map(get_partial_path, paths.list_paths(track.names)):
            if is_nonempty_file(partial_path) and not paths.overwrite:
                raise InputError(f"{partial_path} holds an unfinished run: move it, or pass overwrite=True")
        writers: list[Writer] = []
        with ExitStack() as stack:
            if paths.track:
                text_format = (JsonLinesFormat if paths.track_format == "jsonl" else CsvFormat)(
                    track.names, create_meter()
                )
                writers.append(stack.enter_context(TextWriter(paths.track, text_format)))
            if paths.plot:
                writers.append(stack.enter_context(PlotWriter(paths.plot, track.names, create_meter())))
            for writer in writers:
                for frame, poses in track.frames:
                    writer.write(frame, poses)
        for writer in writers:
            writer.commit()
