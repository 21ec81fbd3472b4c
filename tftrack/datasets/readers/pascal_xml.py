"""The XML annotation format of Pascal VOC, ImageNet DET and ImageNet VID."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from tftrack.errors import InputError
from tftrack.regions import box_to_polygon


def read_annotation(path: Path) -> tuple[list[ElementTree.Element], tuple[int, int] | None]:
    """Returns the `object` elements, and the image's width and height if the file states them."""
    try:
        annotation = ElementTree.parse(path)
        width, height = (int(float(annotation.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
    except (ElementTree.ParseError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is not a valid XML annotation: {error}") from None
    return annotation.findall("object"), (width, height) if width > 0 and height > 0 else None


def read_polygon(element: ElementTree.Element, origin: int, path: Path) -> np.ndarray | None:
    """Returns the (4, 2) corners of an element's `bndbox`, whose bounds are inclusive, or None if it is empty."""
    texts = [element.findtext(f"bndbox/{name}", "") for name in ("xmin", "ymin", "xmax", "ymax")]
    try:
        left, top, right, bottom = (float(text) - origin for text in texts)
    except ValueError:
        raise InputError(f"{path}: bndbox requires the numbers xmin, ymin, xmax and ymax, got {texts}") from None
    return box_to_polygon((left, top, right - left + 1, bottom - top + 1)) if right > left and bottom > top else None
