"""Trains a tracker, and writes a model directory that tftrack-track and Tracker load.

  tftrack-train --flagfile=experiments/agrcnn_mobile.flags --train_data=folder:my_clips --model_dir=runs/mine

Repeating the command resumes an interrupted run. The defaults below are those without a flagfile.
"""

import os
import sys
from functools import partial
from pathlib import Path

from absl import flags

from tftrack.cli.dataclass_flags import define_flags, get_flag_values
from tftrack.cli.flagfiles import copy_flagfiles
from tftrack.cli.program import parse_settings, run_program
from tftrack.cli.tensorflow_setup import load_keras, suppress_native_logs
from tftrack.configs import MODEL_CONFIGS
from tftrack.cpu import count_usable_cores
from tftrack.errors import InputError
from tftrack.settings import override_fields
from tftrack.training.config import TrainingConfig
from tftrack.training.data.config import PairConfig

_ARCHITECTURE = flags.DEFINE_string(
    "architecture", None, "AGRCNN, SiamRPNPP or IGTrack. (default: that of --init_from, or AGRCNN)"
)
_MODEL_DIR = flags.DEFINE_string("model_dir", "runs/model", "Output directory for checkpoints, logs and the model.")
_WORKERS = flags.DEFINE_integer(
    "workers", max(count_usable_cores() // 2, 1), "Number of processes that generate pairs.", 0
)
_SAVED_MODEL = flags.DEFINE_bool("saved_model", True, "Also export a SavedModel to MODEL_DIR/saved_model.")
_XLA = flags.DEFINE_bool("xla", True, "Let Keras compile the training step with XLA, as it does on a GPU.")
_SET = flags.DEFINE_multi_string("set", [], "name=value: a tracking setting to store in the trained model.")
_COPY_FLAGFILES = flags.DEFINE_string(
    "copy_flagfiles", None, "Copy the shipped flagfiles to this new directory, and exit."
)
define_flags([TrainingConfig, PairConfig, *MODEL_CONFIGS], __name__)


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise InputError(f"unexpected argument {argv[1]!r}: a flagfile is given as --flagfile=FILE")
    if _COPY_FLAGFILES.value:
        copy_flagfiles(Path(_COPY_FLAGFILES.value).expanduser())
        return
    config = override_fields(TrainingConfig(), get_flag_values(TrainingConfig))
    pair_config = override_fields(PairConfig(), get_flag_values(PairConfig))
    model_settings = {**get_flag_values(*MODEL_CONFIGS), "tracking": parse_settings(_SET.value)}
    # TensorFlow enables oneDNN only on some processors. On an AMD EPYC it shortens a step by a fifth.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Deferred, because pair workers import this module and do not need TensorFlow.
    load_keras()
    from tftrack.models import find_architecture
    from tftrack.training.trainer import train

    log_message = partial(print, flush=True)
    if all(source.startswith("synthetic") for source in config.train_data):
        log_message("Training on synthetic images only. They verify the setup, but give a poor tracker.")
        log_message("Select real data with --train_data=KIND:PATH, such as vid:data/ILSVRC2015 or folder:my_clips.")
    train(
        find_architecture(_ARCHITECTURE.value) if _ARCHITECTURE.value else None,
        model_settings,
        config,
        pair_config,
        _MODEL_DIR.value,
        workers=_WORKERS.value,
        report=log_message,
        verbose=1 if sys.stdout.isatty() else 2,
        saved_model=_SAVED_MODEL.value,
        export_context=suppress_native_logs,
        xla=_XLA.value,
    )


def run() -> None:
    run_program(main)


if __name__ == "__main__":
    run()
