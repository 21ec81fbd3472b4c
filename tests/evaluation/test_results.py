import shutil
import struct
import zipfile

import numpy as np
import pytest
from fake_trackers import StaticTracker, ThresholdTracker

from tftrack.errors import InputError
from tftrack.evaluation import Benchmark, run, score
from tftrack.evaluation.results import ResultsDirectory


@pytest.mark.parametrize(
    ("sequence", "annotation_count", "file_name", "row_count"),
    [
        ("Jogging-1", 3, "Jogging.1.txt", 3),
        ("Jogging-1", 3, "jogging_1.TXT", 3),
        ("Human4-2", 3, "Human4.txt", 3),
        ("Deer", 3, "Deer/Deer_001.txt", 3),
        ("Tiger1", 354, "Tiger1.txt", 349),
        ("Tiger1", 354, "Tiger1.txt", 354),
    ],
)
def test_score_accepts_other_toolkits_names_and_lengths(sequence, annotation_count, file_name, row_count, tmp_path):
    boxes = [(1 + 50 * index, 1, 9, 9) for index in range(annotation_count)]
    for path, content in (
        (f"otb/{sequence}/groundtruth_rect.txt", boxes),
        (f"results/{file_name}", boxes[-row_count:]),
    ):
        (tmp_path / path).parent.mkdir(parents=True)
        np.savetxt(tmp_path / path, content, delimiter="\t")
    metrics = score(Benchmark.load(f"otb:{tmp_path / 'otb'}"), tmp_path / "results").metrics()
    assert metrics["success_auc"] == pytest.approx(20 / 21)


@pytest.mark.parametrize(("protocol", "start_indices"), [("ope", [0]), ("sre", [0] * 12), ("tre", range(20))])
def test_score_reads_matlab_results(protocol, start_indices, square_clips, tmp_path):
    scipy_io = pytest.importorskip("scipy.io")
    ground_truth = np.loadtxt(square_clips / "moving/groundtruth.txt", delimiter=",")
    benchmark = Benchmark.load(f"folder:{square_clips}/moving", protocol)
    (directory := tmp_path / "my_net").mkdir()
    passes = np.array([{"type": "rect", "res": ground_truth[start:]} for start in start_indices])
    scipy_io.savemat(directory / "Moving_my_net.mat", {"results": passes})
    assert score(benchmark, directory).metrics()["success_auc"] == pytest.approx(20 / 21)
    scipy_io.savemat(directory / "Moving_my_net.mat", {"results": {"type": "ivtAff", "res": ground_truth}})
    with pytest.raises(InputError, match="got type ivtAff"):
        score(benchmark, directory)


def test_score_reads_vot_binary_results(square_clips, tmp_path):
    benchmark, directory = Benchmark.load(f"folder:{square_clips}/static", "reset"), tmp_path / "baseline/static"
    directory.mkdir(parents=True)
    box, diamond = struct.pack("<B4f", 1, 5, 8, 10, 10), struct.pack("<BH8f", 2, 4, 10, 8, 15, 13, 10, 18, 5, 13)
    content = struct.pack("<hIBI", 1, 40, 0, 1) + box * 24 + diamond * 15
    (directory / "static_001.bin").write_bytes(content)
    assert score(benchmark, tmp_path).metrics()["accuracy"] == pytest.approx(0.75)
    (directory / "static_001.bin").write_bytes(content[:-3])
    with pytest.raises(InputError, match="truncated"):
        score(benchmark, tmp_path)


@pytest.mark.parametrize(
    ("header", "row_format"),
    [
        ("xmin,ymin,xmax,ymax", "{x},8,{right},18"),
        ("frame;w;h;x;y", "{index};10,0;10,0;{x};8"),
        ("frame,time,target,x,y,w,h,score,lost", "{index},0.0,0,{x},8,10,10,0.1,1"),
    ],
)
def test_score_honors_result_header(header, row_format, square_clips, tmp_path):
    rows = [row_format.format(index=index, x=5 + index, right=15 + index) for index in range(40)]
    (tmp_path / "moving.csv").write_text("\n".join([header, *rows]))
    metrics = score(Benchmark.load(f"folder:{square_clips}/moving"), tmp_path).metrics()
    assert metrics["success_auc"] == pytest.approx(20 / 21)


def test_run_writes_otb_results_1_based(square_clips, tmp_path):
    shutil.copytree(square_clips / "static", tmp_path / "otb/Static/img")
    (tmp_path / "otb/Static/groundtruth_rect.txt").write_text("6,9,10,10\n" * 40)
    run(Benchmark.load(f"otb:{tmp_path / 'otb'}"), ThresholdTracker, tmp_path / "results")
    assert np.loadtxt(tmp_path / "results/Static.txt", delimiter=",").tolist() == [[6, 9, 10, 10]] * 40


@pytest.mark.parametrize(
    ("protocol", "file_name", "text", "expected_error"),
    [
        ("ope", "moving.txt", None, "no results for 1 of 2 sequences: expected moving.txt"),
        ("ope", "moving.txt", "1,1,5,5\n" * 39, "39 rows, but moving has 40"),
        ("ope", "moving.txt", "1,1,5,5\n" * 41, "41 rows, but moving has 40"),
        ("ope", "moving.txt", "", "0 rows"),
        ("ope", "moving.csv", "1,1,5,5\n" * 40, "keep one"),
        ("sre", "sre/moving/moving_007.txt", None, "11 passes over moving, expected 12"),
        ("reset", "baseline/moving/moving_001.txt", "1,1,5,5\n" * 40, "has no initialization"),
        (
            "reset",
            "baseline/moving/moving_001.txt",
            "1\n" + "7\n" * 39,
            "row 2 must be a region or a code 0, 1 or 2, got 7",
        ),
    ],
)
def test_score_rejects_invalid_results(protocol, file_name, text, expected_error, square_clips, tmp_path):
    benchmark = Benchmark.load(f"folder:{square_clips}", protocol)
    run(benchmark, StaticTracker, tmp_path)
    if text is None:
        (tmp_path / file_name).unlink()
    else:
        (tmp_path / file_name).write_text(text)
    with pytest.raises(InputError, match=expected_error):
        score(benchmark, tmp_path)


def test_got10k_test_split_has_submission_and_only_speed(extract_archive, tmp_path):
    benchmark, name = Benchmark.load(f"got10k:{extract_archive('layouts.tar.gz') / 'got10k'}"), "GOT-10k_Test_000001"
    run(benchmark, StaticTracker, tmp_path / "static")
    assert list(score(benchmark, tmp_path / "static").metrics()) == ["fps"]
    ResultsDirectory(tmp_path / "static", benchmark).write_submission(tmp_path / "static.zip")
    with zipfile.ZipFile(tmp_path / "static.zip") as archive:
        boxes, seconds = (
            np.loadtxt(archive.open(f"{name}/{name}_{suffix}.txt"), delimiter=",") for suffix in ("001", "time")
        )
    assert (boxes.tolist(), seconds.shape) == ([[395, 340, 532, 407]] * 8, (8,))
