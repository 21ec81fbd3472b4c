"""Pascal VOC: `Annotations/NAME.xml` in 1-based pixels, `JPEGImages/NAME.jpg` and any `SegmentationObject/NAME.png`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tftrack.datasets.frames import ImageFiles
from tftrack.datasets.masks import LabelImages
from tftrack.datasets.readers.listing import Entry, create_layout_error, list_directory, read_names, select_paths
from tftrack.datasets.readers.pascal_xml import read_annotation, read_polygon
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError

ORIGIN = 1


def list_entries(spec: DatasetSpec) -> list[Entry]:
    root = spec.root
    paths = {path.stem: path for path in list_directory(root / "Annotations") if path.suffix.lower() == ".xml"}
    if not paths:
        raise create_layout_error(spec, "Annotations/NAME.xml and JPEGImages/NAME.jpg, as in VOCdevkit/VOC2007")
    names = read_names(root / "ImageSets" / "Main" / f"{spec.split}.txt") if spec.split else list(paths)
    image_paths = {path.stem: path for path in list_directory(root / "JPEGImages")}
    entries = []
    for path in select_paths(paths, names, f"split {spec.split}"):
        if path.stem not in image_paths:
            raise InputError(f"{path} has no image in {root / 'JPEGImages'}")
        input_paths = (path, image_paths[path.stem], root / "SegmentationObject" / f"{path.stem}.png")
        entries.append(Entry(path.stem, input_paths, partial(_read_objects, spec, *input_paths)))
    return entries


def _read_objects(spec: DatasetSpec, path: Path, image_path: Path, mask_path: Path) -> Iterator[AnnotatedSequence]:
    elements, size = read_annotation(path)
    image = ImageFiles(str(image_path.parent), (image_path.name,), size, spec.exif)
    for label, element in enumerate(elements, 1):
        if element.findtext("difficult", "0").strip() == "1":
            continue
        mask = LabelImages(str(mask_path.parent), (mask_path.name,), label, size) if mask_path.is_file() else None
        targets = [(f"{path.stem}.{label}", element, mask)]
        if spec.parts and (head := element.find("part[name='head']")) is not None:
            targets.append((f"{path.stem}.{label}-head", head, None))
        for name, target, mask_reader in targets:
            if (polygon := read_polygon(target, ORIGIN, path)) is not None:
                yield AnnotatedSequence(name, polygon[None], image, mask_reader)
