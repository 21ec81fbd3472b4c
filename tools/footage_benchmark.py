"""Measures `tftrack-track` on generated video, and prints Markdown tables. Run it on an idle Linux machine.

python tools/footage_benchmark.py [--model=M] [--long]
"""

import logging
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from absl import flags
from tabulate import tabulate

import tftrack
from tftrack.cli.program import run_program
from tftrack.cpu import count_usable_cores
from tftrack.errors import InputError
from tftrack.io import read_frames
from tftrack.io.demo_clip import DemoClip
from tftrack.io.sources.decoder import Decoder
from tftrack.io.writers.base import get_partial_path
from tftrack.io.writers.encoder import Encoder
from tftrack.regions import polygon_to_box

# isort: split
import av

FPS = 30
OUTPUT_FRAME_COUNT = 60  # Of the runs that write a video or images.
POLL_INTERVAL = 0.02  # Seconds.
LONG_FRAME_COUNT = 100_000
OUTPUT_FLAGS = (
    ("--render=out.mp4",),
    ("--blur=out.mp4",),
    ("--stabilize=out.mp4",),
    ("--stabilize=out.mp4", "--stabilize_mode=frame"),
    ("--format=yolo", "--output=out.zip"),
)

MODEL = flags.DEFINE_string("model", None, "A preset name or a model directory.")
LONG = flags.DEFINE_bool("long", False, f"Measures only memory, over {LONG_FRAME_COUNT} small frames.")


@dataclass(frozen=True)
class Measurement:
    """One run of the command.

    Attributes:
        seconds: (2,) its elapsed time and its CPU time.
        row_counts, peak_memory: samples of the rows that it had written, and of its peak memory in MB by then.
    """

    seconds: np.ndarray
    row_counts: np.ndarray
    peak_memory: np.ndarray


def write_looped_video(path: Path, clip: DemoClip, loop_count: int) -> Path:
    """Encodes the clip with sensor noise as H.264. The clip is periodic, so its packets can be repeated."""
    loop_path = path.with_stem("loop")
    noise = np.random.default_rng(0).integers(0, 13, (clip.height + 50, clip.width, 3), np.uint8)
    with closing(Encoder(loop_path, ".mp4", FPS)) as encoder:
        for index, image in enumerate(clip):
            encoder.write(cv2.add(image, noise[index * 17 % 50 :][: clip.height]), index / FPS)
    with av.open(str(loop_path)) as source, av.open(str(path), "w") as destination:
        stream = destination.add_stream_from_template(source.streams.video[0])
        for loop_index in range(loop_count):
            source.seek(0)
            for packet in source.demux(video=0):
                if packet.size:
                    packet.pts = packet.dts = packet.pts + loop_index * source.streams.video[0].duration
                    packet.stream = stream
                    destination.mux(packet)
    return path


def read_clocks(who: int = resource.RUSAGE_SELF) -> np.ndarray:
    """Returns the elapsed time and the CPU time, in seconds."""
    usage = resource.getrusage(who)
    return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])


def measure_command(video: Path, clip: DemoClip, *extra_flags: str, start: int = 0) -> Measurement:
    """Runs `tftrack-track` in a new directory, and polls its partial track and memory use."""
    directory = Path(tempfile.mkdtemp(dir=video.parent))
    partial_path = get_partial_path(directory / "track.csv")
    box = ",".join(map(str, polygon_to_box(clip.polygons[start % len(clip)])))
    extra_flags += (f"--model={MODEL.value}",) if MODEL.value else ()
    arguments = [video, f"--box={box}", f"--start={start}", "--output=track.csv", *extra_flags]
    start_clocks = read_clocks(resource.RUSAGE_CHILDREN)
    samples, offset, row_count = [], 0, -1  # The header is not a row.
    command = [sys.executable, "-m", "tftrack.cli.track", *arguments]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(FileNotFoundError), partial_path.open("rb") as track:
                track.seek(offset)
                row_count, offset = row_count + track.read().count(b"\n"), track.tell()
            if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                samples.append((row_count, int(peak[1]) / 1024))
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_INTERVAL)
        if process.returncode:
            raise InputError(process.stderr.read())
    return Measurement(read_clocks(resource.RUSAGE_CHILDREN) - start_clocks, *np.transpose(samples))


def time_iteration(items: Iterable[object]) -> np.ndarray:
    """Returns the elapsed and the CPU seconds of exhausting `items`."""
    start_clocks = read_clocks()
    for _ in items:
        pass
    return read_clocks() - start_clocks


def print_table(rows: Iterable[Sequence[object]], headers: Sequence[str], float_format: str = ".1f") -> None:
    print(tabulate(rows, headers, "github", floatfmt=float_format), end="\n\n", flush=True)


def time_updates(frames: Iterable[np.ndarray], region: np.ndarray) -> list[float]:
    """Returns the seconds of each update, excluding the generation of its frame."""
    tracker = tftrack.Tracker(MODEL.value)
    frames = iter(frames)
    tracker.init(next(frames), region)
    return [time_iteration(map(tracker.update, [frame]))[0] for frame in frames]


