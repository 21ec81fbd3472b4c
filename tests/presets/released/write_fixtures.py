"""Writes RELEASE.tar.xz, the data that one release stored and the values that it computed from them.

It runs on that release's own code, and therefore uses that release's names:

    mkdir /tmp/release && git archive COMMIT tftrack | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release python tests/presets/released/write_fixtures.py RELEASE

| In the archive | Content |
|---|---|
| `clip/` | A `folder` data set of one generated video |
| `ARCHITECTURE/model/`, `model.keras`, `training/` | One model: directory, compiled Keras file, interrupted run |
| `preset.csv.resume/`, `model.csv.resume/` | Tracks of the default preset and of `AGRCNN/model`, stopped at frame 5 |
| `preset_complete.csv`, `model_complete.csv` | The same tracks, uninterrupted |
| `evaluation/` | The output of `tftrack-eval` for `AGRCNN/model` |
| `expected.json` | Commands, tracks, predictions and the norms of all variables |
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import cv2
import keras
import numpy as np

import tftrack
from tftrack.cli.demo_clip import DemoClip
from tftrack.models import ARCHITECTURES
from tftrack.models.backbones import Backbone, PortedConv, register_backbone
from tftrack.training import PairConfig, TrainingConfig, checkpoints, run

CROPS = {"backbone": "released", "template_size": 40, "search_size": 80}
AGRCNN = CROPS | {"rectify": True, "target_size": 24, "fine_features": True, "width": 8, "dense_proposals": 1}
AGRCNN |= {"samples": 0, "training_samples": 4, "pools": "3x3", "pool_samples": 1, "pool_channels": 8, "head_width": 8}
AGRCNN |= {"tracking": {"lose_below": 0, "check_above": 1, "stillness": 0.6}}
MEMORY = AGRCNN | {"memory": True, "online_filter": False}
SIAMESE = CROPS | {"channels": 8, "template_cells": 3, "anchor_size": 20, "anchor_ratios": "0.5,1,2"}
GLANCE = {"glance_size": 64, "tracking": AGRCNN["tracking"] | {"glance_above": 0, "glance_margin": 0, "lead": 0.5}}
MODELS = {
    "0.1.0": {"AGRCNN": (AGRCNN | {"samples": 2, "dense_proposals": 2}, "sgd")},
    "0.2.0": {"AGRCNN": (MEMORY | {"mirror": True}, "muon"), "SiamRPNPP": (SIAMESE, "sgd")},
    "0.3.0": {"AGRCNN": (MEMORY | GLANCE, "sgd")},
    "0.4.0": {
        "AGRCNN": (MEMORY | GLANCE | {"portrait": True, "eight_bit": True}, "muon"),
        "IGTrack": (SIAMESE | {"correlation": "pixelwise", "top_k": 4}, "muon"),
    },
}
TRAINING = {"backbone_weights": "random", "epochs": 2, "steps_per_epoch": 2, "batch_size": 2, "validation_pairs": 2}
PAIRS = {"jump_rate": 0.25, "spin_rate": 0.125}
CLIP = DemoClip(10, 240, 136)
INTERRUPTED_TRACK = """
import math
from tftrack.cli import track
from tftrack.tracking import resume
resume.MIN_INTERVAL, resume.MAX_SHARE, save = 0, math.inf, resume.ResumeFolder.save_if_due
def save_and_interrupt(self, journal, take_checkpoint):
    save(self, journal, take_checkpoint)
    if take_checkpoint().index == 5:
        raise KeyboardInterrupt
