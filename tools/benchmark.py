"""Compares models and baseline trackers on one thread: success AUC, undetected failures and the time of `update`.

  python tools/benchmark.py folder:dev/upright folder:dev/rotated folder:dev/sports \\
    --variants=reversed_mirrored --peer_weights=DIR

The baselines need their own environment: see docs/evaluation.md. With `--peers=`, any environment works.
"""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from absl import flags
from matplotlib.figure import Figure
from tabulate import tabulate
from tqdm import tqdm

import tftrack
from tftrack.atomic import atomic_open
from tftrack.cli.program import parse_settings, run_program
from tftrack.datasets import AnnotatedSequence
from tftrack.errors import InputError
from tftrack.evaluation import Benchmark, BoxTracker
from tftrack.evaluation.benchmark import ToolkitRules
from tftrack.evaluation.metrics import OFF_TARGET_IOU, compute_one_pass_statistics
from tftrack.evaluation.overlap import compute_iou
from tftrack.evaluation.protocols import run_pass
from tftrack.evaluation.scores import compute_mean_interval
from tftrack.evaluation.trackers import TrackerLike
from tftrack.io.silence import silence_stderr
from tftrack.regions import polygon_to_affine

CLOCKS = {"wall": time.perf_counter, "cpu": time.thread_time}
VARIANT_NAMES = ("jittered", "mirrored", "reversed", "reversed_mirrored")
LOST_SUBSET = "While lost"
MAX_JITTER = 0.05  # Shift and scale change of a jittered initial region, as a fraction of its size.

MODEL = flags.DEFINE_list("model", ["agrcnn_mobile"], "Preset names or model directories.")
SET = flags.DEFINE_multi_string("set", [], "name=value: overrides a tracking setting of every model.")
PEERS = flags.DEFINE_list("peers", ["lightfc", "nano2", "nano3", "vit"], "Any of these, nano2-cv, csrt and kcf.")
PEER_WEIGHTS = flags.DEFINE_string("peer_weights", None, "The directory of the baselines' weights: see peers.py.")
VARIANTS = flags.DEFINE_list("variants", [], f"Passes to average with the forward one: {', '.join(VARIANT_NAMES)}.")
SAVE = flags.DEFINE_string("save", None, "A JSON file for this run's measurements.")
LOAD = flags.DEFINE_list("load", [], "Files from --save. Their trackers are listed first, and are not run again.")
PER_VIDEO = flags.DEFINE_bool("per_video", False, "Also print each video's success AUC.")
PLOT = flags.DEFINE_string("plot", None, "An image file for success AUC against the mean time of update.")
CLOCK = flags.DEFINE_enum("clock", "wall", list(CLOCKS), "cpu excludes the time that other processes use.")


class Clip(NamedTuple):
    """One variant of a video, from its first annotated frame on."""

    ground_truth: AnnotatedSequence
    frames: list[np.ndarray]
    initial_polygon: np.ndarray


class PassResult(NamedTuple):
    """One tracker's result on one clip. The counts are of labeled frames after the first."""

    success_auc: float
    frame_count: int
    undetected_failure_count: int
    lost_count: int


@dataclass
class Measurements:
    """One tracker's `PassResult` for each data set, video and variant, and the duration of each `update`."""

    name: str
    passes: dict[str, dict[str, list[PassResult]]] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    #: The indices in `seconds` of each data set's updates, and of those that report the target lost.
    subsets: dict[str, list[int]] = field(default_factory=dict)

    def add_updates(self, dataset_name: str, seconds: list[float], lost_flags: list[bool]) -> None:
        indices = range(len(self.seconds), len(self.seconds) + len(seconds))
        self.seconds.extend(seconds)
        self.subsets.setdefault(dataset_name, []).extend(indices)
        self.subsets.setdefault(LOST_SUBSET, []).extend(itertools.compress(indices, lost_flags))

    def format_milliseconds(self, subset: str) -> str:
        """Formats the mean and the 99th percentile of a subset of the updates."""
        values = 1000 * np.array(self.seconds)[self.subsets.get(subset, [])]
        return f"{values.mean():.2f} / {np.percentile(values, 99):.2f}" if values.size else "-"

    def compute_video_aucs(self, dataset_name: str) -> np.ndarray:
        return np.array(list(self.passes[dataset_name].values()))[..., 0].mean(1)

    def compute_failure_fractions(self, dataset_name: str) -> np.ndarray:
        """Returns the fractions of frames that are undetected failures, and that are reported lost."""
        _, frame_count, *counts = np.sum(list(self.passes[dataset_name].values()), (0, 1))
        return np.array(counts) / frame_count


