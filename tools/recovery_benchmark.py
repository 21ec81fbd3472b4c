"""Measures how well a model reports a lost target and re-detects it, on clips generated from real videos.

  python tools/recovery_benchmark.py folder:dev/upright folder:dev/rotated --model=M --set=name=value

docs/evaluation.md defines the clips and the metrics.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from absl import flags
from recovery_clips import INITIAL_FRAMES, SCENARIOS, ClipFrame, Video, generate_cut_on_canvas
from tabulate import tabulate
from tqdm import tqdm

import tftrack
from tftrack.cli.program import parse_settings, run_program
from tftrack.datasets import AnnotatedSequence
from tftrack.errors import InputError
from tftrack.evaluation.metrics import THRESHOLDS
from tftrack.evaluation.trackers import prediction_to_polygon
from tftrack.io.sources.base import DEFAULT_FPS, Frame
from tftrack.io.sources.properties import VideoProperties
from tftrack.io.writers.video import RenderedVideoWriter
from tftrack.regions import polygon_to_box
from tftrack.regions.overlap import compute_signed_area, polygon_iou

MAX_ABSENT_VISIBILITY, MIN_PRESENT_VISIBILITY = 0.1, 0.75
ON_TARGET_IOU, ACCURATE_IOU = 0.3, 0.5
MAX_DELAY_FRAMES = 15
CANVAS_SIZES = ((1280, 720), (1920, 1080), (3840, 2160))
CANVAS_FINAL_FRAMES = 150
CALIBRATION_BIN_COUNT = 5
PART_NAMES = ("clips", "plain", "large")

MODEL = flags.DEFINE_string("model", None, "A preset name or a model directory.")
SET = flags.DEFINE_multi_string("set", [], "name=value: overrides a tracking setting.")
PARTS = flags.DEFINE_list("parts", ["clips", "plain"], f"Any of {', '.join(PART_NAMES)}.")
SEED = flags.DEFINE_integer("seed", 0, "Seeds the clips' shifts and occluders.")
PER_VIDEO = flags.DEFINE_bool("per_video", False, "Also print a row for each clip.")
RENDER = flags.DEFINE_string("render", None, "A directory for a video of each tracked clip.")


class FrameRecord(NamedTuple):
    """The fields of `Trace` for one frame."""

    visibility: float
    iou: float
    distractor_iou: float
    lost: bool
    score: float
    cpu_seconds: float


@dataclass(frozen=True)
class Trace:
    """A tracker's per-frame output on a clip, and its IoU with the target and the distractor."""

    visibility: np.ndarray
    iou: np.ndarray
    distractor_iou: np.ndarray
    lost: np.ndarray
    score: np.ndarray
    cpu_seconds: np.ndarray

    @classmethod
    def from_records(cls, records: Iterable[FrameRecord]) -> "Trace":
        return cls(*map(np.array, zip(*records, strict=True)))

    @classmethod
    def concatenate(cls, traces: Iterable["Trace"]) -> "Trace":
        return cls(*map(np.concatenate, zip(*(vars(trace).values() for trace in traces), strict=True)))

    @property
    def is_absent(self) -> np.ndarray:
        return self.visibility <= MAX_ABSENT_VISIBILITY

    @property
    def is_accurate(self) -> np.ndarray:
        return (self.visibility >= MIN_PRESENT_VISIBILITY) & (self.iou >= ACCURATE_IOU)

    @property
    def is_valid(self) -> bool:
        """Whether the tracker was on the target at the end of the initial phase."""
        return self.iou[INITIAL_FRAMES - 1] >= ON_TARGET_IOU

    @property
    def has_identity_switch(self) -> bool:
        return bool((~self.lost & (self.distractor_iou >= ON_TARGET_IOU))[INITIAL_FRAMES:].any())

    @property
    def success_auc(self) -> float:
        return np.mean(self.iou[:, None] > THRESHOLDS["success"])

    @property
    def redetection_delay(self) -> float:
        """Frames from the target's return to its re-detection: infinite without one, NaN if it does not return."""
        if not self.is_absent.any():
            return np.nan
        is_later = np.arange(len(self.lost)) > np.flatnonzero(self.is_absent)[-1]
        present_indices = np.flatnonzero(is_later & (self.visibility >= MIN_PRESENT_VISIBILITY))
        detected_indices = np.flatnonzero(is_later & ~self.lost & (self.iou >= ON_TARGET_IOU))
        if not present_indices.size:
            return np.nan
        return max(0, detected_indices[0] - present_indices[0]) if detected_indices.size else np.inf


