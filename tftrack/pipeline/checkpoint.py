"""The checkpoint directory of an unfinished run: its result log, and the trackers' states at one frame."""

import json
import time
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.atomic import atomic_open
from tftrack.errors import InputError
from tftrack.pipeline.result_log import ResultLog
from tftrack.presets.migrations import migrate_track_checkpoint
from tftrack.tracking.multi_tracker import MultiTracker
from tftrack.tracking.runtime import State

FORMAT_VERSION = 2
CHECKPOINT_NAME = "checkpoint.npz"
RESULT_LOG_NAME = "journal.bin"
MIN_INTERVAL = 1.0  # Seconds between checkpoints.
MAX_TIME_FRACTION = 0.02  # The interval grows if saving would take more than this fraction of the run.


@dataclass(frozen=True)
class Checkpoint:
    """The state of a run after one frame of its backward or forward pass.

    Attributes:
        identity: the JSON values that determine the track, by name. Only a run with the same values may resume.
        quantized: whether the trackers ran the int8 graph, or None if that was not recorded.
        states: the state of each started tracker, by target index.
    """

    identity: Mapping[str, Any]
    quantized: bool | None
    frame_index: int
    is_backward: bool
    states: Mapping[int, State]


class CheckpointSaver:
    """Saves a checkpoint after the first frame, so that every started run can be identified, and then periodically."""

    def __init__(self, directory: Path, identity: Mapping[str, Any], quantized: bool | None) -> None:
        self.directory = directory
        self._run_record = {"version": FORMAT_VERSION, "identity": identity, "quantized": quantized}
        self._next_save_time = time.monotonic()

    def save_if_due(self, frame_index: int, is_backward: bool, tracker: MultiTracker, result_log: ResultLog) -> None:
        start_time = time.monotonic()
        if start_time < self._next_save_time:
            return
        progress = {"index": frame_index, "backward": is_backward, "result_log_size": result_log.sync()}
        arrays: dict[str, Any] = {
            f"{target_index}:{name}": value
            for target_index, state in tracker.state.items()
            for name, value in state.items()
        }
        with atomic_open(self.directory / CHECKPOINT_NAME, "wb") as file:
            np.savez(file, record=json.dumps(self._run_record | progress), **arrays)
        self._next_save_time = start_time + max(MIN_INTERVAL, (time.monotonic() - start_time) / MAX_TIME_FRACTION)


def load_checkpoint(directory: Path) -> Checkpoint | None:
    """Returns the last checkpoint in `directory`, or None if there is none."""
    if not (directory / CHECKPOINT_NAME).exists():
        return None
    try:
        states: dict[int, State] = {}
        with np.load(directory / CHECKPOINT_NAME) as arrays:
            for key in set(arrays) - {"record"}:
                target_index, name = key.split(":", 1)
                states.setdefault(int(target_index), {})[name] = arrays[key]
            record, states = migrate_track_checkpoint(json.loads(str(arrays["record"])), states)
        if record["version"] != FORMAT_VERSION:
            raise ValueError(f"expected format version {FORMAT_VERSION}, got {record['version']}")
        if (directory / RESULT_LOG_NAME).stat().st_size < record["result_log_size"]:
            raise EOFError(f"{RESULT_LOG_NAME} is truncated")
        return Checkpoint(record["identity"], record["quantized"], record["index"], record["backward"], states)
    except (ValueError, KeyError, TypeError, EOFError, FileNotFoundError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read the checkpoint in {directory} ({error}): pass --overwrite to restart") from error


def remove_checkpoint(directory: Path) -> None:
    """Deletes the files that this module writes, and then `directory` if it is empty."""
    for path in (directory / CHECKPOINT_NAME, directory / RESULT_LOG_NAME, *directory.glob(".checkpoint.*.npz")):
        path.unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()
