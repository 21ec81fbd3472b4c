import shutil

import numpy as np
import pytest
from fake_trackers import StaticTracker, ThresholdTracker

from tftrack.evaluation import Benchmark, Scores, evaluate, run, score
from tftrack.evaluation.metrics import Metric, Ratio
from tftrack.evaluation.report import write_report
from tftrack.evaluation.scores import compute_mean_interval


def test_intervals_match_standard_error():
    values = np.random.default_rng(1).normal(0.5, 0.1, 200)
    scores = Scores({str(row): {"x": Ratio(value)} for row, value in enumerate(values)}, {"x": Metric("X", "x")})
    margin = 1.96 * values.std() / np.sqrt(len(values))
    assert scores.intervals()["x"] == pytest.approx((values.mean() - margin, values.mean() + margin), abs=0.001)


def test_mean_interval_weights_strata_equally():
    rng = np.random.default_rng(0)
    strata = [rng.normal(0, 1, 100), rng.normal(1, 1, 900)]
    mean = np.mean([values.mean() for values in strata])
    margin = 1.96 * np.sqrt(sum(values.var() / len(values) for values in strata)) / 2
    assert compute_mean_interval(strata) == pytest.approx((mean - margin, mean + margin), abs=0.01)


def copy_with_sparse_labels(square_clips, directory, indices):
    clip = shutil.copytree(square_clips / "moving", directory / "moving")
    rows = [f"{index},{5 + index},8,10,10\n" for index in indices]
    (clip / "groundtruth.txt").write_text("frame,x,y,w,h\n" + "".join(rows))
    return clip


@pytest.mark.parametrize("first_index", [0, 3])
def test_score_excludes_unlabeled_frames(first_index, square_clips, tmp_path):
    clip = copy_with_sparse_labels(square_clips, tmp_path, first_index + np.array([0, 5, 20, 30]))
    benchmark = Benchmark.load(f"folder:{clip}")
    run(benchmark, StaticTracker, tmp_path / "results")
    [tracker] = write_report(benchmark, {"static": tmp_path / "results"}, tmp_path / "report")
    # The IoUs are 1, 1/3, 0 and 0, which exceed 20, 7, 0 and 0 of the 21 thresholds.
    assert tracker.scores.metrics()["success_auc"] == pytest.approx((20 + 7) / (4 * 21))
    assert tracker.scores.metrics()["precision"] == 3 / 4


@pytest.mark.parametrize(("protocol", "key"), [("sre", "precision"), ("tre", "precision"), ("reset", "accuracy")])
def test_every_protocol_accepts_sparse_labels(protocol, key, square_clips, tmp_path):
    clip = copy_with_sparse_labels(square_clips, tmp_path, [3, 13, 23, 33])
    assert evaluate(ThresholdTracker(), f"folder:{clip}", protocol)[key] == 1


def test_score_accepts_results_beyond_last_sparse_label_without_frames(square_clips, tmp_path):
    clip = copy_with_sparse_labels(square_clips, tmp_path, [0, 10, 20])
    run(Benchmark.load(f"folder:{clip}"), ThresholdTracker, tmp_path / "results")
    for path in clip.glob("*.png"):
        path.unlink()
    metrics = score(Benchmark.load(f"folder:{clip}"), tmp_path / "results").metrics()
    assert metrics["success_auc"] == pytest.approx(20 / 21)
