"""Adds masks to the boxes of a Pascal VOC directory, with SAM 2.1, so that training can paste their objects.

    pip install torch torchvision transformers timm
    python tools/segment_boxes.py data/VOC2012

Writes `SegmentationObject/NAME.png` for each image that has none. These masks are model-labelled. An object whose
mask does not fill its box gets no mask, and training skips it.
"""

from pathlib import Path

import cv2
import numpy as np
from clip_labeler import ClipLabeler, resize_mask
from PIL import Image
from tqdm import tqdm

from tftrack.atomic import atomic_open
from tftrack.cli.program import run_program
from tftrack.datasets.readers.pascal_xml import read_annotation, read_polygon
from tftrack.datasets.readers.voc import ORIGIN
from tftrack.errors import InputError
from tftrack.io.images import read_image
from tftrack.regions import box_to_polygon
from tftrack.regions.overlap import polygon_iou

BOX_IOU_THRESHOLD = 0.75
PALETTE = [channel for label in range(256) for channel in (label * 97 % 256, label * 41 % 256, label)]


def segment_image(labeler: ClipLabeler, image: np.ndarray, polygons: dict[int, np.ndarray]) -> np.ndarray:
    """Returns (H, W) object labels. Where two masks overlap, the smaller object is in front."""
    size = image.shape[1::-1]
    boxes = np.array([(polygon[::2] / size).ravel() for polygon in polygons.values()])
    masks = [resize_mask(mask, size) for mask in labeler.segment_boxes([image], [boxes])]
    labels = np.zeros(image.shape[:2], np.uint8)
    for label, mask in sorted(zip(polygons, masks, strict=True), key=lambda item: -item[1].sum()):
        if polygon_iou(box_to_polygon(cv2.boundingRect(mask.view(np.uint8))), polygons[label]) > BOX_IOU_THRESHOLD:
            labels[mask] = label
    return labels


def main(argv: list[str]) -> None:
    if len(argv) != 2 or not (files := sorted(Path(argv[1]).glob("Annotations/*.xml"))):
        raise InputError(f"expected one Pascal VOC directory with Annotations/NAME.xml, got {argv[1:]}")
    root, labeler = Path(argv[1]), ClipLabeler()
    for file in tqdm(files, unit=" images"):
        output = root / "SegmentationObject" / f"{file.stem}.png"
        polygons = {label: read_polygon(box, ORIGIN, file) for label, box in enumerate(read_annotation(file)[0], 1)}
        polygons = {label: polygon for label, polygon in polygons.items() if polygon is not None}
        if output.exists() or not polygons:
            continue
        labels = Image.fromarray(segment_image(labeler, read_image(root / "JPEGImages" / f"{file.stem}.jpg"), polygons))
        labels.putpalette(PALETTE)
        with atomic_open(output, "wb") as stream:
            labels.save(stream, "png")


if __name__ == "__main__":
    run_program(main)