def track_frame(
    tracker: tftrack.Tracker, frame: ClipFrame, use_boxes: bool, is_first: bool
) -> tuple[tftrack.Result, FrameRecord]:
    start_time = time.thread_time()
    if is_first:
        result = tracker.init(frame.image, polygon_to_box(frame.polygon) if use_boxes else frame.polygon)
    else:
        result = tracker.update(frame.image)
    cpu_seconds = np.nan if is_first else time.thread_time() - start_time
    polygon = prediction_to_polygon(result, use_boxes)
    iou = polygon_iou(polygon, frame.polygon) if frame.visibility > MAX_ABSENT_VISIBILITY else 0
    distractor_iou = 0 if frame.distractor is None else polygon_iou(polygon, frame.distractor)
    return result, FrameRecord(frame.visibility, iou, distractor_iou, result.lost, result.score, cpu_seconds)


def track_clip(
    tracker: tftrack.Tracker, frames: Iterable[ClipFrame], use_boxes: bool, name: str, stop_at_redetection: bool = False
) -> Trace:
    records = []
    writer = None
    if RENDER.value:
        writer = RenderedVideoWriter(Path(RENDER.value, f"{name}.mp4"), VideoProperties(DEFAULT_FPS), [name])
    was_absent = False
    for index, frame in enumerate(frames):
        result, record = track_frame(tracker, frame, use_boxes, is_first=index == 0)
        records.append(record)
        if writer:
            writer.write(Frame(index, index / DEFAULT_FPS, frame.image), [result])
        was_absent |= frame.visibility <= MAX_ABSENT_VISIBILITY
        if stop_at_redetection and was_absent and not record.lost and record.iou >= ON_TARGET_IOU:
            break
    if writer:
        writer.close()
        writer.commit()
    return Trace.from_records(records)


def track_plain_video(trackers: list[tftrack.Tracker], sequence: AnnotatedSequence) -> list[Trace]:
    """Runs all `trackers` on the unmodified video, which is decoded once."""
    records = [
        [track_frame(tracker, frame, sequence.upright, is_first=index == 0)[1] for tracker in trackers]
        for index, frame in enumerate(map(ClipFrame, sequence.frames(), sequence.polygons))
    ]
    return list(map(Trace.from_records, zip(*records, strict=True)))


def format_percentage(conditions: np.ndarray) -> str:
    return f"{conditions.mean():.1%}" if conditions.size else "-"


def summarize_traces(name: str, traces: list[Trace]) -> list[str]:
    valid_traces = [trace for trace in traces if trace.is_valid]
    if not valid_traces:
        return [name, f"0/{len(traces)}", *"-----"]
    frames = Trace.concatenate(valid_traces)
    delays = np.array([trace.redetection_delay for trace in valid_traces])
    delays = delays[~np.isnan(delays)]
    return [
        name,
        f"{len(valid_traces)}/{len(traces)}",
        format_percentage(frames.lost[frames.is_absent]),
        format_percentage(frames.lost[frames.is_accurate]),
        format_percentage(delays <= MAX_DELAY_FRAMES),
        f"{np.median(delays):g}" if delays.size else "-",
        str(sum(trace.has_identity_switch for trace in valid_traces)),
    ]


def print_clip_table(groups: dict[str, dict[str, Trace]]) -> None:
    """Prints a row for each scenario or canvas size. `groups` holds its traces by clip name."""
    rows = []
    for group, traces in groups.items():
        rows += [summarize_traces(name, [trace]) for name, trace in traces.items() if PER_VIDEO.value]
        rows.append(summarize_traces(group, list(traces.values())))
        if group == list(SCENARIOS)[-1]:
            rows.append(summarize_traces("all four", [trace for name in SCENARIOS for trace in groups[name].values()]))
    headers = ["clips", "valid", "lost when absent", "lost when accurate", f"re-detected in {MAX_DELAY_FRAMES}"]
    print(tabulate(rows, [*headers, "median delay", "identity switches"], "github", disable_numparse=True), end="\n\n")


