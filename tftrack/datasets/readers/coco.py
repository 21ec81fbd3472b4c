"""COCO: `annotations/instances_SPLIT.json`, and the images in `SPLIT/`."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tqdm import tqdm

from tftrack.datasets.frames import ImageFiles
from tftrack.datasets.masks import CocoSegmentation
from tftrack.datasets.readers.listing import Entry, create_layout_error
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError
from tftrack.regions import box_to_polygon


def list_entries(spec: DatasetSpec) -> list[Entry]:
    root, split = spec.root, spec.split or "train"
    paths = {path.stem.removeprefix("instances_"): path for path in root.glob("annotations/instances_*.json")}
    if split not in paths:  # `train` selects the newer of train2014 and train2017.
        split = max((name for name in paths if re.fullmatch(re.escape(split) + r"\d{4}", name)), default=split)
    if split not in paths:
        raise create_layout_error(spec, f"annotations/instances_{split}.json; found the splits {sorted(paths)}")
    directory = next((path for path in (root / split, root / "images" / split) if path.is_dir()), None)
    if directory is None:
        raise create_layout_error(spec, f"the images in {split}/")
    return [Entry(split, (paths[split], directory), partial(_read_instances, spec, paths[split], directory))]


def _read_instances(spec: DatasetSpec, path: Path, directory: Path) -> Iterator[AnnotatedSequence]:
    file_names = {image_path.name for image_path in directory.iterdir()}
    try:
        instances = json.loads(path.read_bytes())
        images = {image["id"]: image for image in instances["images"]}
        for target in tqdm(instances["annotations"], path.name, delay=1, disable=None, leave=False):
            if target.get("iscrowd") or min(target["bbox"][2:]) <= 0:
                continue
            image, segmentation = images[target["image_id"]], target.get("segmentation")
            name = image["file_name"]
            if name not in file_names and not (directory / name).is_file():
                raise InputError(f"{path} refers to the image {name}, which is not in {directory}")
            size = (int(image["width"]), int(image["height"])) if segmentation or image.get("width") else None
            yield AnnotatedSequence(
                f"{Path(name).stem}.{target['id']}",
                box_to_polygon([target["bbox"]]),
                ImageFiles(str(directory), (name,), size, spec.exif),
                CocoSegmentation(name, segmentation, size) if segmentation and size else None,
            )
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a COCO instances file: {type(error).__name__} {error}") from None
