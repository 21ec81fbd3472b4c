"""Converts a decoded video frame, or only a region of it, to an array in display orientation."""

import threading
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from tftrack.io.frames import LazyImage

MIN_LAZY_PIXELS = 640 * 480  # Converting a smaller frame takes no longer than setting up a region's conversion.
# The planar formats whose regions convert to the same pixels as the whole frame, and their bytes per sample.
SAMPLE_BYTES = {
    **dict.fromkeys(("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p"), 1),
    **dict.fromkeys(("yuv420p10le", "yuv422p10le"), 2),
}
_ALIGNMENT = 16  # A multiple of the chroma subsampling, the dither pattern's period and the SIMD width.
_CHROMA_MARGIN = 4  # Pixels around a region from which its chroma may be interpolated.
_MAX_REGION_FRACTION = 0.5  # Of the frame's area. Beyond it in total, the whole frame is converted once.
COLOR_ATTRIBUTES = ("colorspace", "color_range", "color_primaries", "color_trc", "chroma_location")


class Orientation(NamedTuple):
    """How a player displays a stored frame: it transposes first, and then reverses the columns and the rows."""

    transposes: bool = False
    flips_x: bool = False
    flips_y: bool = False

    def apply(self, image: np.ndarray) -> np.ndarray:
        if self.transposes:
            image = cv2.transpose(image)
        if self.flips_x or self.flips_y:
            image = cv2.flip(image, -1 if self.flips_x and self.flips_y else int(self.flips_x))
        return image


def read_orientation(video_frame: av.VideoFrame) -> Orientation:
    data = video_frame.side_data.get("DISPLAYMATRIX")
    if data is None:
        return Orientation()
    # The matrix displays the stored point (x, y) at (ax + cy, bx + dy).
    (a, b), (c, d) = np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2].tolist()
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)


def supports_regions(video_frame: av.VideoFrame) -> bool:
    """Returns whether `VideoImage` is exact and worthwhile. FFmpeg resamples the chroma of odd sizes and of fields."""
    width, height = video_frame.width, video_frame.height
    return (
        video_frame.format.name in SAMPLE_BYTES
        and width * height >= MIN_LAZY_PIXELS
        and not (width % 2 or height % 2 or video_frame.interlaced_frame)
    )


class VideoImage(LazyImage):
    """A decoded frame for which `supports_regions` holds."""

    def __init__(self, video_frame: av.VideoFrame, orientation: Orientation) -> None:
        stored_shape = video_frame.height, video_frame.width
        self.shape = (*(stored_shape[::-1] if orientation.transposes else stored_shape), 3)
        self._orientation = orientation
        self._content: av.VideoFrame | np.ndarray = video_frame
        self._remaining_area = _MAX_REGION_FRACTION * video_frame.width * video_frame.height
        self._lock = threading.Lock()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        with self._lock:
            if isinstance(self._content, av.VideoFrame):
                self._content = self._orientation.apply(_convert_to_rgb(self._content))
            return np.array(self._content, dtype, copy=copy)

    def __getitem__(self, slices: tuple[slice, slice]) -> np.ndarray:
        (height, width, _), orientation, content = self.shape, self._orientation, self._content
        rows, columns = range(height)[slices[0]], range(width)[slices[1]]
        area = len(rows) * len(columns)
        self._remaining_area -= area  # A lost update in another thread changes only the speed.
        if isinstance(content, np.ndarray) or self._remaining_area < 0 or not area or {rows.step, columns.step} != {1}:
            return np.asarray(self)[slices]
        if orientation.flips_y:
            rows = range(height - rows.stop, height - rows.start)
        if orientation.flips_x:
            columns = range(width - columns.stop, width - columns.start)
        if orientation.transposes:
            rows, columns = columns, rows
        return orientation.apply(_convert_region(content, rows, columns))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles and copies as an array, because a decoded frame supports neither."""
        return np.asarray, (np.asarray(self),)


def _convert_region(video_frame: av.VideoFrame, rows: range, columns: range) -> np.ndarray:
    """Converts the given rows and columns of the stored frame."""
    (top, bottom), (left, right) = _pad_range(rows, video_frame.height), _pad_range(columns, video_frame.width)
    region = av.VideoFrame(right - left, bottom - top, video_frame.format.name)
    for name in COLOR_ATTRIBUTES:
        setattr(region, name, getattr(video_frame, name))
    sample_bytes = SAMPLE_BYTES[video_frame.format.name]
    for source, destination in zip(video_frame.planes, region.planes, strict=True):
        y, x = top * source.height // video_frame.height, left * source.width // video_frame.width * sample_bytes
        height, width = destination.height, destination.width * sample_bytes
        view_plane(destination)[:, :width] = view_plane(source)[y : y + height, x : x + width]
    return _convert_to_rgb(region)[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]


def _pad_range(indices: range, length: int) -> tuple[int, int]:
    # FFmpeg converts a region narrower than the SIMD width with code that rounds differently.
    start = min(indices.start - _CHROMA_MARGIN, length - _ALIGNMENT) // _ALIGNMENT * _ALIGNMENT
    stop = -(-(indices.stop + _CHROMA_MARGIN) // _ALIGNMENT) * _ALIGNMENT
    return max(start, 0), min(stop, length)


def view_plane(plane: Any) -> np.ndarray:
    """Returns the bytes of a frame's plane, with each line's padding."""
    return np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)


def _convert_to_rgb(video_frame: av.VideoFrame) -> np.ndarray:
    return VideoReformatter().reformat(video_frame, format="rgb24", threads=1).to_ndarray()
