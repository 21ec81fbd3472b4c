"""Trains and scores the rows of both papers' ablations, and prints the tables of docs/ablations.md.

  python tools/ablations.py folder:dev/upright folder:dev/rotated folder:dev/sports [--tables=agrcnn,siamese,motion]

Run it from the repository's root. A flag of tftrack-train, such as --epochs=50, applies to every row. Models and
scores that exist in --output are reused, so use another directory for other training settings.
"""

import dataclasses
import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import flags
from joint_training import Recipe, get_training_flags, train_jointly
from tabulate import tabulate
from tqdm import tqdm

from tftrack import Tracker
from tftrack.atomic import atomic_open
from tftrack.cli.program import run_program
from tftrack.datasets import AnnotatedSequence
from tftrack.errors import InputError
from tftrack.evaluation import Benchmark
from tftrack.evaluation.benchmark import Protocol
from tftrack.evaluation.metrics import (
    ONE_PASS_METRICS,
    POOLED_METRICS,
    RESET_METRICS,
    compute_one_pass_statistics,
    compute_reset_statistics,
)
from tftrack.evaluation.protocols import run_protocol
from tftrack.evaluation.scores import Scores, compute_mean_interval
from tftrack.evaluation.trackers import TrackerLike
from tftrack.evaluation.trajectory import FrameStatus

FLAGFILE_DIRECTORY = Path("experiments/ablations")
METRICS = ONE_PASS_METRICS | {"sr75": POOLED_METRICS["sr75"]} | RESET_METRICS


class Table(NamedTuple):
    """An ablation. A row is named after its flagfile in `family`, and maps to the row that it is compared with."""

    family: str
    baseline_rows: dict[str, str | None]
    metric_keys: tuple[str, ...]


_AGRCNN_ROWS = {
    "1_box": None,
    "2_affine": "1_box",
    "3_both": "2_affine",
    "4_affine_nms": "3_both",
    "5_three_pools": "3_both",
    "6_paper": "5_three_pools",
}
_IGTRACK_METRICS = ("success_auc", "sr75", "accuracy", "failures")
TABLES = {
    "agrcnn": Table("agrcnn", _AGRCNN_ROWS, ("success_auc", "precision")),
    "siamese": Table("siamese", {"siamrpnpp": None, "igtrack": "siamrpnpp", "penalty": "igtrack"}, _IGTRACK_METRICS),
    "motion": Table(
        "siamese", {"igtrack": None, "constant_velocity": "igtrack", "recurrent": "constant_velocity"}, _IGTRACK_METRICS
    ),
}

TABLE_NAMES = flags.DEFINE_list("tables", ["agrcnn", "siamese"], f"The tables to compute, among {', '.join(TABLES)}.")
SEEDS = flags.DEFINE_list("seeds", ["0", "1"], "Each row is trained once per seed, and its scores are averaged.")
OUTPUT = flags.DEFINE_string("output", "runs/ablations", "The directory for models and scores.")

#: Each video's metrics by key.
VideoScores = list[dict[str, float]]


class DecodedFrames(list[np.ndarray]):
    """A frame reader on decoded frames, so that all rows share one decoding of a video."""

    read_frame = list.__getitem__


def main(argv: list[str]) -> None:
    if not argv[1:]:
        raise InputError("expected at least one data set, as KIND:PATH")
    if unknown := set(TABLE_NAMES.value) - set(TABLES):
        raise InputError(f"--tables must be among {', '.join(TABLES)}, got {unknown.pop()!r}")
    benchmarks, training_flags = [Benchmark.load(spec, "ope") for spec in argv[1:]], get_training_flags()
    for table in map(TABLES.__getitem__, TABLE_NAMES.value):
        scores = defaultdict(list)
        for seed in SEEDS.value:
            overrides = [*training_flags, f"--seed={seed}"]
            recipes = read_recipes(table, Path(OUTPUT.value, f"seed{seed}"), overrides)
            train_models(recipes)
            by_benchmark = [
                evaluate_models(list(recipes), each, "failures" in table.metric_keys) for each in benchmarks
            ]
            for directory in recipes:
                scores[directory.name].append([video for each in by_benchmark for video in each[directory]])
        print(format_tables(table, scores, benchmarks), end="\n\n", flush=True)


def read_recipes(table: Table, directory: Path, overrides: list[str]) -> dict[Path, Recipe]:
    """Returns each row's recipe, by its model directory under `directory`."""
    flagfiles = {row: FLAGFILE_DIRECTORY / table.family / f"{row}.flags" for row in table.baseline_rows}
    return {directory / row: Recipe.read(flagfile, overrides) for row, flagfile in flagfiles.items()}


