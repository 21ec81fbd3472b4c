"""What a video output keeps of its source, besides the frames."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

# Code points of ITU-T H.273, which FFmpeg uses too.
BT709, UNSPECIFIED, BT601 = 1, 2, 5


class ColorTags(NamedTuple):
    """A video's color description, as H.273 code points.

    Attributes:
        matrix: the YUV matrix that the video states.
        conversion_matrix: the one that FFmpeg converts its frames to RGB with, which is BT.601 if it states none.
    """

    primaries: int = BT709
    transfer: int = BT709
    matrix: int = BT709
    conversion_matrix: int = BT709


class Soundtrack(NamedTuple):
    """The audio streams of a file.

    Attributes:
        read_origins: yields the timestamp, in seconds, at which a frame's time is 0. It yields another for each
            later segment of a concatenated file, where the timestamps restart.
    """

    path: Path
    stream_indices: tuple[int, ...]
    read_origins: Callable[[], Iterator[float]]


class VideoProperties(NamedTuple):
    """A source's nominal frame rate, pixel shape, colors and sound.

    Attributes:
        pixel_aspect_ratio: the displayed width of a pixel divided by its height.
        has_sound: true with no `soundtrack` if the sound cannot be read again, or does not match the frames' times.
    """

    fps: float
    pixel_aspect_ratio: Fraction = Fraction(1)
    colors: ColorTags = ColorTags()
    has_sound: bool = False
    soundtrack: Soundtrack | None = None