resume.ResumeFolder.save_if_due = save_and_interrupt
track.run()
"""


def apply_backbone(x):
    fine = PortedConv(8, 3, 2)(PortedConv(8, 5, 4)(x))
    return [fine, PortedConv(16, 3, 2)(fine)]


def perturb_weights(model, config):
    """Makes zero-initialized layers matter, so that a layer that fails to load changes the predictions."""
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(weight + rng.normal(0, 0.03, weight.shape).astype("float32"))


def write_model(architecture, settings, optimizer):
    models, save = [], checkpoints.Checkpoints.on_epoch_end

    def save_and_interrupt(self, *args):
        save(self, *args)
        models.append(self.model)
        raise InterruptedError

    directory, training = Path(architecture), TRAINING | {"optimizer": optimizer}
    configs = TrainingConfig(**training), PairConfig(**PAIRS)
    with (
        mock.patch.object(checkpoints.Checkpoints, "on_epoch_end", save_and_interrupt),
        mock.patch.object(run, "load_first_weights", perturb_weights),
    ):
        try:
            run.train(ARCHITECTURES[architecture], settings, *configs, directory / "training", verbose=0)
        except InterruptedError:
            shutil.rmtree(directory / "training" / "logs", ignore_errors=True)
    (model,) = models
    model.save(directory / "model.keras")
    model.save_to_preset(directory / "model")

    crops = np.random.RandomState(0).randint(0, 256, (1, 80, 80, 3)).astype("float32")
    affine = np.float32([[[24, 0, 20], [0, 24, 20]]])
    outputs = model({"template": crops[:, :40, :40], "search": crops, "template_affine": affine})
    first_frame, *frames = CLIP
    tracker = tftrack.Tracker(directory / "model")
    tracker.init(first_frame, CLIP.polygons[0])
    return {
        "prediction": np.append(outputs["affine"], outputs["score"]).tolist(),
        "track": [tracker.update(frame).affine.tolist() for frame in frames],
        "weight_norms": sorted(float(np.linalg.norm(weight)) for weight in model.get_weights()),
        "optimizer_norms": sorted(float(np.linalg.norm(variable.numpy())) for variable in model.optimizer.variables),
        "steps": int(model.optimizer.iterations.numpy()),
    }


def write_clip():
    Path("clip").mkdir()
    frames = [cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) for frame in CLIP]
    for index, frame in enumerate(frames):
        cv2.imwrite(f"clip/{index}.png", frame)
    boxes = np.c_[CLIP.polygons.min(1), np.ptp(CLIP.polygons, axis=1)].round()
    np.savetxt("clip/groundtruth.txt", boxes, "%d", ",")
    return ",".join(f"{value:g}" for value in boxes[0])


def write_tracks_and_evaluation(box):
    commands = {
        "preset": ["clip", f"--box={box}"],
        "model": ["clip", f"--box={box}", "--model=AGRCNN/model", "--set=stillness=0.5"],
    }
    for name, arguments in commands.items():
        complete = [sys.executable, "-m", "tftrack.cli.track", *arguments, f"--output={name}_complete.csv"]
        subprocess.run(complete, check=True)
        interrupted = subprocess.run([sys.executable, "-c", INTERRUPTED_TRACK, *arguments, f"--output={name}.csv"])
        assert interrupted.returncode == 130
    commands["evaluation"] = ["--dataset=folder:clip", "--model=AGRCNN/model", "--set=stillness=0.5", "--workers=1"]
    evaluate = [sys.executable, "-m", "tftrack.cli.evaluate", *commands["evaluation"], "--output=evaluation"]
    subprocess.run(evaluate, check=True)
    return commands


def main(release):
    archive = Path(__file__).resolve().with_name(release)
    os.environ["TFTRACK_EIGHT_BIT"] = "1"
    register_backbone("released", Backbone(apply_backbone, strides=(8, 16), origins=(0.5, 0.5)))
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        box = write_clip()
        models = {name: write_model(name, *arguments) for name, arguments in MODELS[release].items()}
        expected = {"keras": keras.__version__, "models": models, "commands": write_tracks_and_evaluation(box)}
        Path("expected.json").write_text(json.dumps(expected))
        shutil.make_archive(str(archive), "xztar", directory)


if __name__ == "__main__":
    main(sys.argv[1])
