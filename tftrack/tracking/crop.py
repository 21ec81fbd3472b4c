"""Extracts a model's crop from a frame, with anti-aliasing."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from tftrack.io.frames import Pixels

# Irregular, so that axis-aligned stripes of 1 to 12 cycles per crop pixel keep at most 0.4 of their amplitude.
_IRREGULAR_OFFSETS = np.array([[-26, -26], [-20, 10], [-12, -12], [-2, 24], [7, 7], [10, -20], [20, 20], [24, -2]]) / 64

#: The supersampling rule of every runtime, as (maximum step, offsets). The step is the number of frame pixels per crop
#: pixel along the window's longer axis, and selects the first entry that covers it. A crop pixel is the mean of
#: samples at that entry's offsets from its center, in crop pixels. No two offsets share a row or a column, which
#: avoids moire on fine stripes. The last entry bounds the cost for large targets.
TAPS = (
    (1.6, np.zeros((1, 2))),
    (6.0, np.array([[-3, -1], [1, -3], [3, 1], [-1, 3]]) / 8),
    (12.0, np.array([[-7, -1], [-5, 5], [-3, -5], [-1, 3], [1, -3], [3, 7], [5, 1], [7, -7]]) / 16),
    (math.inf, _IRREGULAR_OFFSETS),
)

_CORNER_OFFSETS = [(limit, (taps + 0.5).tolist()) for limit, taps in TAPS]
_MAX_BILINEAR_SAMPLES = 4  # More samples are nearest-neighbor, at half the cost.
_MARGIN = 2  # Pixels around the window that interpolation may read.


def cut(frame: Pixels, window: np.ndarray, size: int, fill: Sequence[float]) -> np.ndarray:
    """Returns a `size` x `size` crop with the channels of `frame`.

    Args:
        frame: an array or a `LazyImage`, of which only the region under `window` is read.
        window: (2, 3) transform from crop pixels to frame pixels.
        fill: the color outside the frame.
    """
    (a, b, x), (c, d, y) = window.tolist()
    step = max(math.hypot(a, c), math.hypot(b, d))
    offsets = next(offsets for limit, offsets in _CORNER_OFFSETS if not step > limit)
    if not (isinstance(frame, np.ndarray) and frame[0].flags.c_contiguous and frame.strides[0] > 0):
        frame = _copy_covered_region(frame, window, size)
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if len(offsets) <= _MAX_BILINEAR_SAMPLES else cv2.INTER_NEAREST)
    # OpenCV's integer coordinates are pixel centers.
    matrices = np.array([[[a, b, x + a * u + b * v - 0.5], [c, d, y + c * u + d * v - 0.5]] for u, v in offsets])
    samples = [cv2.warpAffine(frame, matrix, (size, size), flags=flags, borderValue=fill) for matrix in matrices]
    while len(samples) > 1:
        samples = [cv2.addWeighted(p, 0.5, q, 0.5, 0) for p, q in zip(samples[::2], samples[1::2], strict=True)]
    return samples[0]


def _copy_covered_region(frame: Pixels, window: np.ndarray, size: int) -> np.ndarray:
    """Returns a contiguous image that is initialized only under `window`. OpenCV would copy a whole strided frame.

    It keeps the frame's origin, because OpenCV's rounding of a sample depends on its coordinates.
    """
    (a, b, x), (c, d, y) = window.tolist()
    rows = _find_covered_range(y, c * size, d * size, frame.shape[0])
    columns = _find_covered_range(x, a * size, b * size, frame.shape[1])
    image = np.empty((rows.stop, columns.stop, *frame.shape[2:]), frame.dtype)
    image[rows, columns] = frame[rows, columns]
    return image


def _find_covered_range(origin: float, first_side: float, second_side: float, length: int) -> slice:
    """Returns the non-empty range of pixels that a parallelogram covers, along an axis of `length` pixels."""
    low = origin + min(0, first_side) + min(0, second_side) - _MARGIN
    high = origin + max(0, first_side) + max(0, second_side) + _MARGIN
    return slice(int(min(max(0, low), length - 1)), int(min(max(0, high), length - 1)) + 1)
