import numpy as np
import pytest

from tftrack.datasets import AnnotatedSequence
from tftrack.evaluation import Scores
from tftrack.evaluation.benchmark import ToolkitRules
from tftrack.evaluation.metrics import (
    ONE_PASS_METRICS,
    SPEED_METRICS,
    Metric,
    compute_one_pass_statistics,
    compute_reset_statistics,
    compute_speed_statistics,
)
from tftrack.evaluation.trajectory import FrameStatus, Trajectory
from tftrack.regions import box_to_polygon

BOX, MISSING = (0, 0, 100, 50), (np.nan,) * 4


def make_sequence(boxes):
    return AnnotatedSequence("a", box_to_polygon(boxes))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [(ToolkitRules(), 2 / 3), (ToolkitRules(absent_is_miss=True), 2 / 4), (ToolkitRules(repeats_last_box=True), 3 / 3)],
)
def test_one_pass_statistics_apply_toolkit_rules(rules, expected):
    trajectory = Trajectory(box_to_polygon([MISSING, BOX, BOX, MISSING]))
    statistics = compute_one_pass_statistics(make_sequence([BOX, MISSING, BOX, BOX]), [trajectory], rules)
    metrics = Scores({"a": statistics}, ONE_PASS_METRICS).metrics()
    assert (metrics["precision"], metrics["success_auc"]) == pytest.approx((expected, expected * 20 / 21))


def test_one_pass_thresholds_are_exclusive_for_iou_and_inclusive_for_distance():
    trajectory = Trajectory(box_to_polygon([BOX, (0, 0, 50, 50), (20, 0, 100, 50), (0, 20, 100, 50)]))
    statistics = compute_one_pass_statistics(make_sequence([BOX] * 4), [trajectory], ToolkitRules())
    assert statistics["success"].numerator[9:11].tolist() == [3 / 4, 2 / 4]
    assert statistics["precision"].numerator[19:21].tolist() == [1 / 4, 3 / 4]
    assert statistics["normalized_precision"].numerator[[19, 20, 25, 40]].tolist() == [1 / 4, 2 / 4, 3 / 4, 1]


def test_expected_overlap_pads_only_failed_segments():
    statuses = np.array([1, 3, 3, 2, 0, 0, 0, 0, 1, 3, 3, 3, 3])
    polygons = box_to_polygon([(0, 0, 50, 50)] * 8 + [BOX] * 5)
    polygons[statuses != FrameStatus.TRACKED] = np.nan
    statistics = compute_reset_statistics(make_sequence([BOX] * 13), [Trajectory(polygons, statuses=statuses)])
    scores = Scores({"a": statistics}, {"eao": Metric("EAO", "expected_overlap", range(4, 6))})
    np.testing.assert_allclose(scores.compute_curve("expected_overlap")[:6], [1, 3 / 4, 3 / 4, 2 / 3, 5 / 8, 1 / 5])
    assert scores.metrics()["eao"] == pytest.approx((5 / 8 + 1 / 5) / 2)


def test_speed_statistics_exclude_untimed_frames():
    trajectory = Trajectory(box_to_polygon([BOX] * 4), seconds=np.array([0.3, np.nan, 0, 0.1]))
    scores = Scores({"a": compute_speed_statistics(trajectory, filter_seconds=0.5)}, SPEED_METRICS)
    assert scores.metrics() == pytest.approx({"fps": 5, "efo": 2.5})