def train_models(recipes: dict[Path, Recipe]) -> None:
    """Saves a model in each directory that lacks one. Recipes that differ only in `nms` share their weights."""
    first_directories: dict[tuple[Any, ...], Path] = {}
    groups: dict[tuple[Any, ...], dict[Path, Recipe]] = defaultdict(dict)
    weight_sources = {}
    for directory, recipe in recipes.items():
        trained_fields = tuple(item for item in dataclasses.asdict(recipe.model).items() if item[0] != "nms")
        source_directory = first_directories.setdefault((recipe.group_key, trained_fields), directory)
        if (directory / "config.json").exists():
            continue
        if source_directory == directory:
            groups[recipe.group_key][directory] = recipe
        else:
            weight_sources[directory] = source_directory
    for group in groups.values():
        for directory, model in train_jointly(group).items():
            model.save_to_preset(directory)
    for directory, source_directory in weight_sources.items():
        recipe = recipes[directory]
        recipe.architecture.from_preset(source_directory, nms=recipe.model.nms).save_to_preset(directory)


def evaluate_models(directories: list[Path], benchmark: Benchmark, with_resets: bool) -> dict[Path, VideoScores]:
    """Returns each model's scores, which it stores in the model's directory and reuses."""
    paths = {directory: directory / f"scores-{benchmark.compute_fingerprint()[:12]}.json" for directory in directories}
    trackers = {directory: Tracker(directory) for directory, path in paths.items() if not path.exists()}
    scores: dict[Path, VideoScores] = {directory: [] for directory in trackers}
    for sequence in tqdm(benchmark.sequences if trackers else (), benchmark.title, unit="video", disable=None):
        decoded = dataclasses.replace(sequence, frame_reader=DecodedFrames(sequence.frames()))
        for directory, tracker in trackers.items():
            scores[directory].append(evaluate_video(tracker, decoded, benchmark, with_resets))
    for directory, videos in scores.items():
        with atomic_open(paths[directory]) as file:
            json.dump(videos, file)
    return {directory: json.loads(path.read_bytes()) for directory, path in paths.items()}


def evaluate_video(
    tracker: TrackerLike, sequence: AnnotatedSequence, benchmark: Benchmark, with_resets: bool
) -> dict[str, float]:
    """Returns the metrics of one pass and, `with_resets`, those of VOT's reset protocol."""
    statistics, one_pass = {}, []
    if with_resets:
        (trajectory,) = run_protocol(tracker, sequence, Protocol.RESET)
        statistics = compute_reset_statistics(sequence, [trajectory])
        if np.isin(trajectory.statuses, (FrameStatus.INITIALIZED, FrameStatus.TRACKED)).all():
            one_pass = [trajectory]  # Without a failure, both protocols run the same pass.
    one_pass = one_pass or run_protocol(tracker, sequence, Protocol.OPE)
    statistics |= compute_one_pass_statistics(sequence, one_pass, benchmark.rules)
    return Scores({sequence.name: statistics}, METRICS).metrics()


def format_tables(table: Table, scores: dict[str, list[VideoScores]], benchmarks: list[Benchmark]) -> str:
    """Formats the rows' scores and their gains as two Markdown tables. `scores` has one list per row and seed."""
    # Each array is (seeds, videos). A total is the mean times the number of videos.
    values = {
        (row, key): np.array([[video[key] for video in videos] for videos in by_seed])
        * (len(by_seed[0]) if METRICS[key].is_total else 1)
        for row, by_seed in scores.items()
        for key in table.metric_keys
    }
    benchmark_ends = np.cumsum([len(benchmark.sequences) for benchmark in benchmarks])[:-1]
    score_lines, gain_lines = [], []
    for row, baseline in table.baseline_rows.items():
        aucs = [f"{each.mean():.3f}" for each in np.split(values[row, "success_auc"], benchmark_ends, 1)]
        by_seed = (format_seeds(values[row, key], METRICS[key].decimals) for key in table.metric_keys)
        score_lines.append([f"`{row}`", *aucs, *by_seed])
        if baseline:
            gains = (
                format_gain(values[row, key] - values[baseline, key], METRICS[key].decimals)
                for key in table.metric_keys
            )
            gain_lines.append([f"`{row}`", f"`{baseline}`", *gains])
    titles = [METRICS[key].title for key in table.metric_keys]
    score_headers = ["Row", *(f"AUC, {benchmark.spec.root.name}" for benchmark in benchmarks), *titles]
    return "\n\n".join(
        tabulate(lines, headers, "github", disable_numparse=True)
        for lines, headers in ((score_lines, score_headers), (gain_lines, ["Gain of", "Over", *titles]))
    )


def format_seeds(values: np.ndarray, decimals: int) -> str:
    """Formats each seed's mean over videos. Accuracy is undefined on a video that always fails during the burn-in."""
    return ", ".join(f"{mean:.{decimals}f}" for mean in np.nanmean(values, 1))


def format_gain(differences: np.ndarray, decimals: int) -> str:
    """Formats the mean of (seeds, videos) `differences`, with its bootstrap interval over videos."""
    by_video = differences.mean(0)
    by_video = by_video[np.isfinite(by_video)]
    mean, low, high = (f"{value:+.{decimals}f}" for value in (by_video.mean(), *compute_mean_interval([by_video])))
    return f"{mean} ({low}, {high})"


if __name__ == "__main__":
    run_program(main)
