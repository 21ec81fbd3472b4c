"""The output paths of a run: their names, the checks that protect existing files, and their locks."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tftrack.atomic import atomic_open, is_device, lock_output
from tftrack.errors import InputError
from tftrack.io.calibration import MeasurementConfig
from tftrack.io.images import IMAGE_SUFFIXES
from tftrack.io.writers.base import get_partial_path, validate_suffix
from tftrack.io.writers.blur import DEFAULT_MARGIN
from tftrack.io.writers.cvat import is_tagged_cvat_file
from tftrack.io.writers.encoder import VIDEO_SUFFIXES, is_tagged_video
from tftrack.io.writers.image import encode_image, is_tagged_image
from tftrack.io.writers.plot import PLOT_SUFFIXES
from tftrack.io.writers.stabilized import STABILIZE_MODES
from tftrack.io.writers.text import is_track_file
from tftrack.io.writers.yolo import is_tagged_archive

YOLO_FORMATS = ("yolo", "yolo_obb")
TEXT_FORMATS = ("csv", "jsonl", "mot", "vot", "cvat", *YOLO_FORMATS)
_MAX_BLUR_MARGIN = 10
_FORMAT_BY_SUFFIX = {"": "csv", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_MAX_NAME_LENGTH = 50  # Characters of a target's name that go into a file name.


@dataclass(frozen=True)
class OutputPaths:
    """The outputs that the user asked for. Methods take the targets' `names`, because some outputs are per target.

    Attributes:
        track: None for standard output.
        text_format: one of `TEXT_FORMATS`, or None to infer it from the suffix of `track`.
        overwrite: whether any existing file or unfinished run may be replaced. Inputs never are.
        measurement: if given, the track and the plot also have positions and their derivatives.
        blur_margin: around each blurred target, as a fraction of its size.
        stabilize_mode: one of `STABILIZE_MODES`.
    """

    track: Path | None = None
    text_format: str | None = None
    render: Path | None = None
    stabilize: Path | None = None
    plot: Path | None = None
    first_frame: Path | None = None
    overwrite: bool = False
    measurement: MeasurementConfig | None = None
    blur: Path | None = None
    blur_margin: float = DEFAULT_MARGIN
    stabilize_mode: str = STABILIZE_MODES[0]

    def __post_init__(self) -> None:
        if self.track_format is None:
            raise InputError(f"--output must end in .csv or .jsonl unless --format is given, got {self.track}")
        if self.measurement and self.track_format not in ("csv", "jsonl") and not self.plot:
            raise InputError(f"--format={self.track_format} has no columns for measurements: use csv or jsonl")
        if self.track_format in YOLO_FORMATS and (self.track is None or self.track.suffix.lower() != ".zip"):
            output = self.track or "standard output"
            raise InputError(f"--format={self.track_format} writes a data set: --output must end in .zip, got {output}")
        if not 0 <= self.blur_margin <= _MAX_BLUR_MARGIN:
            raise InputError(f"--blur_margin must be between 0 and {_MAX_BLUR_MARGIN}, got {self.blur_margin:g}")
        if self.stabilize_mode not in STABILIZE_MODES:
            modes = ", ".join(STABILIZE_MODES)
            raise InputError(f"--stabilize_mode must be one of {modes}, got {self.stabilize_mode!r}")
        for path, suffixes in (
            (self.blur, VIDEO_SUFFIXES),
            (self.render, VIDEO_SUFFIXES),
            (self.stabilize, VIDEO_SUFFIXES),
            (self.plot, PLOT_SUFFIXES),
            (self.first_frame, IMAGE_SUFFIXES),
        ):
            if path:
                validate_suffix(path, suffixes)

    @property
    def track_format(self) -> str | None:
        return self.text_format or _FORMAT_BY_SUFFIX.get(self.track.suffix.lower() if self.track else "")

    @property
    def checkpoint_directory(self) -> Path | None:
        """`TRACK.resume`, or None unless the track goes to a file."""
        return self.track.with_name(f"{self.track.name}.resume") if self.track and not is_device(self.track) else None

    def list_track_paths(self, names: Sequence[str]) -> Sequence[Path | None]:
        if self.track_format != "vot" or len(names) < 2:
            return [self.track]
        if self.checkpoint_directory is None:
            raise InputError(f"--format=vot writes one file per target, so {len(names)} targets need --output=FILE")
        return _expand_per_target(self.track, names)

    def list_stabilized_paths(self, names: Sequence[str]) -> list[Path]:
        return _expand_per_target(self.stabilize, names)

    def list_video_paths(self, names: Sequence[str]) -> list[Path]:
        return [path for path in (self.render, self.blur, *self.list_stabilized_paths(names)) if path]

    def list_paths(self, names: Sequence[str]) -> list[Path]:
        paths = (*self.list_track_paths(names), *self.list_video_paths(names), self.plot, self.first_frame)
        return [path for path in paths if path]

    def validate(self, names: Sequence[str], input_paths: Sequence[Path]) -> None:
        """Raises if an output would replace an input, another output or, without `overwrite`, an unrelated file."""
        written_paths = set()
        for path in self.list_paths(names):
            if path.is_dir():
                raise InputError(f"{path} is a directory, but an output must be a file")
            for written_path in (path, get_partial_path(path)):
                _reject_input_path(written_path, input_paths)
                key = fold_name(str(written_path.resolve()))
                if key in written_paths:
                    raise InputError(f"two outputs would be written to {written_path}")
                written_paths.add(key)
        for path in filter(None, self.list_track_paths(names)):
            self._reject_unrelated_file(path, _is_track_output)
        for path in self.list_video_paths(names):
            self._reject_unrelated_file(path, is_tagged_video)
        if self.plot:
            self._reject_unrelated_file(self.plot, is_tagged_image)

    @contextmanager
    def lock(self, names: Sequence[str]) -> Iterator[None]:
        """Locks every output file, and `track` in any case, because its lock covers the checkpoint directory."""
        paths = {path.resolve(): path for path in (self.track, *self.list_paths(names)) if path and not is_device(path)}
        with ExitStack() as stack:
            for path in paths.values():
                stack.enter_context(lock_output(path))
            yield

    def write_first_frame(self, image: np.ndarray) -> None:
        assert self.first_frame is not None
        data = encode_image(image, self.first_frame.suffix)
        # BMP, PNM and JPEG 2000 files carry no tag, so a repeated command is recognized by identical content.
        self._reject_unrelated_file(self.first_frame, lambda path: is_tagged_image(path) or path.read_bytes() == data)
        with atomic_open(self.first_frame, "wb") as file:
            file.write(data)

    def _reject_unrelated_file(self, path: Path, is_same_kind: Callable[[Path], bool]) -> None:
        if not self.overwrite and is_nonempty_file(path) and not is_same_kind(path):
            raise InputError(f"{path} exists and is not recognized as a tftrack output: pass --overwrite to replace it")


def fold_name(name: str) -> str:
    """Removes the differences that macOS and Windows ignore in file names."""
    return unicodedata.normalize("NFC", name).casefold()


def is_nonempty_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_track_output(path: Path) -> bool:
    return is_tagged_cvat_file(path) or is_tagged_archive(path) or is_track_file(path)


def _expand_per_target(path: Path | None, names: Sequence[str]) -> list[Path]:
    """Returns `out.mp4` for one target, or `out-NAME.mp4` for each of several."""
    if path is None or len(names) < 2:
        return [path] if path else []
    return [path.with_stem(path.stem + "-" + re.sub(r"[^\w-]", "_", name)[:_MAX_NAME_LENGTH]) for name in names]


def _reject_input_path(path: Path, input_paths: Sequence[Path]) -> None:
    for input_path in input_paths:
        if input_path.is_dir() and path.resolve().parent == input_path.resolve():
            if path.suffix.lower() in IMAGE_SUFFIXES:
                raise InputError(f"{path} is in the input directory and would be read as a frame: use another path")
        elif path.exists() and input_path.exists() and path.samefile(input_path):
            raise InputError(f"{path} is an input and cannot be replaced: use another path")
