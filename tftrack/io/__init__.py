"""Frame sources, box tables and output writers. PyAV is imported only when a video is opened."""

from collections.abc import Iterator
from os import PathLike

import cv2  # noqa: F401  # Must load before any submodule imports PyAV, or OpenCV's windows can freeze.
import numpy as np


def read_frames(path: str | PathLike[str], intensity_range: tuple[float, float] | None = None) -> Iterator[np.ndarray]:
    """Yields the RGB uint8 frames of a video file, a multi-page TIFF or an image directory."""
    from tftrack.io.sources import open_source

    return (frame.image for frame in open_source(path, intensity_range=intensity_range).read_frames())
