"""Maps high-depth images (10- to 32-bit integers and floats) to 8 bits."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress

import cv2
import numpy as np

from tftrack.errors import InputError

IntensityRange = tuple[float, float]  # The pixel values that map to 0 and 255.
MAX_SAMPLED_FRAMES = 64


def validate_intensity_range(intensity_range: Iterable[float | str] | None) -> IntensityRange | None:
    """Returns `intensity_range` as two floats, or None for None."""
    if intensity_range is None:
        return None
    with suppress(TypeError, ValueError):
        low, high = map(float, intensity_range)
        if 0 < high - low < math.inf and not isinstance(intensity_range, str):
            return low, high
    raise InputError(f"intensity_range must be two finite numbers with low < high, got {intensity_range!r}")


def measure_intensity_range(decode_frame: Callable[[int], np.ndarray], frame_count: int) -> IntensityRange | None:
    """Measures a clip's minimum and maximum on evenly spaced frames, ignoring NaN, infinity and hot or dead pixels.

    Args:
        decode_frame: returns the stored pixel values of the frame at an index.
        frame_count: the length of the clip.

    Returns:
        The range, or None if the clip is 8-bit or has no finite value.
    """
    extrema = []
    for index in np.linspace(0, frame_count - 1, min(frame_count, MAX_SAMPLED_FRAMES)).round():
        # A corrupt frame is reported when it is read, so that the frames before it can be tracked.
        with suppress(InputError):
            image = decode_frame(int(index))
            if image.dtype == np.uint8:
                return None
            is_finite = np.isfinite(image)
            if (values := image[is_finite]).size:
                filtered = cv2.medianBlur(np.where(is_finite, image, values[0]).astype(np.float32), 3)
                extrema.append([(values.min(), filtered.min()), (values.max(), filtered.max())])
    if not extrema:
        return None
    low, filtered_low = np.min(extrema, axis=0)[0].tolist()
    high, filtered_high = np.max(extrema, axis=0)[1].tolist()
    # An extremum is a sensor defect if it lies further outside the median-filtered range than that range is wide.
    margin = filtered_high - filtered_low or math.inf
    low = low if filtered_low - low <= margin else filtered_low
    high = high if high - filtered_high <= margin else filtered_high
    return low, (high if high > low else low + max(1, abs(low)))


def convert_to_uint8(image: np.ndarray, intensity_range: IntensityRange | None) -> np.ndarray:
    """Maps `intensity_range` linearly to [0, 255], clipping values outside it and mapping NaN to 0.

    If `intensity_range` is None, a uint8 image is returned unchanged and any other is mapped from its own range.
    """
    if intensity_range is None and image.dtype == np.uint8:
        return image
    low, high = intensity_range or measure_intensity_range(lambda _: image, 1) or (0, 1)
    values = image.astype(np.result_type(image, np.float32)).clip(low, high)
    return np.nan_to_num((values - low) * (255 / (high - low))).round().clip(0, 255).astype(np.uint8)
