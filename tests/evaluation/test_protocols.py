from types import SimpleNamespace

import numpy as np
import pytest
from fake_trackers import StaticTracker, ThresholdTracker

from tftrack.errors import InputError
from tftrack.evaluation import Benchmark, BoxTracker, evaluate, run, score
from tftrack.evaluation.protocols import perturb_box


def make_constant_tracker(prediction):
    return SimpleNamespace(init=lambda *_: None, update=lambda _: prediction)


@pytest.mark.parametrize("protocol", ["ope", "sre", "tre"])
def test_evaluate_gives_exact_tracker_maximum_score(protocol, square_clips):
    metrics = evaluate(ThresholdTracker(), f"folder:{square_clips}", protocol)
    assert (metrics["success_auc"], metrics["precision"]) == pytest.approx((20 / 21, 1))


def test_tre_start_indices_match_otb_toolkit(square_clips):
    evaluate(tracker := StaticTracker(), f"folder:{square_clips / 'moving'}", "tre")
    # MATLAB's [floor(1:21/19:21) 21], converted to 0-based indices.
    assert [box[0] - 5 for box in tracker.initial_regions] == [*range(10), *range(11, 20), 20]


def test_sre_boxes_match_otb_toolkit():
    assert perturb_box(np.array([2.0, 50, 40, 25]), 100, 76).tolist() == [
        [0, 50, 40, 25],
        [6, 50, 40, 25],
        [2, 47, 40, 25],
        [2, 53, 40, 23],
        [0, 48, 44, 27],
        [2, 48, 44, 27],
        [0, 50, 44, 26],
        [2, 50, 44, 26],
        [6, 53, 32, 20],
        [4, 51, 36, 23],
        [0, 49, 44, 27],
        [0, 48, 48, 28],
    ]


def test_reset_protocol_reinitializes_five_frames_after_failure(square_clips, tmp_path):
    benchmark = Benchmark.load(f"vot2016:{square_clips}")
    run(benchmark, StaticTracker, tmp_path)
    rows = (tmp_path / "baseline/moving/moving_001.txt").read_text().split()
    assert "".join(row if len(row) == 1 else "." for row in rows) == "1.........20000" * 2 + "1........."
    metrics = score(benchmark, tmp_path).metrics()
    assert (metrics["failures"], metrics["robustness"], metrics["accuracy"]) == (2, 2.5, 1)


def test_evaluate_selects_box_or_polygon_by_annotation_type(square_clips):
    result = SimpleNamespace(box=(5, 8, 10, 10), polygon=[(10, 8), (15, 13), (10, 18), (5, 13)])
    tracker = make_constant_tracker(result)
    assert evaluate(tracker, f"folder:{square_clips / 'static'}", "reset")["accuracy"] == 1
    assert evaluate(tracker, f"vot2016:{square_clips}")["accuracy"] == pytest.approx(0.5)


def test_evaluate_rejects_invalid_prediction(square_clips):
    with pytest.raises(InputError, match=r"sequence moving: update must return a box.*got \(True,"):
        evaluate(make_constant_tracker((True, (1, 2, 3, 4))), f"folder:{square_clips}")


def test_box_tracker_converts_polygon_to_box_of_equal_area():
    BoxTracker(tracker := StaticTracker()).init(None, np.array([(4.0, 0), (8, 4), (4, 8), (0, 4)]))
    np.testing.assert_allclose(tracker.initial_regions, [[4 - 8**0.5, 4 - 8**0.5, 32**0.5, 32**0.5]])
