"""The `KIND:PATH?option=value` syntax that specifies a data set."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tftrack.errors import InputError
from tftrack.io.intensity import IntensityRange, validate_intensity_range
from tftrack.settings import parse_boolean

SYNTHETIC = "synthetic"
VOT_KINDS = tuple(f"vot{year}" for year in range(2015, 2020))
OTB_KINDS = ("otb", "otb2013", "otb50", "otb100")
_SIZED_LABEL_KINDS = ("davis", "vid", "det", "voc", "coco", "tfrecord")  # Their labels state the image size.
_FILE_KINDS = (*OTB_KINDS, *VOT_KINDS, "got10k", "lasot", *_SIZED_LABEL_KINDS, "masks", "folder")
KINDS = (*_FILE_KINDS, SYNTHETIC)


@dataclass(frozen=True)
class DatasetSpec:
    """A data set's location and the options for reading it.

    Attributes:
        kind: the layout, one of `KINDS`.
        path: the data set's directory. None for `synthetic`.
        weight: the sampling weight in training, relative to the other data sets.
        split: such as `train` or `val`. None selects the kind's default.
        exclude: a text file that lists the videos, images or targets to exclude, one per line.
        parts: whether Pascal VOC's heads are targets too.
        exif: whether the labels refer to images after EXIF rotation. None infers it from the labeled size.
        intensity_range: the values that map to 0 and 255 in the frames. None measures each high-depth clip's range.
    """

    kind: str
    path: Path | None = None
    weight: float = 1.0
    split: str | None = None
    exclude: Path | None = None
    parts: bool = False
    exif: bool | None = None
    intensity_range: IntensityRange | None = None

    @property
    def root(self) -> Path:
        """The absolute path of the data set's directory, which must exist."""
        if self.path is None:
            raise InputError(f"{self.kind} has no files to read: it is generated during training")
        if not self.path.is_dir():
            raise InputError(f"{self.path} is not a directory: {self.kind}:PATH takes the data set's directory")
        return self.path.resolve()


class _Option(NamedTuple):
    kinds: tuple[str, ...]
    expected: str
    parse: Callable[[str], Any]
    is_valid: Callable[[Any], bool] = lambda value: value is not None


_OPTIONS = {
    "weight": _Option(KINDS, "a positive number", float, lambda weight: 0 < weight < math.inf),
    "exclude": _Option(_FILE_KINDS, "a file", lambda text: Path(text).expanduser()),
    "split": _Option(("got10k", "lasot", *_SIZED_LABEL_KINDS), "a name", str),
    "parts": _Option(("voc",), "1 or 0", parse_boolean),
    "exif": _Option((*_SIZED_LABEL_KINDS, "masks"), "1 or 0", parse_boolean),
    "intensity_range": _Option(
        ("folder",), "LOW:HIGH with LOW < HIGH", lambda text: validate_intensity_range(text.split(":"))
    ),
}


def parse_spec(text: str) -> DatasetSpec:
    """Parses `KIND:PATH`, with options after a question mark.

    >>> parse_spec("got10k:data/got?split=train&weight=2").weight
    2.0
    """
    location, _, query = text.strip().partition("?")
    kind, _, path = location.partition(":")
    kind = kind.lower()
    if kind not in KINDS:
        raise InputError(f"expected KIND:PATH with one of the kinds {', '.join(KINDS)}, got {text!r}")
    if bool(path) == (kind == SYNTHETIC):
        raise InputError(f"{kind} {'takes no' if path else 'requires a'} path, got {text!r}")
    options: dict[str, Any] = {}
    for assignment in filter(None, query.split("&")):
        name, _, value = assignment.partition("=")
        if name in options:
            raise InputError(f"option {name} is repeated in {text!r}")
        options[name] = _parse_option(kind, name, value)
    return DatasetSpec(kind, Path(path).expanduser() if path else None, **options)


def _parse_option(kind: str, name: str, text: str) -> Any:
    supported = [name for name, option in _OPTIONS.items() if kind in option.kinds]
    if name not in supported:
        raise InputError(f"{name!r} is not an option of {kind}, which takes {', '.join(supported)}")
    option = _OPTIONS[name]
    with suppress(ValueError):
        if text and option.is_valid(value := option.parse(text)):
            return value
    raise InputError(f"{name} must be {option.expected}, got {text!r}")
