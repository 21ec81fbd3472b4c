"""The directory of one tracker's results: its files in the layout of the benchmark's toolkit, and `run.json`."""

import json
import re
import zipfile
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.atomic import atomic_open, atomic_path
from tftrack.datasets import AnnotatedSequence
from tftrack.errors import InputError
from tftrack.evaluation.benchmark import Benchmark, Protocol
from tftrack.evaluation.protocols import compute_start_indices
from tftrack.evaluation.result_formats import format_seconds, format_trajectory, parse_trajectory, read_passes
from tftrack.evaluation.trajectory import Trajectory
from tftrack.io.tables import read_numbers
from tftrack.presets.migrations import migrate_tracking_settings
from tftrack.regions import box_to_polygon, polygon_to_box

_RECORD_NAME = "run.json"
_RESULT_SUFFIXES = (".txt", ".csv", ".tsv", ".mat")


@dataclass(frozen=True)
class RunRecord:
    """The content of `run.json`, which describes the run that produced a results directory.

    Attributes:
        identity: hash of the model, the settings, the data set and tftrack's version.
        settings: the tracking settings that were overridden.
        trained_on, tuned_on: the model's provenance.
        filter_seconds: duration of the EFO filter on the machine that ran the tracker.
        quantized: whether the run uses the int8 graph. None if that was not recorded.
    """

    identity: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    trained_on: str = ""
    tuned_on: str = ""
    filter_seconds: float | None = None
    quantized: bool | None = None

    @classmethod
    def read(cls, directory: Path) -> "RunRecord":
        """Returns the record in `directory`, or the default one if there is none, as for other toolkits' results."""
        path = directory / _RECORD_NAME
        try:
            record = cls(**json.loads(path.read_bytes())) if path.is_file() else cls()
            return replace(record, settings=migrate_tracking_settings(record.settings))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a tftrack-eval run record ({error}): move or rename it") from None

    def write(self, directory: Path) -> None:
        with atomic_open(directory / _RECORD_NAME) as file:
            json.dump(asdict(self), file, indent=2)


