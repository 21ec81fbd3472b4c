import json
import subprocess
import sys

import pytest

from tftrack.atomic import lock_output


def run_command(*arguments):
    """Runs tftrack-eval, and asserts that it does not import TensorFlow."""
    command = [sys.executable, "-X", "importtime", "-m", "tftrack.cli.evaluate", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "tensorflow" not in process.stderr
    process.stderr = "".join(line for line in process.stderr.splitlines(True) if not line.startswith("import time"))
    return process


def assert_error(process, expected_message):
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1), process.stderr
    assert expected_message in process.stderr


def read_json(path):
    return json.loads(path.read_text())


def test_evaluate_ranks_published_results(extract_archive, tmp_path):
    otb = extract_archive("reference.tar.gz") / "otb100"
    results = f"--results={otb}/results/SiamFC/,{otb}/results/SiamRPN++"
    process = run_command(f"--dataset=otb100:{otb}", results, f"--output={tmp_path}")
    assert process.stdout.splitlines()[1].split()[:3] == ["SiamRPN++", "0.696", "0.905"]
    assert list(read_json(tmp_path / "metrics.json")) == ["SiamRPN++", "SiamFC"]
    assert len(read_json(tmp_path / "details.json")["SiamFC"]["attributes"]) == 11
    assert (tmp_path / "plots/success_by_attribute.svg").is_file()


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ([], "--model=NAME or --results=DIR"),
        (["--results={0}", "--model=agrcnn_mobile"], "no results for 2 of 2"),
        (["--results={0}/static,{0}/moving/../static"], "two trackers are named static"),
        (["--results={0}", "--set=window=1"], "cannot change --results"),
        (["--model=agrcnn_mobile", "--set=unknown_setting=1"], "unknown_setting"),
    ],
)
def test_evaluate_rejects_invalid_input_without_writing(flags, expected_message, square_clips, tmp_path):
    flags = [flag.format(square_clips) for flag in flags]
    process = run_command(f"--dataset=folder:{square_clips}", f"--output={tmp_path / 'report'}", *flags)
    assert_error(process, expected_message)
    assert not (tmp_path / "report").exists()


def test_evaluate_rejects_locked_output(square_clips, tmp_path):
    with lock_output(tmp_path, is_directory=True):
        process = run_command(f"--dataset=folder:{square_clips}", "--model=agrcnn_mobile", f"--output={tmp_path}")
    assert_error(process, "locked by another run")
    assert not list(tmp_path.iterdir())


def test_evaluate_replaces_unrelated_report_only_with_overwrite(square_clips, tmp_path):
    flags = [f"--dataset=folder:{square_clips}", "--model=agrcnn_mobile", f"--output={tmp_path}", "--workers=1"]
    (tmp_path / "report.html").write_text("unrelated")
    assert_error(run_command(*flags), "pass --overwrite")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["unrelated"]
    assert run_command(*flags, "--overwrite").returncode == 0
    assert "agrcnn_mobile" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_evaluate_runs_model_and_restarts_with_other_settings(extract_archive, tmp_path):
    published = extract_archive("reference.tar.gz") / "otb100/results/SiamFC"
    flags = [f"--dataset=otb:{extract_archive('layouts.tar.gz')}/otb", "--model=agrcnn_mobile", f"--output={tmp_path}"]
    run_command(*flags, f"--results={published}", "--workers=2")
    metrics = read_json(tmp_path / "metrics.json")
    assert min(metrics[name]["success_auc"] for name in ("agrcnn_mobile", "SiamFC")) > 0.4
    first_result = (tmp_path / "results/agrcnn_mobile/Crossing.txt").read_text()

    process = run_command(*flags, "--set=scale_rate=0", "--workers=1")
    assert process.returncode == 0 and "moved to" in process.stderr
    assert (tmp_path / "results/agrcnn_mobile.old1/Crossing.txt").read_text() == first_result
    assert (tmp_path / "results/agrcnn_mobile/Crossing.txt").read_text() != first_result
