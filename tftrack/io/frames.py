"""Validates and converts frames held in memory."""

from abc import ABC, abstractmethod
from typing import Any, Literal, overload

import cv2
import numpy as np

from tftrack.errors import InputError
from tftrack.io.intensity import IntensityRange, convert_to_uint8

MIN_SIDE = 8
MAX_SIDE = 8192
EXIF_ORIENTATION_TAG = 0x0112
# As arrays, these PIL modes have the shape and dtype of gray, RGB or RGBA images, but another meaning.
_NON_RGB_PIL_MODES = ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV", "LAB")


class LazyImage(ABC):
    """An (H, W, 3) RGB image that converts only the pixels that are read. Several threads may read it at once."""

    shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    @abstractmethod
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Converts the whole image, once."""

    @abstractmethod
    def __getitem__(self, slices: tuple[slice, slice]) -> np.ndarray:
        """Returns exactly `np.asarray(self)[rows, columns]`."""


Pixels = np.ndarray | LazyImage


@overload
def check_frame(frame: Any, intensity_range: IntensityRange | None = None) -> np.ndarray: ...
@overload
def check_frame(frame: Any, *, keep_lazy: Literal[True]) -> Pixels: ...
def check_frame(frame: Any, intensity_range: IntensityRange | None = None, *, keep_lazy: bool = False) -> Pixels:
    """Validates an array, a `cv2.UMat` or a PIL image, and applies a PIL image's EXIF orientation.

    Args:
        frame: an RGB, RGBA or gray image.
        intensity_range: the values to map to 0 and 255. Without it, `frame` must be uint8.
        keep_lazy: whether to return a `LazyImage` as it is, instead of converting all of it.

    Returns:
        A uint8 array of shape (H, W, 3), (H, W, 4) or (H, W). An array is not copied unless it is mapped, so the
        result may be read-only or non-contiguous.
    """
    if type(frame) is not np.ndarray and not (keep_lazy and isinstance(frame, LazyImage)):
        frame = _convert_to_array(frame)
    shape = frame.shape
    if len(shape) != 2 and (len(shape) != 3 or shape[2] not in (1, 3, 4)):
        raise InputError(f"frame must be one image of shape (H, W, 3), (H, W, 4) or (H, W), got {shape}")
    if not (MIN_SIDE <= shape[0] <= MAX_SIDE and MIN_SIDE <= shape[1] <= MAX_SIDE):
        raise InputError(f"frame width and height must be {MIN_SIDE} to {MAX_SIDE} pixels, got {shape[1]}x{shape[0]}")
    if intensity_range is not None:
        frame = convert_to_uint8(frame, intensity_range)
    elif frame.dtype != np.uint8:
        raise InputError(
            f"frame must be uint8, got {frame.dtype}: scale it to [0, 255] and pass frame.astype(np.uint8), "
            "or pass intensity_range to tftrack.track"
        )
    return frame[..., 0] if shape[2:] == (1,) else frame


def to_rgb(image: np.ndarray) -> np.ndarray:
    """Converts a gray, RGB or RGBA image to (H, W, 3)."""
    if image.ndim == 2:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    return cv2.cvtColor(image, cv2.COLOR_RGBA2RGB) if image.shape[2] == 4 else image


def apply_orientation(image: np.ndarray, orientation: int) -> np.ndarray:
    """Rotates and mirrors a stored (H, W, ...) array for display, as the EXIF `orientation` (1 to 8) specifies."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(image[::row_step, ::column_step])


def _convert_to_array(frame: Any) -> np.ndarray:
    if frame is None:
        raise InputError("frame is None: the video has ended, or the image could not be read")
    if isinstance(frame, cv2.UMat):
        return _convert_to_array(frame.get())
    if hasattr(frame, "getexif"):
        # Pillow applies and removes a TIFF's orientation when it loads the pixels, so the tag is read afterward.
        image = np.asarray(frame.convert("RGB") if frame.mode in _NON_RGB_PIL_MODES else frame)
        return apply_orientation(image, frame.getexif().get(EXIF_ORIENTATION_TAG, 1))
    if not hasattr(frame, "__array_interface__") and not hasattr(frame, "__array__"):
        raise InputError(f"frame must be a NumPy array or a PIL image, got {type(frame).__name__}")
    return np.asarray(frame)
