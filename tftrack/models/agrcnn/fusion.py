"""Fuses the search features with their similarity to each point of the template."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tftrack.geometry import Tensor
from tftrack.layers.quantization import add_quantization_point as quantize
from tftrack.layers.similarity import compute_similarity, flatten_cells
from tftrack.models.agrcnn.neck import create_conv

_FINE_CHANNELS = 32
_INVERSE_TEMPERATURE = 12.0
_INPUT_GAIN = 3.0  # The inputs are components of unit vectors and cosines, whose variance is far below 1.


class Fusion(keras.layers.Layer):
    """Returns one feature map, at the finest level's stride.

    Args:
        width, depth: channels and number of the residual blocks, which run at the coarsest level.
        has_fine_level: whether the inputs have a second level, at half the stride.
    """

    def __init__(self, width: int, depth: int, has_fine_level: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.has_fine_level = has_fine_level
        self.input_conv = create_conv(width)
        self.blocks = [
            (create_conv(width, 3, activation="relu"), create_conv(width, 3, kernel_initializer="zeros"))
            for _ in range(depth)
        ]
        if has_fine_level:
            self.fine_input_conv = create_conv(_FINE_CHANNELS, activation="relu")
            self.downsample_conv = create_conv(width, 3, strides=2)
            self.upsample_conv = create_conv(_FINE_CHANNELS)
            self.fine_output_conv = create_conv(_FINE_CHANNELS, 3, activation="relu")

    def call(
        self,
        features: list[Tensor],
        templates: list[Tensor],
        readouts: Sequence[Tensor] = (),
        template_embedding: Tensor | None = None,
    ) -> Tensor:
        """Fuses per-level inputs, finest first.

        Args:
            features: (B, H, W, C) search features.
            templates: (B, points, C) vectors with which every cell is compared.
            readouts: (B, H * W, n) additional channels from the memory.
            template_embedding: (B, width), added to every coarse cell.
        """
        coarse = features[-1]
        similarity = compute_similarity(coarse, templates[-1])
        # Relative to the best cell, so that a cell is informed of a better match elsewhere in the crop.
        relative_similarity = ops.exp(_INVERSE_TEMPERATURE * (similarity - ops.max(similarity, 1, keepdims=True)))
        inputs = ops.concatenate([flatten_cells(coarse), similarity, relative_similarity, *readouts[-1:]], -1)
        x = quantize(
            self.input_conv(quantize(ops.reshape(inputs * _INPUT_GAIN, (-1, *coarse.shape[1:3], inputs.shape[-1]))))
        )
        if template_embedding is not None:
            x = quantize(x + quantize(ops.reshape(template_embedding, (-1, 1, 1, template_embedding.shape[-1]))))
        if self.has_fine_level:
            fine = quantize(self._project_fine_level(features[0], templates[0], readouts[:1]))
            x = quantize(x + quantize(self.downsample_conv(fine)))
        for first_conv, second_conv in self.blocks:
            x = quantize(x + quantize(second_conv(quantize(first_conv(x)))))
        x = quantize(ops.relu(x))
        if not self.has_fine_level:
            return x
        # With an odd crop size, the fine map has one cell less than twice the coarse one.
        upsampled = _upsample_nearest(quantize(self.upsample_conv(x)))[:, : fine.shape[1], : fine.shape[2]]
        return quantize(self.fine_output_conv(quantize(fine + upsampled)))

    def _project_fine_level(self, features: Tensor, template: Tensor, readouts: Sequence[Tensor]) -> Tensor:
        """Applies `fine_input_conv` to the concatenation of `features`, their similarity and `readouts`.

        The similarity is linear in `features`, so `template` is folded into the kernel and it is never computed.
        """
        conv, channels = self.fine_input_conv, features.shape[-1]
        readout_start = channels + template.shape[1]
        if not conv.built:
            conv.build((*features.shape[:-1], readout_start + sum(readout.shape[-1] for readout in readouts)))
        kernel, bias = ops.cast(conv.kernel, features.dtype)[0, 0] * _INPUT_GAIN, ops.cast(conv.bias, features.dtype)
        folded_kernel = kernel[:channels] + ops.matmul(ops.swapaxes(template, 1, 2), kernel[channels:readout_start])
        offset = sum((ops.matmul(readout, kernel[readout_start:]) for readout in readouts), bias)
        x = ops.matmul(flatten_cells(features), folded_kernel) + offset
        return ops.reshape(ops.relu(x), (-1, *features.shape[1:3], _FINE_CHANNELS))


def _upsample_nearest(x: Tensor) -> Tensor:
    """Repeats each cell 2 x 2 times, using only operators that XNNPACK supports."""
    _, rows, columns, channels = x.shape
    widened = ops.reshape(ops.concatenate([x, x], -1), (-1, rows, 2 * columns * channels))
    return ops.reshape(ops.concatenate([widened, widened], -1), (-1, 2 * rows, 2 * columns, channels))
