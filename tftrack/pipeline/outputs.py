"""Streams a run's results to its writers, with a progress bar."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from tqdm import tqdm

from tftrack.errors import InputError
from tftrack.io.writers.base import Poses, Writer
from tftrack.io.writers.blur import BlurredVideoWriter, describe_gaps
from tftrack.io.writers.cvat import CvatFormat
from tftrack.io.writers.paths import YOLO_FORMATS, OutputPaths
from tftrack.io.writers.plot import PlotWriter
from tftrack.io.writers.stabilized import create_stabilized_writer
from tftrack.io.writers.text import CsvFormat, JsonLinesFormat, MotFormat, TextFormat, TextWriter, VotFormat
from tftrack.io.writers.video import RenderedVideoWriter, VideoWriter
from tftrack.io.writers.yolo import YoloFormat, YoloWriter, open_labels
from tftrack.pipeline.checkpoint import Checkpoint, CheckpointSaver, remove_checkpoint
from tftrack.pipeline.kinematics import MotionMeter
from tftrack.pipeline.run import FrameResults, TrackingRun
from tftrack.regions import polygon_to_affine, region_to_polygon
from tftrack.tracking.tracker import Tracker

# Seconds between progress updates, when standard error is a terminal and when it is redirected.
TERMINAL_PROGRESS_INTERVAL = 0.2
LOG_PROGRESS_INTERVAL = 10.0


def log_message(message: str) -> None:
    """Prints to standard error, above any progress bar."""
    # Under tqdm's lock, Ctrl-C during the acquisition would surface as an error from releasing it.
    tqdm.write(message, sys.stderr, nolock=True)


def write_outputs(
    run: TrackingRun,
    tracker: Tracker,
    paths: OutputPaths,
    saver: CheckpointSaver | None,
    checkpoint: Checkpoint | None,
    on_frame: Callable[[int], object] = lambda frame_index: None,
) -> None:
    """Runs to the end, and then commits the outputs. The track is last, so a finished track implies all the others.

    Args:
        on_frame: receives the index of each written frame, and again in the second pass of `paths.blur`.
    """
    writers: list[Writer] = []
    last_index = None
    start_time = time.monotonic()
    try:
        with ExitStack() as stack:
            writers.extend(map(stack.enter_context, _open_writers(run, paths)))
            # A progress bar would garble rows that go to the same terminal.
            progress = stack.enter_context(_create_progress_bar(run, not writers[0].is_file and sys.stdout.isatty()))
            needs_images = any(writer.needs_images for writer in writers)
            blur_writer = next((writer for writer in writers if isinstance(writer, BlurredVideoWriter)), None)
            try:
                for results in stack.enter_context(closing(run.track_frames(tracker, saver, checkpoint, needs_images))):
                    for writer in writers:
                        poses = _omit_absent_targets(run, results) if writer is blur_writer else results.results
                        writer.write(results.frame, poses)
                    last_index = results.frame.index
                    progress.update()
                    on_frame(last_index)
            except KeyboardInterrupt:
                if last_index is None or not run.source.is_live:  # Ctrl-C is the normal end of a live source.
                    raise
            if blur_writer:
                progress.set_description("blurring", refresh=False)
                progress.total = progress.n + run.summary.frame_count
                for frame_index in stack.enter_context(closing(blur_writer.write_recorded_frames())):
                    progress.update()
                    on_frame(frame_index)
            for writer in writers:
                if isinstance(writer, VideoWriter):
                    writer.has_reached_source_end = run.end is None
        for writer in reversed(writers):
            writer.commit()
    except (InputError, OSError, KeyboardInterrupt) as error:
        if last_index is not None and run.has_results:
            error.add_note(f"The run is incomplete: rows up to frame {last_index} are in {writers[0].partial_path}")
        if saver and not (checkpoint or run.has_results):
            remove_checkpoint(saver.directory)  # There is no work to keep, and it would block a corrected command.
        elif saver and not isinstance(error, InputError):
            error.add_note("Repeat the command to resume")
        raise
    if saver:
        remove_checkpoint(saver.directory)
    file_names = ", ".join(str(writer.path) for writer in writers if writer.is_file)
    lost_frame_count = run.summary.lost_frame_count
    run.log(
        f"Tracked frames {run.first_index} to {last_index} in {time.monotonic() - start_time:.1f} s"
        + (f", with a target lost in {lost_frame_count} of them" if lost_frame_count else "")
        + (f". Wrote {file_names}" if file_names else "")
    )
    if blur_writer:
        _report_blur(run, blur_writer)


def matches_finished_track(run: TrackingRun, tracker: Tracker, paths: OutputPaths) -> bool:
    """Returns whether the run reproduces the existing track files. It writes nothing, and stops at a difference."""
    with ExitStack() as stack:
        tracks = [
            (
                stack.enter_context(open_labels(path) if paths.track_format in YOLO_FORMATS else path.open("rb")),
                text_format,
            )
            for path, text_format in _create_formats(run, paths)
            if path and path.is_file()
        ]
        progress = stack.enter_context(_create_progress_bar(run, is_hidden=False))
        for results in stack.enter_context(closing(run.track_frames(tracker))):
            for file, text_format in tracks:
                expected = text_format.format_frame(results.frame, results.results).encode()
                if file.read(len(expected)) != expected:
                    return False
            progress.update()
        return all(file.read() == "".join(text_format.format_end()).encode() for file, text_format in tracks)


def _omit_absent_targets(run: TrackingRun, results: FrameResults) -> Poses:
    """Replaces the result of each target that is marked absent, and so is not lost, by None."""
    pairs = zip(run.targets, results.results, strict=True)
    return [
        None if result and result.lost and target.is_absent(results.frame.index) else result for target, result in pairs
    ]


def _report_blur(run: TrackingRun, writer: BlurredVideoWriter) -> None:
    for name, first_index, gaps in zip(run.names, writer.first_indices, writer.gaps, strict=True):
        if first_index is None:
            run.log(f"{name!r} is not blurred in any frame, because it was not tracked")
        elif first_index > run.first_index:
            run.log(
                f"{name!r} is not blurred before frame {first_index}, where its track starts: "
                "if it is visible earlier, mark it there or pass --direction=both"
            )
        for message in describe_gaps(name, gaps):
            run.log(message)


def _create_formats(run: TrackingRun, paths: OutputPaths) -> Iterator[tuple[Path | None, TextFormat]]:
    """Yields each track file's path and format."""
    for target_index, path in enumerate(paths.list_track_paths(run.names)):
        yield path, _create_format(run, paths, target_index)


