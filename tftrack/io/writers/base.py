"""The base class of a run's outputs, which get their final names only when they are complete."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Protocol, Self

import numpy as np

from tftrack.atomic import commit_file, is_device
from tftrack.errors import InputError
from tftrack.io.calibration import MeasurementConfig
from tftrack.io.sources.base import Frame

# Stored in the metadata of videos and images, so that a later run knows that it may replace them.
OUTPUT_TAG = "tftrack-track output"


class Pose(Protocol):
    """The fields of a `tftrack.Result` that writers read."""

    @property
    def affine(self) -> np.ndarray: ...
    @property
    def polygon(self) -> np.ndarray: ...
    @property
    def box(self) -> np.ndarray: ...
    @property
    def angle(self) -> float: ...
    @property
    def score(self) -> float: ...
    @property
    def lost(self) -> bool: ...


Poses = Sequence[Pose | None]  # One per target; None before its track starts, and after it ends.


MOTION_COLUMNS = (
    *("position_x", "position_y", "velocity_x", "velocity_y"),
    *("speed", "acceleration", "angular_velocity", "distance"),
)


class MeasuredFrame(NamedTuple):
    """A frame without its image, its poses, and each target's `MOTION_COLUMNS`, which are NaN where undefined."""

    frame: Frame
    poses: Poses
    motions: Sequence[Sequence[float]]


class Meter(Protocol):
    """Measures motion with a delay, because zero-phase smoothing needs later frames."""

    config: MeasurementConfig

    def update(self, frame: Frame, poses: Poses) -> list[MeasuredFrame]:
        """Adds the next frame, and returns the earlier frames whose measurements are now final."""

    def flush(self) -> list[MeasuredFrame]:
        """Ends the tracks, and returns the remaining frames."""


def get_partial_path(path: Path) -> Path:
    """Returns `NAME.partial`, beside `path` or, if that is a symlink, beside its target."""
    path = path.resolve() if path.is_symlink() else path
    return path.with_name(f"{path.name}.partial")


def get_class_name(target_name: str) -> str:
    """Returns a target's class in a data set: its name without a final `#N`, which lets targets share a class."""
    return re.sub(r"(?<=\S)\s*#\d+$", "", target_name)


def validate_suffix(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"the extension of {path} must be one of {', '.join(sorted(suffixes))}")


class Writer(ABC):
    """Writes to `NAME.partial`. Leaving the `with` block closes that file, and `commit` renames it to `NAME`.

    Args:
        path: a file; a device, which is written directly; or None for standard output.
    """

    needs_images = False

    def __init__(self, path: Path | None) -> None:
        self.is_file = path is not None and not is_device(path)
        self.path = self.partial_path = path or Path("standard output")
        self._has_poses = False
        if self.is_file:
            self.partial_path = get_partial_path(self.path)
            self.partial_path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, frame: Frame, poses: Poses) -> None:
        with self._add_path_to_errors():
            self._write_frame(frame, poses)
        self._has_poses |= any(poses)

    def commit(self) -> None:
        if self.is_file:
            commit_file(self.partial_path, self.path.resolve())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        # A failure to close must not hide the error that ended the run.
        with suppress(OSError) if error else self._add_path_to_errors():
            self.close()
        if error and self.is_file and not self._has_content():
            self.partial_path.unlink(missing_ok=True)

    def _has_content(self) -> bool:
        """Returns whether the partial file is worth keeping after an error."""
        return self._has_poses

    @abstractmethod
    def _write_frame(self, frame: Frame, poses: Poses) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def _add_path_to_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.partial_path)) from None