class RecordingTracker:
    """Wraps a model or a baseline, and records whether it reports each frame as lost."""

    def __init__(self, name: str, tracker: Any, is_peer: bool = False) -> None:
        self.measurements, self.tracker, self.is_peer = Measurements(name), tracker, is_peer

    def init(self, frame: np.ndarray, region: np.ndarray) -> None:
        self.lost_flags: list[bool] = []
        self.tracker.init(frame, region)

    def update(self, frame: np.ndarray) -> Any:
        prediction = self.tracker.update(frame)
        self.lost_flags.append(getattr(self.tracker if self.is_peer else prediction, "lost", False))
        return prediction


def main(argv: list[str]) -> None:
    if not argv[1:]:
        raise InputError("expected at least one data set, as KIND:PATH")
    if unknown := set(VARIANTS.value) - set(VARIANT_NAMES):
        raise InputError(f"--variants must be among {', '.join(VARIANT_NAMES)}, got {unknown.pop()!r}")
    cv2.setNumThreads(1)
    benchmarks = {each.spec.root.name: each for each in (Benchmark.load(spec, "ope") for spec in argv[1:])}
    if len(benchmarks) < len(argv[1:]):
        raise InputError(f"the data sets' directories must have different names, got {' '.join(argv[1:])}")
    variants = ["forward", *VARIANTS.value]
    video_names = {name: [sequence.name for sequence in each.sequences] for name, each in benchmarks.items()}
    setup = {"videos": video_names, "variants": variants}
    loaded = [each for path in LOAD.value for each in load_measurements(Path(path), setup)]
    trackers = [*create_models(), *create_peers()]
    if not loaded and not trackers:
        raise InputError("expected at least one of --model, --peers and --load")

    videos = [(name, sequence) for name, each in benchmarks.items() for sequence in each.sequences if trackers]
    for video_index, (dataset_name, sequence) in enumerate(tqdm(videos, unit="video", disable=None)):
        for clip in generate_clips(sequence, variants):
            # Rotating the order spreads any drift in the machine's speed over all trackers.
            for tracker in np.roll(trackers, video_index):
                result = measure_pass(tracker, clip, benchmarks[dataset_name].rules, dataset_name)
                tracker.measurements.passes.setdefault(dataset_name, {}).setdefault(sequence.name, []).append(result)
    measured = [tracker.measurements for tracker in trackers]
    if SAVE.value:
        with atomic_open(SAVE.value) as file:
            json.dump({"setup": setup, "trackers": list(map(asdict, measured))}, file)
    print_tables(loaded + measured, video_names)
    if PLOT.value:
        draw_plot(loaded + measured, list(benchmarks)).savefig(PLOT.value, dpi=110)


def create_models() -> Iterator[RecordingTracker]:
    for model in map(tftrack.presets.locate_model, MODEL.value):
        yield RecordingTracker(model.name, tftrack.Tracker(model.path, threads=1, settings=parse_settings(SET.value)))


def create_peers() -> Iterator[RecordingTracker]:
    for name in PEERS.value:
        if not hasattr(cv2, "TrackerCSRT_create"):
            raise InputError("the baselines need opencv-contrib-python-headless; --peers= runs without them")
        import peers

        yield RecordingTracker(name, peers.create_peer(name, PEER_WEIGHTS.value), is_peer=True)


def load_measurements(path: Path, setup: dict[str, Any]) -> list[Measurements]:
    """Reads a file from `--save`, and prefixes each tracker's name with the file's stem."""
    stored = json.loads(path.read_bytes())
    if stored["setup"] != setup:
        raise InputError(f"{path} was measured on other videos, or with other --variants than {setup['variants'][1:]}")
    return [Measurements(**each | {"name": f"{path.stem}/{each['name']}"}) for each in stored["trackers"]]


def generate_clips(sequence: AnnotatedSequence, variants: list[str]) -> Iterator[Clip]:
    decoded_frames = list(sequence.frames())
    for variant in variants:
        frames, polygons, labeled = decoded_frames, sequence.polygons, sequence.labeled
        if "mirrored" in variant:
            frames = [cv2.flip(frame, 1) for frame in frames]
            polygons = polygons[:, [1, 0, 3, 2]] * (-1, 1) + (frames[0].shape[1], 0)
        if "reversed" in variant:
            frames, polygons, labeled = frames[::-1], polygons[::-1], labeled[::-1]
        start = np.isfinite(polygons[:, 0, 0]).argmax()
        initial_polygon = jitter_polygon(polygons[start], sequence.name) if variant == "jittered" else polygons[start]
        labeled_indices = tuple(np.flatnonzero(labeled[start:]))
        ground_truth = AnnotatedSequence(
            sequence.name, polygons[start:], upright=sequence.upright, labeled_indices=labeled_indices
        )
        yield Clip(ground_truth, frames[start:], initial_polygon)


