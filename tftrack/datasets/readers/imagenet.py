"""ImageNet VID and DET: `Annotations/TASK/SPLIT/` mirrors `Data/TASK/SPLIT/`, with a 0-based XML file per image."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tftrack.datasets.frames import ImageFiles, find_images
from tftrack.datasets.readers.listing import Entry, create_layout_error, iterate_input_paths, list_directory
from tftrack.datasets.readers.pascal_xml import read_annotation, read_polygon
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError

ORIGIN = 0


def list_entries(spec: DatasetSpec) -> list[Entry]:
    """Lists each directory of annotations, at any depth."""
    subset = f"{spec.kind.upper()}/{spec.split or 'train'}"
    annotation_root, data_root = spec.root / "Annotations" / subset, spec.root / "Data" / subset
    tree = os.walk(annotation_root, followlinks=True)
    directories = sorted(Path(directory) for directory, _, names in tree if any(map(_is_annotation, names)))
    if not directories:
        raise create_layout_error(spec, f"Annotations/{subset}/ and Data/{subset}/")
    read_sequences = _read_video if spec.kind == "vid" else _read_images
    pairs = [(directory, data_root / directory.relative_to(annotation_root)) for directory in directories]
    return [Entry(pair[0].name, iterate_input_paths(*pair), partial(read_sequences, spec, *pair)) for pair in pairs]


def _is_annotation(name: str) -> bool:
    return name.endswith(".xml") and not name.startswith(".")


def _list_annotations(directory: Path) -> list[Path]:
    return [path for path in list_directory(directory) if _is_annotation(path.name)]


def _read_video(spec: DatasetSpec, directory: Path, image_directory: Path) -> Iterator[AnnotatedSequence]:
    paths, images = _list_annotations(directory), find_images(image_directory)
    tracks: dict[str, np.ndarray] = defaultdict(lambda: np.full((len(paths), 4, 2), np.nan))
    for index, path in enumerate(paths):
        elements, size = read_annotation(path)
        for element in elements:
            if (polygon := read_polygon(element, ORIGIN, path)) is not None:
                tracks[element.findtext("trackid", "0").strip()][index] = polygon
    images = replace(images, label_size=size, exif=spec.exif) if images else None
    for track_id, polygons in tracks.items():
        yield AnnotatedSequence(f"{directory.name}.{track_id}", polygons, images)


def _read_images(spec: DatasetSpec, directory: Path, image_directory: Path) -> Iterator[AnnotatedSequence]:
    image_names = {path.stem: path.name for path in list_directory(image_directory)}
    for path in _list_annotations(directory):
        elements, size = read_annotation(path)
        for number, element in enumerate(elements, 1):
            if path.stem not in image_names:
                raise InputError(f"{path} has no image in {image_directory}")
            if (polygon := read_polygon(element, ORIGIN, path)) is not None:
                image = ImageFiles(str(image_directory), (image_names[path.stem],), size, spec.exif)
                yield AnnotatedSequence(f"{path.stem}.{number}", polygon[None], image)
