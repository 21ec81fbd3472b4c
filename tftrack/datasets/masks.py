"""Mask readers: picklable references to a target's label images or COCO segmentation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tftrack.datasets.frames import WHOLE_FILE, check_label_size, read_bytes
from tftrack.errors import InputError
from tftrack.io.frames import EXIF_ORIENTATION_TAG, apply_orientation
from tftrack.io.images import translate_decoder_errors

_VOID_LABEL = 255  # In DAVIS and Pascal VOC, pixels that are neither object nor background.
_MIN_POLYGON_COORDINATES = 6  # pycocotools would read four numbers as a box.


def read_labels(path: Path, byte_range: tuple[int, int] = WHOLE_FILE) -> tuple[np.ndarray, bool]:
    """Reads a label image. A color palette numbers several objects; any other image shows one, bright on dark.

    Returns:
        (H, W) uint8 object labels with 0 for the background, and whether an EXIF orientation was applied to them.
    """
    # OpenCV would convert palette indices to colors.
    with read_bytes(path, *byte_range) as file, translate_decoder_errors(file.name), Image.open(file) as image:
        palette = image.getpalette() if image.mode == "P" else None
        if palette and len(set(palette[3:6])) > 1:
            labels = np.array(image)
            labels[labels == _VOID_LABEL] = 0
        else:
            gray = np.asarray(image.convert("L"))
            labels = (gray > gray.max() // 2).view(np.uint8)
        orientation = image.getexif().get(EXIF_ORIENTATION_TAG, 1)
    return apply_orientation(labels, orientation), orientation in range(2, 9)


@dataclass(frozen=True)
class LabelImages:
    """One object in a label image per frame. Frames beyond `names` have no mask."""

    directory: str
    names: tuple[str, ...]
    label: int
    size: tuple[int, int] | None
    byte_range: tuple[int, int] = WHOLE_FILE

    def read_mask(self, index: int) -> np.ndarray | None:
        if index >= len(self.names):
            return None
        path = Path(self.directory, self.names[index])
        labels, _ = read_labels(path, self.byte_range)
        check_label_size(str(path), labels, self.size)
        return labels == self.label


@dataclass(frozen=True)
class CocoSegmentation:
    """A COCO annotation's `segmentation` field: polygons, or compressed or uncompressed run lengths."""

    image_name: str
    segmentation: Any
    size: tuple[int, int]

    def read_mask(self, index: int) -> np.ndarray | None:
        from pycocotools import mask as coco_mask  # Deferred: no other kind needs it.

        name, (width, height) = f"the segmentation of {self.image_name}", self.size
        try:
            if isinstance(self.segmentation, dict):
                run_lengths = {"size": (height, width), **self.segmentation}
                if not isinstance(run_lengths["counts"], str):
                    run_lengths = coco_mask.frPyObjects(run_lengths, height, width)
            elif polygons := [points for points in self.segmentation if len(points) >= _MIN_POLYGON_COORDINATES]:
                run_lengths = coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))
            else:
                return None
            mask = coco_mask.decode(run_lengths)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{name} is invalid: {error}") from None
        check_label_size(name, mask, self.size)
        return np.ascontiguousarray(mask, bool)
