import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The tool defines absl flags, so it runs in a subprocess.
SCRIPT = """
from types import SimpleNamespace
import benchmark
from fake_trackers import StaticTracker, ThresholdTracker

class AlwaysLostTracker(StaticTracker):
    def update(self, frame):
        return SimpleNamespace(box=super().update(frame), lost=True)

trackers = {"exact": ThresholdTracker, "static": StaticTracker, "lost": AlwaysLostTracker}
benchmark.create_models = lambda: [benchmark.RecordingTracker(name, trackers[name]()) for name in benchmark.MODEL.value]
benchmark.run_program(benchmark.main)
"""


def run_benchmark(*arguments):
    """Returns each table as a mapping from its first column to its other cells."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "tools", ROOT / "tests/support"]))}
    command = [sys.executable, "-c", SCRIPT, "--peers=", *arguments]
    tables = subprocess.check_output(command, env=environment, text=True).strip().split("\n\n")
    rows = [[re.split(r"\s*\|\s*", line.strip("| ")) for line in table.splitlines()[2:]] for table in tables]
    return [{name: cells for name, *cells in table} for table in rows]


def test_benchmark_variants_keep_frames_and_labels_aligned(square_clips):
    variants = "--variants=jittered,mirrored,reversed,reversed_mirrored"
    per_video, summary, *_ = run_benchmark(f"folder:{square_clips}", "--model=exact", "--per_video", variants)
    assert per_video[f"{square_clips.name}/moving"] == ["0.952"]
    assert summary["exact"][:2] == ["0.952", "0.952"]


def test_benchmark_reports_gain_over_loaded_tracker_and_undetected_failures(square_clips, tmp_path):
    arguments = [
        f"folder:{square_clips / 'static'}",
        f"folder:{square_clips / 'moving'}",
        "--variants=reversed_mirrored",
    ]
    run_benchmark(*arguments, "--model=exact", f"--save={tmp_path / 'base.json'}")
    summary, gains, failures, timings = run_benchmark(
        *arguments, "--model=static,lost", f"--load={tmp_path / 'base.json'}"
    )

    # After k frames, the static box has an IoU of (10 - k) / (10 + k) with the moving square.
    moving_auc = sum((10 - k) / (10 + k) > t / 20 for k in range(40) for t in range(21)) / (40 * 21)
    expected = [20 / 21, moving_auc, (20 / 21 + moving_auc) / 2]
    assert list(map(float, summary["static"][:3])) == pytest.approx(expected, abs=0.002)
    assert float(gains["static"][2].split()[0]) == pytest.approx(expected[2] - 20 / 21, abs=0.002)
    assert failures == {
        "base/exact": ["0.0% / 0.0%", "0.0% / 0.0%"],
        "static": ["0.0% / 0.0%", f"{31 / 39:.1%} / 0.0%"],
        "lost": ["0.0% / 100.0%", "0.0% / 100.0%"],
    }
    assert [cell != "-" for name in ("static", "lost") for cell in timings[name]] == [1, 1, 0, 1, 1, 1]