def measure_throughput(video: Path, clip: DemoClip) -> dict[str, list[float | None]]:
    """Returns each task's elapsed and CPU milliseconds per frame, without the start-up, and its peak memory."""
    frame_count = len(clip)
    with closing(Decoder(str(video), video.name)) as decoder:
        decoding_seconds = time_iteration(decoder.decode())
    results = {
        "Decoding alone": [*(decoding_seconds * 1e3 / frame_count), None],
        "Decoding to RGB": [*(time_iteration(read_frames(video)) * 1e3 / frame_count), None],
    }
    startup_seconds = np.min([measure_command(video, clip, "--end=0").seconds for _ in range(2)], 0)

    def add_task(name: str, task_frame_count: int, *task_flags: str, start: int = 0) -> None:
        run = measure_command(video, clip, f"--end={task_frame_count - 1}", *task_flags, start=start)
        results[name] = [*((run.seconds - startup_seconds) * 1e3 / (task_frame_count - 1)), run.peak_memory[-1]]
        print(video.name, name, np.round(results[name], 1), file=sys.stderr)

    add_task("The track alone", frame_count)
    add_task("`--direction=both`, from the last frame", frame_count, "--direction=both", start=frame_count - 1)
    for task_flags in OUTPUT_FLAGS:
        add_task(f"`{' '.join(task_flags)}`", OUTPUT_FRAME_COUNT, *task_flags)
    return results


def report_throughput(directory: Path) -> None:
    headers, tables = ["H.264, one target"], []
    for width, height in ((640, 360), (1920, 1080)):
        clip = DemoClip(width=width, height=height)
        video = write_looped_video(directory / f"{height}p.mp4", clip, 1)
        bit_rate = video.stat().st_size * 8e-6 * FPS / len(clip)
        headers += [f"{height}p at {bit_rate:.0f} Mbit/s: ms per frame", "CPU ms", "Peak MB"]
        tables.append(measure_throughput(video, clip))
    rows = [[name, *(value for table in tables for value in table[name])] for name in tables[0]]
    print(tabulate(rows, headers, "github", floatfmt=["", *[".1f", ".1f", ".0f"] * len(tables)]), end="\n\n")


def report_first_result(directory: Path) -> None:
    clip, rows = DemoClip(width=192, height=108), []
    for label, duration in (("16 seconds", 16), ("2 hours", 7200)):
        video = write_looped_video(directory / f"{duration}.mp4", clip, duration * FPS // len(clip))
        for start in (0, 8 * FPS, (duration - 1) * FPS):
            rows.append([label, start, *measure_command(video, clip, f"--end={start}", start=start).seconds])
    print_table(rows, ["One frame of a video of", "`--start`", "Seconds", "CPU seconds"], ".2f")


def report_multiple_targets(directory: Path) -> None:
    clip = DemoClip(80, 640, 360)
    video = write_looped_video(directory / "360p.mp4", clip, 1)
    # All boxes are on the card, so that no target is lost and triggers re-detection.
    boxes = polygon_to_box(clip.polygons[0]) + np.arange(10)[:, None] * [0.5, 0.5, -1, -1]
    logging.getLogger("tftrack").disabled = True  # Suppresses the warnings about merged tracks.
    parallel_seconds = time_iteration(tftrack.track(video, boxes, MODEL.value))[0]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    serial_seconds = sum(time_iteration(tftrack.track(video, box, MODEL.value))[0] for box in boxes)
    os.sched_setaffinity(0, cores)
    rows = [[f"One run on {count_usable_cores()} cores", parallel_seconds], ["Ten runs on one core", serial_seconds]]
    print_table(rows, [f"Ten targets, {len(clip)} frames of 360p", "Seconds"], ".2f")


def report_frame_sizes() -> None:
    rows = []
    image = next(iter(DemoClip(1)))
    for width, height in ((854, 480), (1920, 1080), (3840, 2160)):
        frames = [cv2.resize(image, (width, height)) for _ in range(4)] * 50  # Outlasts the initial distractor scans.
        center = DemoClip(1).affines[0, :, 2] * height / image.shape[0]
        boxes = [(*(center - 16), 32, 32), (0, height / 4, width / 2, height / 2), (0, 0, width, height)]
        rows.append([f"{height}p", *(np.median(time_updates(frames, box)) * 1e3 for box in boxes)])
    print_table(rows, ["Median `update`, ms", "32 px target", "Half the frame", "Whole frame"])


def report_long_run(directory: Path) -> None:
    clip = DemoClip(width=192, height=108)
    video = write_looped_video(directory / "long.mp4", clip, LONG_FRAME_COUNT // len(clip) + 1)
    command = measure_command(video, clip, "--plot=plot.png")
    frame_counts = (1000, 10_000, 50_000, LONG_FRAME_COUNT)
    peaks = np.interp(frame_counts, command.row_counts, command.peak_memory)
    print_table(zip(frame_counts, peaks, strict=True), ["Frames", "Peak MB"])


def main(argv: list[str]) -> None:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as directory:
        if LONG.value:
            report_long_run(Path(directory))
            return
        report_throughput(Path(directory))
        report_first_result(Path(directory))
        report_multiple_targets(Path(directory))
        report_frame_sizes()


if __name__ == "__main__":
    run_program(main)
