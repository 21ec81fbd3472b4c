import dataclasses
import os
import pty
import subprocess
import sys

import numpy as np
import tiny

import tftrack


def test_train_resumes_killed_run_and_prints_only_progress(tmp_path):
    flags = tiny.make_flags("IGTrack", tmp_path, epochs=3, steps_per_epoch=20, workers=1, frozen_epochs=1)
    reader, terminal = pty.openpty()
    with tiny.start_training(flags, stdout=terminal) as first_run:
        output = b""
        os.close(terminal)
        while b"Epoch 2/3" not in output:
            output += os.read(reader, 1 << 16)
        first_run.kill()
    os.close(reader)
    assert "━━" in output.decode(errors="ignore")

    with tiny.start_training(flags) as second_run:
        lines = [line for line in second_run.communicate()[0].splitlines() if not line.startswith("Step ")]
    assert second_run.returncode == 0, lines
    prefixes = [
        "Training on synthetic",
        "Select real data",
        "Resuming from step 20",
        *["Epoch", "20/20 - "] * 2,
        "Saved",
    ]
    assert len(lines) == len(prefixes) and all(map(str.startswith, lines, prefixes)), lines

    tracker, frame = tftrack.Tracker(tmp_path), np.zeros((60, 80, 3), np.uint8)
    tracker.init(frame, (20, 20, 20, 20))
    assert np.isfinite(tracker.update(frame).box).all()
    assert (tmp_path / "saved_model" / "1" / "saved_model.pb").is_file()


def test_train_reports_unreachable_hub_and_leaves_no_directory(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "tftrack.cli.train", "--flagfile=experiments/agrcnn_mobile.flags"]
    process = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert process.returncode == 1 and not (tmp_path / "runs").exists()
    assert process.stderr.count("\n") == 1 and "cannot download timm/" in process.stderr


def test_train_help_lists_model_settings_without_keras():
    script = "import sys; sys.modules['keras'] = None; from tftrack.cli import train; train.run()"
    output = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True).stdout
    for model in tftrack.models.ARCHITECTURES.values():
        assert all(f"{field.name}:" in output for field in dataclasses.fields(model.config_class))