def jitter_polygon(polygon: np.ndarray, seed: str) -> np.ndarray:
    *shift, scale_change = np.random.default_rng(list(seed.encode())).uniform(-MAX_JITTER, MAX_JITTER, 3)
    axes, center = np.split(polygon_to_affine(polygon), [2], axis=1)
    return polygon + scale_change * (polygon - center.T) + axes @ shift


def measure_pass(tracker: RecordingTracker, clip: Clip, rules: ToolkitRules, dataset_name: str) -> PassResult:
    ground_truth = clip.ground_truth
    frames = (cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) if tracker.is_peer else frame for frame in clip.frames)
    adapted: TrackerLike = BoxTracker(tracker) if tracker.is_peer else tracker
    with silence_stderr() if tracker.is_peer else nullcontext():  # ncnn and OpenCV warn on every call.
        trajectory = run_pass(adapted, frames, clip.initial_polygon, ground_truth.upright, clock=CLOCKS[CLOCK.value])
    tracker.measurements.add_updates(dataset_name, trajectory.seconds[1:].tolist(), tracker.lost_flags)
    success_curve = compute_one_pass_statistics(ground_truth, [trajectory], rules)["success"].numerator
    labeled = ground_truth.labeled[1:]
    is_lost = np.array(tracker.lost_flags, bool)[labeled]
    is_off_target = compute_iou(trajectory.polygons, ground_truth.polygons)[1:][labeled] < OFF_TARGET_IOU
    return PassResult(np.mean(success_curve), len(is_lost), int((is_off_target & ~is_lost).sum()), int(is_lost.sum()))


def print_tables(trackers: list[Measurements], video_names: dict[str, list[str]]) -> None:
    dataset_names = list(video_names)
    aucs = [[tracker.compute_video_aucs(name) for name in dataset_names] for tracker in trackers]
    if PER_VIDEO.value:
        labels = [f"{dataset}/{video}" for dataset, videos in video_names.items() for video in videos]
        rows = list(zip(labels, *map(np.concatenate, aucs), strict=True))
        print_table(rows, ["Success AUC", *(tracker.name for tracker in trackers)])

    rows = []
    for tracker, tracker_aucs in zip(trackers, aucs, strict=True):
        means = [values.mean() for values in tracker_aucs]
        seconds = np.array([np.mean(tracker.seconds), *np.percentile(tracker.seconds, [50, 99])])
        rows.append([tracker.name, *means, np.mean(means), *(1000 * seconds)])
    headers = ["Success AUC", *dataset_names, "Mean", "Mean ms", "Median ms", "99th pct. ms"]
    print_table(rows, headers, [".3f"] * (len(headers) - 3) + [".2f"] * 3)

    rows = []
    for tracker, tracker_aucs in zip(trackers[1:], aucs[1:], strict=True):
        differences = list(map(np.subtract, tracker_aucs, aucs[0]))
        rows.append([tracker.name, *(format_gain([each]) for each in differences), format_gain(differences)])
    if rows:
        print_table(rows, [f"Gain over {trackers[0].name} (95%)", *dataset_names, "Mean"])

    rows = [
        [tracker.name, *("{:.1%} / {:.1%}".format(*tracker.compute_failure_fractions(name)) for name in dataset_names)]
        for tracker in trackers
    ]
    print_table(rows, [f"IoU < {OFF_TARGET_IOU} and not lost / lost", *dataset_names])

    subsets = [*dataset_names, LOST_SUBSET]
    rows = [[tracker.name, *map(tracker.format_milliseconds, subsets)] for tracker in trackers]
    print_table(rows, ["Mean / 99th pct. ms", *subsets])


def print_table(rows: list[Any], headers: list[str], number_format: str | list[str] = ".3f") -> None:
    print(tabulate(rows, headers, "github", floatfmt=number_format, disable_numparse=[0]), end="\n\n")


def format_gain(differences: list[np.ndarray]) -> str:
    """Formats the mean over data sets of per-video differences, with its paired bootstrap interval."""
    mean = np.mean([values.mean() for values in differences])
    return "{:+.3f} ({:+.3f}, {:+.3f})".format(mean, *compute_mean_interval(differences))


def draw_plot(trackers: list[Measurements], dataset_names: list[str]) -> Figure:
    figure = Figure((4.2 * len(dataset_names), 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(dataset_names), squeeze=False)[0], dataset_names, strict=True):
        for tracker, marker in zip(trackers, itertools.cycle("oDs^vP"), strict=False):
            point = 1000 * np.mean(tracker.seconds), tracker.compute_video_aucs(name).mean()
            axes.scatter(*point, marker=marker, label=tracker.name)
        axes.set(title=name, xlabel="Mean update on one thread, ms", ylabel="Success AUC", xscale="log")
        axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(trackers), frameon=False)
    return figure


if __name__ == "__main__":
    run_program(main)
