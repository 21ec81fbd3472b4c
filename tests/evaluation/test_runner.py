from dataclasses import replace
from types import SimpleNamespace

import pytest
from fake_trackers import ThresholdTracker

from tftrack.evaluation import Benchmark, run, runner
from tftrack.evaluation.runner import run_model


@pytest.fixture
def benchmark(square_clips):
    return Benchmark.load(f"folder:{square_clips}")


def test_run_gives_same_results_with_several_workers(benchmark, tmp_path):
    for workers in (1, 2):
        run(benchmark, ThresholdTracker, tmp_path / str(workers), workers)
    for name in ("static.txt", "moving.txt"):
        assert (tmp_path / "2" / name).read_text() == (tmp_path / "1" / name).read_text()


@pytest.mark.parametrize(("platform", "expected"), [("win32", 61), ("linux", 64)])
def test_run_limits_workers_on_windows(platform, expected, benchmark, tmp_path, monkeypatch):
    worker_counts = []
    monkeypatch.setattr(runner, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(runner, "_run_in_processes", lambda *arguments: worker_counts.append(arguments[-1]) or [])
    run(replace(benchmark, sequences=benchmark.sequences * 50), ThresholdTracker, tmp_path, workers=64)
    assert worker_counts == [expected]


@pytest.mark.parametrize(
    ("model", "settings", "expected_directory"),
    [
        ("agrcnn_mobile", {}, "results"),
        ("agrcnn_mobile", {"scale_rate": 0.1}, "results.old1"),
        ("igtrack_mobile", {}, "results.old1"),
    ],
)
def test_run_model_resumes_same_run_and_archives_another(model, settings, expected_directory, benchmark, tmp_path):
    results = tmp_path / "results"
    run_model(benchmark, "agrcnn_mobile", {}, results)
    (results / "moving.txt").unlink()
    (results / "static.txt").write_text("first run")
    run_model(benchmark, model, settings, results)
    assert [path.parent.name for path in tmp_path.glob("*/static.txt") if path.read_text() == "first run"] == [
        expected_directory
    ]
    assert (results / "moving.txt").is_file() and (results / "static.txt").is_file()


@pytest.mark.parametrize(("initial", "later"), ["01", "10"])
def test_run_model_resumes_with_initial_graph(initial, later, benchmark, tmp_path, monkeypatch, caplog):
    def track_moving_clip(eight_bit, results):
        monkeypatch.setenv("TFTRACK_EIGHT_BIT", eight_bit)
        (results / "moving.txt").unlink(missing_ok=True)
        run_model(benchmark, "agrcnn_mobile", {}, results)
        return (results / "moving.txt").read_text()

    expected = track_moving_clip(initial, tmp_path / "resumed")
    assert track_moving_clip(later, tmp_path / "fresh") != expected
    assert track_moving_clip(later, tmp_path / "resumed") == expected
    assert f"started with the {'int8' if initial == '1' else 'float'} graph" in caplog.text
