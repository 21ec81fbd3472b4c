"""Encodes test videos."""

from contextlib import closing
from fractions import Fraction

from tftrack.io.writers.encoder import Encoder


def write_video(path, images, pixel_aspect_ratio=Fraction(1)):
    """Writes RGB `images` at 25 frames per second, and returns `path`."""
    with closing(Encoder(path, path.suffix, 25, pixel_aspect_ratio)) as encoder:
        for index, image in enumerate(images):
            encoder.write(image, index / 25)
    return path
