"""Still images that carry the output tag."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from tftrack.io.writers.base import OUTPUT_TAG

_METADATA_BYTES = 1 << 16  # Every format that we write has its metadata this close to the start or the end.


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """Encodes an RGB image in the format that `suffix` names, with `OUTPUT_TAG` if that format supports EXIF."""
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = OUTPUT_TAG
    buffer = io.BytesIO()
    image_format = Image.registered_extensions()[suffix.lower()]
    options = {"quality": 95} if image_format in ("JPEG", "AVIF") else {"lossless": True}
    Image.fromarray(image).save(buffer, image_format, exif=exif, **options)
    return buffer.getvalue()


def is_tagged_image(path: Path) -> bool:
    """Returns whether an image or a plot, which may be an SVG or a PDF, carries `OUTPUT_TAG`."""
    with path.open("rb") as file:
        head = file.read(_METADATA_BYTES)
        file.seek(-len(head), os.SEEK_END)
        return OUTPUT_TAG.encode() in head + file.read()
