"""Layouts whose boxes derive from label images: DAVIS, and photographs in `images/` with their `masks/`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from tftrack.datasets.frames import ImageFiles, find_images
from tftrack.datasets.masks import LabelImages, read_labels
from tftrack.datasets.readers import listing
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError
from tftrack.io.images import IMAGE_SUFFIXES, list_images
from tftrack.regions import box_to_polygon

_DAVIS_RESOLUTIONS = ("480p", "Full-Resolution", "1080p")


def list_image_entries(spec: DatasetSpec) -> list[listing.Entry]:
    image_paths, mask_paths = (_list_images_by_stem(spec.root / name) for name in ("images", "masks"))
    if not image_paths or not mask_paths:
        raise listing.create_layout_error(spec, "images/NAME.jpg and masks/NAME.png")
    if unpaired := sorted(image_paths.keys() ^ mask_paths.keys()):
        raise InputError(f"{spec.path}: {len(unpaired)} names lack an image or a mask, such as {unpaired[0]}")
    return [
        listing.Entry(
            name,
            (path, mask_paths[name]),
            partial(_read_objects, spec, name, ImageFiles(str(path.parent), (path.name,)), [mask_paths[name]]),
            is_skippable=True,
        )
        for name, path in image_paths.items()
    ]


def list_davis_entries(spec: DatasetSpec) -> list[listing.Entry]:
    root = spec.root
    resolution = next((name for name in _DAVIS_RESOLUTIONS if (root / "Annotations" / name).is_dir()), "")
    videos = {path.name: path for path in listing.list_directory(root / "Annotations" / resolution) if path.is_dir()}
    if not videos:
        raise listing.create_layout_error(spec, "JPEGImages/480p/NAME/ and Annotations/480p/NAME/")
    names = list(videos)
    if spec.split:
        edition = next((name for name in ("2017", "2016") if (root / "ImageSets" / name).is_dir()), resolution)
        listed = listing.read_names(root / "ImageSets" / edition / f"{spec.split}.txt")
        # DAVIS 2016 lists each frame's path, and DAVIS 2017 each video's name.
        names = list(dict.fromkeys(Path(name).parent.name or name for name in listed))
    paths = listing.select_paths(videos, names, f"split {spec.split}")
    pairs = [(path, root / "JPEGImages" / resolution / path.name) for path in paths]
    return [
        listing.Entry(pair[0].name, listing.iterate_input_paths(*pair), partial(_read_video, spec, *pair))
        for pair in pairs
    ]


def _list_images_by_stem(directory: Path) -> dict[str, Path]:
    return {path.stem: path for path in listing.list_directory(directory) if path.suffix.lower() in IMAGE_SUFFIXES}


def _read_video(spec: DatasetSpec, mask_directory: Path, image_directory: Path) -> Iterator[AnnotatedSequence]:
    if not (mask_paths := list_images(mask_directory)):
        raise InputError(f"sequence {mask_directory.name} has no masks in {mask_directory}")
    return _read_objects(spec, mask_directory.name, find_images(image_directory), mask_paths)


def _read_objects(
    spec: DatasetSpec, name: str, images: ImageFiles | None, mask_paths: list[Path]
) -> Iterator[AnnotatedSequence]:
    # The test splits have a mask for the first frame only.
    frame_count = len(images) if images and len(mask_paths) == 1 else len(mask_paths)
    labeled_indices = (0,) if frame_count > len(mask_paths) else None
    boxes: dict[int, np.ndarray] = defaultdict(lambda: np.full((frame_count, 4), np.nan))
    for index, path in enumerate(mask_paths):
        labels, is_oriented = read_labels(path)
        for label in range(1, int(labels.max()) + 1):
            if (box := cv2.boundingRect((labels == label).view(np.uint8)))[2]:
                boxes[label][index] = box
    size = (labels.shape[1], labels.shape[0])
    # A mask with its own EXIF orientation has been rotated for display, so its image must be too.
    images = replace(images, label_size=size, exif=is_oriented or spec.exif) if images else None
    mask_names = tuple(path.name for path in mask_paths)
    for label in sorted(boxes):
        yield AnnotatedSequence(
            f"{name}.{label}" if len(boxes) > 1 else name,
            box_to_polygon(boxes[label]),
            images,
            LabelImages(str(mask_paths[0].parent), mask_names, label, size),
            labeled_indices=labeled_indices,
        )
