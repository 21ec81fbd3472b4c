"""SiamRPN++'s depthwise cross-correlation of a template with a search crop."""

from typing import Any

import keras
from keras import ops

from tftrack.geometry import Tensor


@keras.saving.register_keras_serializable("tftrack")
class DepthwiseCorrelation(keras.layers.Layer):
    """Cross-correlates each template with the search features of the same pair, per channel.

    Takes `search` (B, H, W, C) and `template` (B, h, w, C). Returns (B, H - h + 1, W - w + 1, C).
    """

    def call(self, search: Tensor, template: Tensor, training: bool = False) -> Tensor:
        convolve = _convolve_for_training if training else _convolve_depthwise
        return _unfold_batch(convolve(_fold_batch(search), _fold_batch(template)), search.shape[-1])

    def compute_output_shape(self, search_shape: Any, template_shape: Any) -> tuple[int | None, ...]:
        batch, rows, columns, channels = search_shape
        return batch, rows - template_shape[1] + 1, columns - template_shape[2] + 1, channels


@ops.custom_gradient
def _convolve_for_training(maps: Tensor, kernels: Tensor) -> tuple[Tensor, Any]:
    """Computes both gradients as correlations, which is much faster on a CPU than the built-in gradient."""
    rows, columns = kernels.shape[:2]

    def compute_gradients(*args: Tensor, upstream: Tensor | None = None) -> tuple[Tensor, Tensor]:
        upstream = args[0] if upstream is None else upstream
        padded = ops.pad(upstream, [(rows - 1,) * 2, (columns - 1,) * 2, (0, 0)])
        return _convolve_depthwise(padded, kernels[::-1, ::-1]), _convolve_depthwise(maps, upstream)

    return _convolve_depthwise(maps, kernels), compute_gradients


def _convolve_depthwise(maps: Tensor, kernels: Tensor) -> Tensor:
    return ops.depthwise_conv(maps[None], kernels[..., None])[0]


def _fold_batch(maps: Tensor) -> Tensor:
    """Reshapes (B, H, W, C) to (H, W, B · C), so that one depthwise convolution processes all pairs."""
    return ops.reshape(ops.transpose(maps, (1, 2, 0, 3)), (*maps.shape[1:3], -1))


def _unfold_batch(maps: Tensor, channels: int) -> Tensor:
    return ops.transpose(ops.reshape(maps, (*maps.shape[:2], -1, channels)), (2, 0, 1, 3))
