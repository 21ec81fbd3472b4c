"""LaSOT: `CLASS/CLASS-N/` with `img/`, `groundtruth.txt`, `full_occlusion.txt` and `out_of_view.txt`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tftrack.datasets.frames import find_images
from tftrack.datasets.readers import listing
from tftrack.datasets.readers.annotations import read_flags, read_sequence
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError

ORIGIN = 1

_SPLIT_LISTS = {"train": "training_set.txt", "test": "testing_set.txt"}


def list_entries(spec: DatasetSpec) -> list[listing.Entry]:
    root = spec.root
    # The test videos are also distributed separately, without class directories.
    directories = listing.find_annotated_directories(root) or {
        name: directory
        for class_directory in listing.list_directory(root)
        for name, directory in listing.find_annotated_directories(class_directory).items()
    }
    if not directories:
        raise listing.create_layout_error(spec, "CLASS/NAME/groundtruth.txt")
    if spec.split not in (None, "all", *_SPLIT_LISTS):
        raise InputError(f"split must be train, test or all for lasot, got {spec.split!r}")
    if spec.split is None and (root / _SPLIT_LISTS["train"]).is_file():
        raise InputError(f"{spec.path} has training and test videos: select with ?split=train, test or all")
    names = listing.read_names(root / _SPLIT_LISTS[spec.split]) if spec.split in _SPLIT_LISTS else list(directories)
    return [
        listing.Entry(directory.name, listing.iterate_input_paths(directory), partial(_read_video, directory))
        for directory in listing.select_paths(directories, names, f"split {spec.split}")
    ]


def _read_video(directory: Path) -> Iterator[AnnotatedSequence]:
    sequence = read_sequence(directory.name, directory / listing.GROUND_TRUTH_NAME, find_images(directory / "img"))
    for path in filter(Path.is_file, (directory / "full_occlusion.txt", directory / "out_of_view.txt")):
        sequence.polygons[read_flags(path, len(sequence)) != 0] = np.nan
    yield replace(sequence, polygons=sequence.polygons - ORIGIN)
