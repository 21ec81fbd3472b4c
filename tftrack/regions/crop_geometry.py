"""The transforms from a model's template and search crops to the frame."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

_EYE = np.eye(2, dtype="float32")
_MAX_ASPECT_RATIO = 6.0


@dataclass(frozen=True)
class CropConfig:
    """The geometry of a model's input crops.

    Attributes:
        template_size, search_size: side lengths of the square crops, in pixels.
        rectify: warp the crops so that the target is axis-aligned in both. Otherwise crops are only scaled, and the
            template covers a side of √((w + p)(h + p)) with p = (w + h) / 2, as in Siamese trackers.
        target_size: √(area) of the target in rectified crops, in pixels.
    """

    template_size: int = 127
    search_size: int = 255
    rectify: bool = False
    target_size: float = 48.0

    def window(self, affine: Any, size: int, xp: ModuleType = np) -> Any:
        """Returns the (..., 2, 3) transform from the pixels of a crop to the pixels of the frame.

        Args:
            affine: (..., 2, 3) targets on which the crops are centered.
            size: the side length of the crop, in pixels.
            xp: NumPy or `keras.ops`, so that training and tracking compute their crops with the same code.
        """
        linear = affine[..., :2]
        if self.rectify:
            # The target keeps the square root of its aspect ratio, which gives a thin one more pixels across.
            side_lengths = xp.sqrt(xp.sum(linear**2, -2, keepdims=True))
            aspect_ratio = xp.clip(
                side_lengths[..., :1] / side_lengths[..., 1:], 1 / _MAX_ASPECT_RATIO, _MAX_ASPECT_RATIO
            )
            anisotropy = xp.sqrt(xp.sqrt(aspect_ratio))
            linear = linear / (self.target_size * xp.concatenate([anisotropy, 1 / anisotropy], -1))
        else:
            side_lengths = xp.sum(xp.abs(linear), -1, keepdims=True)
            padded = side_lengths + xp.sum(side_lengths, -2, keepdims=True) / 2
            linear = xp.sqrt(padded[..., :1, :] * padded[..., 1:, :]) / self.template_size * _EYE
        return xp.concatenate([linear, affine[..., 2:] - xp.sum(linear, -1, keepdims=True) * (size / 2)], -1)