def _create_format(run: TrackingRun, paths: OutputPaths, target_index: int) -> TextFormat:
    match paths.track_format:
        case "csv":
            return CsvFormat(run.names, _create_meter(run, paths))
        case "jsonl":
            return JsonLinesFormat(run.names, _create_meter(run, paths))
        case "mot":
            return MotFormat()
        case "vot":
            return VotFormat(target_index, run.targets[target_index].regions)
        case "cvat":
            video_name = Path(run.source.name).name
            return CvatFormat(run.names, video_name, _read_frame_size(run), partial(_estimate_frame_count, run))
        case _:
            return YoloFormat(run.names, _read_frame_size(run), is_oriented=paths.track_format == "yolo_obb")


def _read_frame_size(run: TrackingRun) -> Sequence[int]:
    with closing(run.source) as source:  # A stream has already passed frame 0.
        return source.read_frame(0 if source.is_replayable else run.start_index).pixels.shape[1::-1]


def _estimate_frame_count(run: TrackingRun, last_index: int) -> int:
    """Returns the source's length, which exceeds `last_index + 1` exactly if another frame follows."""
    if run.end is not None:
        with closing(run.source) as source, suppress(InputError):
            source.read_frame(last_index + 1)
            return max(last_index + 2, source.frame_count or 0)
    return last_index + 1


def _create_meter(run: TrackingRun, paths: OutputPaths) -> MotionMeter | None:
    if paths.measurement is None:
        return None
    return MotionMeter(paths.measurement, run.discontinuities, float(run.source.pixel_aspect_ratio))


def _open_writers(run: TrackingRun, paths: OutputPaths) -> Iterator[Writer]:
    """Opens the writers lazily, the track's first, so that the caller can close those before one that fails."""
    source = run.source  # Its `properties` decode a frame, so only video outputs read them.
    for track_path, text_format in _create_formats(run, paths):
        if track_path and isinstance(text_format, YoloFormat):
            yield YoloWriter(track_path, text_format, Path(source.name).stem)
        else:
            yield TextWriter(track_path, text_format)
    if paths.list_video_paths(run.names) and source.properties.has_sound and not source.properties.soundtrack:
        run.log(f"The videos omit the sound of {source.name}: it must be decodable, from a file, and without --fps")
    if paths.render:
        yield RenderedVideoWriter(paths.render, source.properties, run.names)
    if paths.blur:
        yield BlurredVideoWriter(paths.blur, source, len(run.targets), paths.blur_margin)
    for target_index, path in enumerate(paths.list_stabilized_paths(run.names)):
        target = run.targets[target_index]
        marked_affine = polygon_to_affine(region_to_polygon(target.get_region(target.first_index)))
        yield create_stabilized_writer(path, source.properties, target_index, marked_affine, paths.stabilize_mode)
    if paths.plot:
        yield PlotWriter(paths.plot, run.names, _create_meter(run, paths))


def _create_progress_bar(run: TrackingRun, is_hidden: bool) -> tqdm:
    """Creates a bar for both passes, and connects the run's callback to it."""
    frame_count = run.source.frame_count
    if run.end is not None:
        last_index = int(run.end.value * (run.source.fps if run.end.is_time else 1))
        frame_count = min(frame_count or sys.maxsize, last_index + 1)
    interval = TERMINAL_PROGRESS_INTERVAL if sys.stderr.isatty() else LOG_PROGRESS_INTERVAL
    progress = tqdm(
        total=frame_count and frame_count - run.first_index + run.backward_frame_count,
        unit=" frames",
        leave=False,
        mininterval=interval,
        delay=interval,
        disable=is_hidden or not run.shows_progress,
    )
    run.on_backward_frame = lambda frame: progress.update()
    return progress
