"""Simulates the review of a few clips, fine-tunes on their tracks, and scores other clips before and after.

    python tools/finetuning_benchmark.py --train_clips=data/thermal/train --test_clips=data/thermal/test

Both directories hold `NAME.mp4` with its labels in `NAME.txt`. The labels of the training clips only provide the first
box and the corrections. Arguments after `--` go to tftrack-train.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
from absl import flags
from tabulate import tabulate

import tftrack
from tftrack.cli.program import run_program
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.evaluation import Benchmark, run, score
from tftrack.io.marks import Mark, write_marks
from tftrack.io.sources import open_source
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline.job import TrackingJob

TRAIN_CLIPS = flags.DEFINE_string("train_clips", None, "The directory of the clips to review.", required=True)
TEST_CLIPS = flags.DEFINE_string("test_clips", None, "The directory of the clips to score.", required=True)
OUTPUT = flags.DEFINE_string("output", "runs/finetuning", "Output directory for the reviewed clips and the model.")
INTERVAL = flags.DEFINE_integer("correction_interval", 30, "The number of labeled frames between corrections.", 1)

FLAGFILE = Path(__file__).parents[1] / "experiments" / "finetune.flags"


def review_clip(sequence: AnnotatedSequence, video_path: Path) -> None:
    """Corrects the track with its labels at regular intervals, and saves the files that tftrack-review would."""
    frame_indices = np.flatnonzero(sequence.present)[:: INTERVAL.value].tolist()
    marks = [Mark("target", sequence.polygons[index], index, backward=True) for index in frame_indices]
    write_marks(video_path.with_suffix(".boxes.csv"), marks)
    TrackingJob(open_source(video_path), marks, OutputPaths(video_path.with_suffix(".track.csv"))).run()


def score_model(benchmark: Benchmark, model: Path | None) -> dict[str, float]:
    """Returns the success AUC of each clip."""
    with tempfile.TemporaryDirectory() as results:
        run(benchmark, lambda: tftrack.Tracker(model), results)
        metrics = score(benchmark, results).compute_sequence_metrics()
    return {name: values["success_auc"] for name, values in metrics.items()}


def main(argv: list[str]) -> None:
    clip_directory, model_directory = Path(OUTPUT.value) / "clips", Path(OUTPUT.value) / "model"
    clip_directory.mkdir(parents=True, exist_ok=True)
    for sequence in tftrack.datasets.load(f"folder:{TRAIN_CLIPS.value}"):
        review_clip(sequence, Path(shutil.copy(Path(TRAIN_CLIPS.value) / f"{sequence.name}.mp4", clip_directory)))
    command = [sys.executable, "-m", "tftrack.cli.train", f"--flagfile={FLAGFILE}", "--nosaved_model"]
    command += [f"--train_data=folder:{clip_directory}", f"--model_dir={model_directory}", *argv[1:]]
    subprocess.run(command, check=True, stdout=sys.stderr)
    benchmark = Benchmark.load(f"folder:{TEST_CLIPS.value}")
    before, after = (score_model(benchmark, model) for model in (None, model_directory))
    rows = [(name, before[name], after[name]) for name in before]
    rows.append(("Mean", fmean(before.values()), fmean(after.values())))
    print(tabulate(rows, ("Clip", "Success AUC before", "After"), "github", floatfmt=".3f"))


if __name__ == "__main__":
    run_program(main)
