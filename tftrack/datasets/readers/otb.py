"""OTB-2013, OTB-50 and OTB-100: `NAME/groundtruth_rect.txt` in 1-based pixels, and `NAME/img/`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tftrack.datasets.frames import find_images
from tftrack.datasets.readers import otb_catalog
from tftrack.datasets.readers.annotations import read_sequence
from tftrack.datasets.readers.listing import Entry, create_layout_error, list_directory, select_paths
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec

ORIGIN = 1

# The first and last annotated frame, 1-based, of the videos that have additional frames.
_ANNOTATED_FRAME_RANGES = {
    "david": (300, 770),
    "diving": (1, 215),
    "football1": (1, 74),
    "freeman3": (1, 460),
    "freeman4": (1, 283),
}
_TIGER1_ROW_COUNT, _TIGER1_SKIPPED_ROW_COUNT = 354, 5
_ANNOTATION_NAME = re.compile(r"groundtruth_rect(?:\.(\d+))?\.txt", re.IGNORECASE)


def list_entries(spec: DatasetSpec) -> list[Entry]:
    paths = dict(_find_targets(spec.root)) or dict(_find_targets(spec.root / "sequences"))
    if not paths:
        raise create_layout_error(spec, "NAME/groundtruth_rect.txt and NAME/img/")
    selected = set(select_paths(paths, otb_catalog.get_edition_targets(spec.kind), spec.kind) or paths.values())
    return [
        Entry(path.parent.name, (path, path.parent / "img"), partial(_read_target, name, path))
        for name, path in paths.items()
        if path in selected
    ]


def _find_targets(root: Path) -> Iterator[tuple[str, Path]]:
    """Yields each target's name and annotation file."""
    for directory in list_directory(root):
        for path in list_directory(directory):
            match = _ANNOTATION_NAME.fullmatch(path.name)
            if match and not match[1]:
                # Repackaged copies have a directory per target: Jogging-1, Jogging_1 or Jogging.1, and plain Human4.
                name = re.sub(r"[._](\d)$", r"-\1", directory.name)
                yield f"{name}-2" if name.casefold() == "human4" else name, path
            elif match and path.read_bytes().strip():  # Human4's first file is empty.
                yield f"{directory.name}-{match[1]}", path


def _read_target(name: str, path: Path) -> Iterator[AnnotatedSequence]:
    sequence, images = read_sequence(name, path), find_images(path.parent / "img")
    is_full_tiger1 = name.casefold() == "tiger1" and len(sequence) == _TIGER1_ROW_COUNT
    skipped_row_count = _TIGER1_SKIPPED_ROW_COUNT if is_full_tiger1 else 0
    if images:
        names = images.names
        if len(names) > len(sequence) and name.casefold() in _ANNOTATED_FRAME_RANGES:
            first, last = _ANNOTATED_FRAME_RANGES[name.casefold()]
            names = names[first - 1 : last]
        images = replace(images, names=names[skipped_row_count:])
    yield replace(
        sequence,
        polygons=sequence.polygons[skipped_row_count:] - ORIGIN,
        frame_reader=images,
        attributes=otb_catalog.get_attributes(name),
        skipped_row_count=skipped_row_count,
    )
