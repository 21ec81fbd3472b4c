"""Models small enough to train in a test, on user-registered backbones.

As a script, this is tftrack-train with those backbones.
"""

import subprocess
import sys
from functools import cache

_CROPS = {"backbone": "tiny", "template_size": 40, "search_size": 72}
_SIAMESE = {**_CROPS, "channels": 16, "template_cells": 3, "anchor_size": 20, "anchor_ratios": "0.5,1,2"}
SETTINGS = {
    "AGRCNN": {
        **_CROPS,
        **{"width": 16, "depth": 0, "samples": 16, "training_samples": 8, "head_width": 32},
        **{"pools": "3x3", "pool_samples": 1, "pool_channels": 8},
    },
    "SiamRPNPP": _SIAMESE,
    "IGTrack": {**_SIAMESE, "top_k": 4},
}
TRAINING = {"backbone_weights": "random", "epochs": 2, "steps_per_epoch": 2, "batch_size": 4, "validation_pairs": 8}


@cache
def register_backbones():
    import keras

    from tftrack.models.backbones import Backbone, register_backbone

    def build_one_level(x):
        for filters in (8, 16, 16):
            x = keras.layers.Conv2D(filters, 4, strides=2, padding="same", activation="relu")(x)
        return [x]

    def build_two_levels(x):
        (fine,) = build_one_level(x)
        return [fine, keras.layers.Conv2D(16, 4, strides=2, padding="same", activation="relu")(fine)]

    register_backbone("tiny", Backbone(build_one_level, strides=(8,), origins=(4.0,)))
    register_backbone("tiny_two_levels", Backbone(build_two_levels, strides=(8, 16), origins=(4.0, 8.0)))


def create_model(architecture="AGRCNN", **changes):
    from tftrack.models import ARCHITECTURES

    register_backbones()
    return ARCHITECTURES[architecture](**SETTINGS[architecture] | changes)


def make_flags(architecture, model_dir, **changes):
    settings = {"architecture": architecture, "model_dir": model_dir, **SETTINGS[architecture], **TRAINING, **changes}
    return [f"--{name}={value}" for name, value in settings.items()]


def start_training(arguments, script=__file__, **options):
    """Starts the training command as a process, with stderr redirected to `stdout`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
    return subprocess.Popen([sys.executable, script, *arguments], **options)


def run_command():
    from tftrack.cli import tensorflow_setup, train

    tensorflow_setup.load_keras()
    register_backbones()
    train.run()


if __name__ == "__main__":
    run_command()
