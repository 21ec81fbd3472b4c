"""Compares the scores of published results with an independent scorer's values, and with the got10k package."""

import shutil

import numpy as np
import pytest

from tftrack.evaluation import Benchmark, score


@pytest.fixture(scope="module")
def reference(extract_archive):
    return extract_archive("reference.tar.gz")


@pytest.fixture(scope="module")
def got10k():
    return pytest.importorskip("got10k.experiments")


@pytest.mark.parametrize(("tracker", "auc", "precision"), [("SiamRPN++", 0.696, 0.905), ("SiamFC", 0.587, 0.772)])
def test_score_matches_otb100_reference(tracker, auc, precision, reference):
    metrics = score(Benchmark.load(f"otb100:{reference}/otb100"), reference / "otb100/results" / tracker).metrics()
    assert (metrics["success_auc"], metrics["precision"]) == pytest.approx((auc, precision), abs=0.001)


@pytest.mark.parametrize(
    ("tracker", "eao", "accuracy", "failures"),
    [
        ("DeepSRDCF", 0.313, 0.562, 60),
        ("srdcf", 0.282, 0.558, 71),
        ("DSST", 0.169, 0.544, 163),
        ("ncc", 0.079, 0.509, 491),
    ],
)
def test_score_matches_vot2015_reference(tracker, eao, accuracy, failures, reference):
    metrics = score(Benchmark.load(f"vot2015:{reference}/vot2015"), reference / "vot2015/results" / tracker).metrics()
    assert metrics["eao"] == pytest.approx(eao, abs=0.005)
    assert metrics["accuracy"] == pytest.approx(accuracy, abs=0.001)
    assert (metrics["failures"], metrics["robustness"]) == pytest.approx((failures, 100 * failures / 21455))


def test_otb_curves_match_got10k_package(got10k, reference):
    results = reference / "otb100/results/SiamRPN++"
    scores = score(Benchmark.load(f"otb100:{reference}/otb100"), results)
    toolkit = got10k.ExperimentOTB.__new__(got10k.ExperimentOTB)  # Its constructor would download the videos.
    toolkit.nbins_iou, toolkit.nbins_ce = 21, 51
    for name in scores.sequence_names:
        boxes = np.loadtxt(results / f"{name}.txt", delimiter=",")
        rows = (reference / "otb100/sequences" / name / "groundtruth_rect.txt").read_text().replace(",", " ")
        ground_truth = np.loadtxt(rows.splitlines())[-len(boxes) :]  # Drops Tiger1's first five frames.
        boxes[0] = ground_truth[0]
        success, precision = toolkit._calc_curves(*toolkit._calc_metrics(boxes, ground_truth))
        np.testing.assert_allclose(scores.compute_curve("success", [name]), success, atol=1e-9, err_msg=name)
        np.testing.assert_allclose(scores.compute_curve("precision", [name]), precision, atol=1e-9, err_msg=name)


def test_got10k_metrics_match_got10k_package(got10k, square_clips, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    data = shutil.copytree(square_clips, tmp_path / "val")
    (data / "list.txt").write_text("static\nmoving")
    for name in ("static", "moving"):
        for frame in (data / name).glob("*.png"):
            frame.rename(frame.with_suffix(".jpg"))
        (data / name / "meta_info.ini").write_text("[METAINFO]\nresolution: (50, 17)")
        for label in ("cover", "absence", "cut_by_image"):
            np.savetxt(data / name / f"{label}.label", rng.integers(0, 4, 40), "%d")
        (results := tmp_path / "GOT-10k/noisy" / name).mkdir(parents=True)
        np.savetxt(results / f"{name}_time.txt", np.full((40, 3), 0.01), delimiter=",")
        for repetition in (1, 2, 3):
            boxes = np.loadtxt(data / name / "groundtruth.txt", delimiter=",") + rng.normal(0, 2, (40, 4))
            np.savetxt(results / f"{name}_00{repetition}.txt", boxes, delimiter=",")
    toolkit = got10k.ExperimentGOT10k(str(tmp_path), "val", str(tmp_path), str(tmp_path / "reports"))
    monkeypatch.setattr(toolkit, "plot_curves", lambda *_: None)
    overall = toolkit.report(["noisy"])["noisy"]["overall"]
    actual = score(Benchmark.load(f"got10k:{tmp_path}"), tmp_path / "GOT-10k/noisy").metrics()
    expected = {
        "ao": overall["ao"],
        "sr50": overall["sr"],
        "sr75": overall["succ_curve"][75],
        "fps": overall["speed_fps"],
    }
    assert actual == pytest.approx(expected)


def test_score_accepts_board_without_unannotated_last_frame(reference, tmp_path):
    benchmark, complete = Benchmark.load(f"otb100:{reference}/otb100"), reference / "otb100/results/SiamFC"
    board = shutil.copytree(complete, tmp_path / "short") / "Board.txt"
    board.write_text("\n".join(board.read_text().splitlines()[:697]))
    assert score(benchmark, board.parent).metrics() == score(benchmark, complete).metrics()