class ResultsDirectory:
    """Reads and writes trajectories as `NAME.txt`, or as `NAME/NAME_001.txt` and so on.

    The files of every protocol but OPE, and all of VOT's, are in a subdirectory that is named after the experiment.
    """

    def __init__(self, path: str | PathLike[str], benchmark: Benchmark) -> None:
        self.path = Path(path)
        self.benchmark = benchmark
        is_vot = benchmark.rules.eao_lengths is not None
        experiment_names = {Protocol.OPE: "unsupervised" if is_vot else "", Protocol.RESET: "baseline"}
        self._experiment_path = self.path / experiment_names.get(benchmark.protocol, benchmark.protocol.value)
        self._is_nested = self._experiment_path != self.path or benchmark.rules.pools_frames

    def write_trajectories(self, sequence: AnnotatedSequence, trajectories: list[Trajectory]) -> None:
        """Writes every pass over `sequence`. The first is written last, so that its file implies the others."""
        if trajectories[0].seconds is not None:
            directory = self._experiment_path / (sequence.name if self._is_nested else "times")
            with atomic_open(directory / f"{sequence.name}_time.txt") as file:
                file.write(format_seconds(trajectories[0].seconds))
        for pass_number, trajectory in reversed(list(enumerate(trajectories, 1))):
            with atomic_open(self._get_output_path(sequence, pass_number)) as file:
                file.write(format_trajectory(trajectory, self.benchmark.rules.origin))

    def is_written(self, sequence: AnnotatedSequence) -> bool:
        return self._get_output_path(sequence, 1).is_file()

    def check_complete(self) -> None:
        """Raises `InputError` unless every sequence has a result file."""
        if not self.path.is_dir():
            raise InputError(f"{self.path} is not a results directory")
        sequences = self.benchmark.sequences
        if missing := [sequence for sequence in sequences if not self._find_files(sequence)]:
            raise InputError(
                f"{self.path} has no results for {len(missing)} of {len(sequences)} sequences:"
                f" expected {self._get_output_path(missing[0], 1).relative_to(self.path)}"
            )

    def read_trajectories(self, sequence: AnnotatedSequence) -> list[Trajectory]:
        """Reads the passes that SRE or TRE prescribes, or every repetition of the other protocols."""
        paths, protocol, origin = self._find_files(sequence), self.benchmark.protocol, self.benchmark.rules.origin
        passes = [(rows, path) for path in paths for rows in read_passes(path)]
        start_indices = compute_start_indices(sequence, protocol)
        if protocol not in (Protocol.SRE, Protocol.TRE):
            start_indices *= max(len(paths), 1)
        if len(passes) != len(start_indices):
            raise InputError(
                f"{self.path} has {len(passes)} passes over {sequence.name}, expected {len(start_indices)}"
            )
        if protocol == Protocol.TRE and paths[0].suffix.lower() == ".mat":
            # The MATLAB toolkit skips occluded start frames by its own lists, so infer each start from the length.
            start_indices = [int(np.clip(len(sequence) - len(rows), 0, len(sequence) - 1)) for rows, _ in passes]
        trajectories = [
            parse_trajectory(rows, path, sequence, start_index, origin, has_resets=protocol == Protocol.RESET)
            for (rows, path), start_index in zip(passes, start_indices, strict=True)
        ]
        if times_path := _find_times_file(paths[0]):  # It may have one column per repetition.
            trajectories[0] = replace(trajectories[0], seconds=np.array([row[0] for row in read_numbers(times_path)]))
        return trajectories

    def write_submission(self, path: str | PathLike[str]) -> None:
        """Writes the zip archive for GOT-10k's server: bounding boxes, with zeros where there is no prediction."""
        self.check_complete()
        with atomic_path(path) as temporary_path, zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive:
            for sequence in self.benchmark.sequences:
                trajectories, stem = self.read_trajectories(sequence), f"{sequence.name}/{sequence.name}"
                if trajectories[0].seconds is None:
                    raise InputError(f"GOT-10k's server needs times, but {self.path} has no {stem}_time.txt")
                archive.writestr(f"{stem}_time.txt", format_seconds(trajectories[0].seconds))
                for pass_number, trajectory in enumerate(trajectories, 1):
                    boxes = Trajectory(box_to_polygon(np.nan_to_num(polygon_to_box(trajectory.polygons))))
                    archive.writestr(f"{stem}_{pass_number:03}.txt", format_trajectory(boxes, origin=0))

    def _get_output_path(self, sequence: AnnotatedSequence, pass_number: int) -> Path:
        name = sequence.name
        return self._experiment_path / (f"{name}/{name}_{pass_number:03}.txt" if self._is_nested else f"{name}.txt")

    @cached_property
    def _entries_by_name(self) -> dict[str, list[Path]]:
        """The result files and subdirectories, by normalized sequence name."""
        entries = defaultdict(list)
        for path in (self._experiment_path if self._experiment_path.is_dir() else self.path).glob("*"):
            if path.is_dir() or path.suffix.lower() in _RESULT_SUFFIXES:
                entries[_normalize_name(self._parse_sequence_name(path))].append(path)
        return entries

    def _find_files(self, sequence: AnnotatedSequence) -> list[Path]:
        entries = self._entries_by_name.get(_normalize_name(sequence.name), [])
        entries = [path for path in entries if self._parse_sequence_name(path) == sequence.name] or entries
        matches = list(filter(None, map(_list_pass_files, entries)))
        if len(matches) > 1:
            raise InputError(f"both {matches[0][0]} and {matches[1][0]} hold results for {sequence.name}: keep one")
        return matches[0] if matches else []

    def _parse_sequence_name(self, path: Path) -> str:
        if path.suffix.lower() == ".mat":  # SEQUENCE_TRACKER.mat, where the tracker's name may contain underscores.
            return re.sub(f"_({re.escape(self.path.name)}|[^_]*)$", "", path.stem, count=1, flags=re.IGNORECASE)
        return path.stem if path.suffix.lower() in _RESULT_SUFFIXES else path.name


def _normalize_name(name: str) -> str:
    """Unifies the toolkits' spellings: Jogging-1, Jogging.1 and jogging_1; Human4 and Human4-2."""
    name = re.sub(r"[._]", "-", name.casefold())
    return "human4" if name == "human4-2" else name


def _list_pass_files(entry: Path) -> list[Path]:
    if not entry.is_dir():
        return [entry]
    pattern = re.compile(re.escape(entry.name) + r"_\d{3}\.(txt|bin)", re.IGNORECASE)
    return sorted(path for path in entry.iterdir() if pattern.fullmatch(path.name))


def _find_times_file(first_pass_path: Path) -> Path | None:
    directory, stem = first_pass_path.parent, first_pass_path.stem
    names = (f"{stem}_time.txt", f"times/{stem}_time.txt", f"{directory.name}_time.txt", f"{stem}_time.value")
    return next(filter(Path.is_file, map(directory.joinpath, names)), None)
