"""GOT-10k: `SPLIT/list.txt`, and `SPLIT/NAME/` with frames, `groundtruth.txt`, `cover.label` and `meta_info.ini`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tftrack.datasets.frames import find_images
from tftrack.datasets.readers.annotations import read_flags, read_sequence
from tftrack.datasets.readers.listing import GROUND_TRUTH_NAME, Entry, create_layout_error, list_sequence_directories
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError
from tftrack.io.tables import read_text

_SPLITS = ("train", "val", "test")
_FILE_NAMES = (GROUND_TRUTH_NAME, "cover.label", "meta_info.ini")


def list_entries(spec: DatasetSpec) -> list[Entry]:
    splits = [spec.split] if spec.split else [split for split in _SPLITS if (spec.root / split).is_dir()]
    if len(splits) > 1:
        raise InputError(f"{spec.path} has the splits {', '.join(splits)}: select one with ?split={splits[0]}")
    directories = list_sequence_directories(spec.root.joinpath(*splits))
    if not directories:
        raise create_layout_error(spec, f"{spec.split or 'SPLIT'}/list.txt and NAME/groundtruth.txt beside it")
    return [
        Entry(directory.name, [directory, *map(directory.joinpath, _FILE_NAMES)], partial(_read_video, directory))
        for directory in directories
    ]


def _read_video(directory: Path) -> Iterator[AnnotatedSequence]:
    ground_truth_path, cover_path, metadata_path = map(directory.joinpath, _FILE_NAMES)
    sequence, images = read_sequence(directory.name, ground_truth_path), find_images(directory)
    if cover_path.is_file():
        # A tracker starts from the first box even if the target is fully covered there.
        sequence.polygons[1:][read_flags(cover_path, len(sequence))[1:] == 0] = np.nan
    elif images and len(sequence) == 1:  # The test split withholds all other annotations.
        polygons = np.concatenate([sequence.polygons, np.full((len(images) - 1, 4, 2), np.nan)])
        sequence = replace(sequence, polygons=polygons, labeled_indices=(0,))
    metadata = read_text(metadata_path) if metadata_path.is_file() else ""
    size = re.search(r"resolution:\s*\((\d+),\s*(\d+)\)", metadata)
    yield replace(sequence, frame_reader=images, size=(int(size[1]), int(size[2])) if size else None)
