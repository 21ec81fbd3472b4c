"""VOT2015 to VOT2019: `list.txt`, and `NAME/groundtruth.txt` with the frames beside it or in `NAME/color/`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tftrack.datasets.frames import find_images
from tftrack.datasets.readers.annotations import read_sequence
from tftrack.datasets.readers.listing import GROUND_TRUTH_NAME, Entry, create_layout_error, list_sequence_directories
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec


def list_entries(spec: DatasetSpec) -> list[Entry]:
    directories = list_sequence_directories(spec.root) or list_sequence_directories(spec.root / "sequences")
    if not directories:
        raise create_layout_error(spec, "NAME/groundtruth.txt")
    return [
        Entry(path.name, (path, path / "color", path / GROUND_TRUTH_NAME), partial(_read_video, path))
        for path in directories
    ]


def _read_video(directory: Path) -> Iterator[AnnotatedSequence]:
    sequence = read_sequence(directory.name, directory / GROUND_TRUTH_NAME, find_images(directory / "color", directory))
    # A few sequences are annotated with boxes, but the benchmark scores polygons throughout.
    yield replace(sequence, upright=False)
