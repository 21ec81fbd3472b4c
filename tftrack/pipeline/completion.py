"""The record beside a batch's finished track, from which a repeated command knows that it may skip the clip."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from tftrack.atomic import atomic_open
from tftrack.io.images import list_images
from tftrack.pipeline.job import TrackingJob
from tftrack.pipeline.run import RunSummary
from tftrack.pipeline.targets import list_target_names
from tftrack.presets import locate_model

# The fields of `TrackingJob` that do not affect the content of its outputs.
_EXECUTION_FIELDS = ("marks_path", "select_marks", "workers", "resume", "log", "shows_progress")


class CompletionRecord:
    """`.TRACK.done.json`. Create it before the job runs, so that an input that changes during the run is noticed."""

    def __init__(self, job: TrackingJob) -> None:
        assert job.paths.track is not None
        self._path = job.paths.track.with_name(f".{job.paths.track.name}.done.json")
        self._output_paths = job.paths.list_paths(list_target_names(job.marks))
        location = Path(job.source.name)
        values = {name: value for name, value in vars(job).items() if name not in _EXECUTION_FIELDS} | {
            # A fingerprint samples the content, so it can miss an edit that keeps the size.
            "source": (
                job.source.compute_fingerprint(),
                _stat_files(list_images(location) if location.is_dir() else [location]),
            ),
            "marks": [vars(mark) | {"region": np.asarray(mark.region).tolist(), "video": None} for mark in job.marks],
            "paths": repr(dataclasses.replace(job.paths, overwrite=False)),
            "model": locate_model(job.model).get_fingerprint(),
        }
        self._digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()

    def load(self) -> RunSummary | None:
        """Returns the recorded summary if the inputs, the arguments and the outputs are all unchanged."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(self._path.read_bytes())
            if (record["digest"], record["outputs"]) == (self._digest, _stat_files(self._output_paths)):
                return RunSummary(**record["summary"])
        return None

    def save(self, summary: RunSummary) -> None:
        record = {"digest": self._digest, "outputs": _stat_files(self._output_paths), "summary": vars(summary)}
        with atomic_open(self._path) as file:
            json.dump(record, file)


def _stat_files(paths: Iterable[Path]) -> list[list[int]]:
    return [[status.st_size, status.st_mtime_ns] for status in map(Path.stat, paths)]
