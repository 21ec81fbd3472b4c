import csv
import subprocess
import sys

import numpy as np

from tftrack.cli.demo_clip import DemoClip
from tftrack.io import read_frames
from tftrack.regions.overlap import polygon_iou


def run_demo(output_directory, *flags):
    command = [sys.executable, "-m", "tftrack.cli.demo", f"--output={output_directory}", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_demo_tracks_card_and_replaces_its_own_outputs(tmp_path):
    for frame_count in (2, 20):
        process = run_demo(tmp_path, f"--frames={frame_count}")
        assert process.returncode == 0, process.stderr
    *_, row = csv.DictReader((tmp_path / "demo_track.csv").read_text().splitlines())
    polygon = np.array([[row[f"x{corner}"], row[f"y{corner}"]] for corner in "1234"], float)
    assert polygon_iou(polygon, DemoClip(20).polygons[-1]) > 0.5
    assert len(list(read_frames(tmp_path / "demo_tracked.mp4"))) == 20


def test_demo_keeps_unrelated_file(tmp_path):
    (tmp_path / "demo_clip.mp4").write_text("unrelated")
    assert "--overwrite" in run_demo(tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["unrelated"]