def print_plain_table(
    datasets: dict[str, list[AnnotatedSequence]], traces: dict[AnnotatedSequence, list[Trace]]
) -> None:
    rows = []
    for name, sequences in datasets.items():
        by_tracker = list(zip(*(traces[sequence] for sequence in sequences), strict=True))
        aucs = [np.mean([trace.success_auc for trace in tracker_traces]) for tracker_traces in by_tracker]
        frames = Trace.concatenate(by_tracker[0])
        rows.append([name, *aucs, format_percentage(frames.lost[frames.is_accurate])])
    headers = ["plain videos", "AUC", "AUC without re-detection", "lost when accurate"]
    print(tabulate(rows, headers, "github", floatfmt=".3f"), end="\n\n")


def print_calibration(frames: Trace) -> None:
    bins = np.minimum(frames.score * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    is_correct = frames.iou >= ACCURATE_IOU
    rows = []
    for index in np.unique(bins):
        in_bin = bins == index
        score_range = f"{index / CALIBRATION_BIN_COUNT:.1f} to {(index + 1) / CALIBRATION_BIN_COUNT:.1f}"
        rows.append([score_range, in_bin.sum(), frames.score[in_bin].mean(), is_correct[in_bin].mean()])
    print(
        tabulate(rows, ["score", "frames", "mean score", f"IoU >= {ACCURATE_IOU}"], "github", floatfmt=".2f"),
        end="\n\n",
    )
    print(f"expected calibration error: {np.abs(np.bincount(bins, frames.score - is_correct)).sum() / len(bins):.3f}\n")


def print_timing(frames: Trace) -> None:
    median = np.nanmedian(frames.cpu_seconds[~frames.lost])
    tail, maximum = np.nanpercentile(frames.cpu_seconds, [99.9, 100]) / median
    print(f"update: median {median * 1e3:.2f} ms; 99.9th percentile {tail:.1f} times that, maximum {maximum:.1f} times")


def main(argv: list[str]) -> None:
    datasets = {name: list(tftrack.datasets.load(name)) for name in argv[1:]}
    sequences = [sequence for dataset in datasets.values() for sequence in dataset]
    if len(sequences) < 2:
        raise InputError(f"expected data sets, as KIND:PATH, with at least 2 videos in total, got {len(sequences)}")
    if unknown := set(PARTS.value) - set(PART_NAMES):
        raise InputError(f"--parts must be among {', '.join(PART_NAMES)}, got {unknown.pop()!r}")
    cv2.setNumThreads(1)
    tracker, local_tracker = (
        tftrack.Tracker(MODEL.value, settings=parse_settings(SET.value), search=search) for search in (True, False)
    )
    clip_traces: dict[str, dict[str, Trace]] = defaultdict(dict)
    canvas_traces: dict[str, dict[str, Trace]] = defaultdict(dict)
    plain_traces = {}
    video = Video.read(sequences[-1 - SEED.value % (len(sequences) - 1)])
    for index, sequence in enumerate(tqdm(sequences, disable=None, leave=False)):
        other, video, seed = video, Video.read(sequence), [SEED.value, index]
        for scenario, generate_clip in SCENARIOS.items() if "clips" in PARTS.value else ():
            frames, name = generate_clip(video, other, np.random.default_rng(seed)), f"{scenario} {sequence.name}"
            clip_traces[scenario][name] = track_clip(tracker, frames, sequence.upright, name)
        for size in CANVAS_SIZES if "large" in PARTS.value else ():
            frames = generate_cut_on_canvas(video, other, np.random.default_rng(seed), size, CANVAS_FINAL_FRAMES)
            group = f"in {size[0]}x{size[1]}"
            name = f"{group} {sequence.name}"
            canvas_traces[group][name] = track_clip(tracker, frames, sequence.upright, name, stop_at_redetection=True)
        if "plain" in PARTS.value:
            plain_traces[sequence] = track_plain_video([tracker, local_tracker], sequence)

    median_side = np.median([abs(compute_signed_area(sequence.polygons[0])) ** 0.5 for sequence in sequences])
    print(f"median target size: {median_side:.0f} px\n")
    if clip_traces or canvas_traces:
        print_clip_table(clip_traces | canvas_traces)
    if plain_traces:
        print_plain_table(datasets, plain_traces)
    all_traces = [trace for traces in clip_traces.values() for trace in traces.values()]
    if all_traces := all_traces + [traces[0] for traces in plain_traces.values()]:
        print_calibration(Trace.concatenate(all_traces))
        print_timing(Trace.concatenate(all_traces))


if __name__ == "__main__":
    run_program(main)
