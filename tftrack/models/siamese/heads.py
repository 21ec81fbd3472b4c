"""Region proposal heads.

A head's `compute_kernels` encodes the template's features. Calling the head with each level's search features and
those kernels returns the anchors' logits (B, N) and offsets (B, N, 4), in float32.
"""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from tftrack import geometry
from tftrack.configs.siamese import SiamRPNPPConfig
from tftrack.geometry import Tensor, l2_normalize
from tftrack.layers import DepthwiseCorrelation
from tftrack.layers.box_coding import compute_box_center
from tftrack.models.siamese.neck import NormalizedConv

_GRID_EXTENT = 1.15  # In target sizes, so that the outer template features sample the background.
_NORM_EPSILON = 1e-3
_PEAK_SHARPNESS = 10.0  # The inverse temperature of a similarity's ratio to its spatial maximum.
_PART_GRID = 2.4 * geometry.make_unit_grid(3, 3)  # Centers of the initial kernel weights, in half sides of the kernel.
_PART_SIGMA = 0.45
_LIGHT_WIDTH, _LIGHT_BLOCK_COUNT = 48, 2


class DepthwiseHead(layers.Layer):
    """SiamRPN++'s head: one depthwise correlation per level, for classification and for regression."""

    def __init__(self, config: SiamRPNPPConfig, level_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.template_cells = config.template_cells
        self.classifier = Branch(level_count, config.channels, len(config.anchor_ratios), 1)
        self.regressor = Branch(level_count, config.channels, len(config.anchor_ratios), 4)

    def compute_kernels(self, template: list[Tensor], box: Tensor, training: bool = False) -> list[Tensor]:
        """Returns the classifier's kernels, then the regressor's. It uses the template's center and ignores `box`."""
        start = (template[0].shape[1] - self.template_cells) // 2
        center = slice(start, start + self.template_cells - 2)  # The unpadded 3×3 filter removes two cells.
        # Crops after filtering, so that the batch statistics cover the whole template. The center alone may have
        # almost no variance, and dividing by it would amplify the lag of the moving mean at inference.
        return [
            level.template_filter(features, training=training)[:, center, center]
            for branch in (self.classifier, self.regressor)
            for level, features in zip(branch.levels, template, strict=True)
        ]

    def call(self, search: list[Tensor], kernels: list[Tensor], training: bool = False) -> tuple[Tensor, Tensor]:
        logits = self.classifier(search, kernels[: len(search)], training=training)[..., 0]
        return logits, self.regressor(search, kernels[len(search) :], training=training)


class Branch(layers.Layer):
    """Sums one task's per-level predictions with learned softmax weights. Returns (B, N, `value_count`)."""

    def __init__(self, level_count: int, channels: int, ratio_count: int, value_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio_count, self.value_count = ratio_count, value_count
        self.levels = [Level(channels, ratio_count * value_count) for _ in range(level_count)]
        self.level_logits = self.add_weight((level_count,), "zeros", name="level_logits")

    def call(self, search: list[Tensor], kernels: list[Tensor], training: bool = False) -> Tensor:
        exponentials = ops.exp(ops.cast(self.level_logits, "float32"))  # `ops.softmax` warns about a single level.
        weights = ops.unstack(exponentials / ops.sum(exponentials))
        fused: Tensor = sum(
            ops.cast(level(features, kernel, training=training), "float32") * weight
            for level, features, kernel, weight in zip(self.levels, search, kernels, weights, strict=True)
        )
        return ops.reshape(fused, (-1, fused.shape[1] * fused.shape[2] * self.ratio_count, self.value_count))


class Level(layers.Layer):
    """Correlates one level's search features with a kernel from `template_filter`: (B, H, W, `output_channels`)."""

    def __init__(self, channels: int, output_channels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # One initializer instance gives both filters equal weights, so equal features correlate from the first step.
        shared_initializer = keras.initializers.LecunNormal()
        self.template_filter = NormalizedConv(channels, 3, initializer=shared_initializer)
        self.search_filter = NormalizedConv(channels, 3, initializer=shared_initializer)
        self.correlation = DepthwiseCorrelation()
        self.hidden = NormalizedConv(channels)
        self.outputs = _create_output_conv(output_channels)

    def call(self, search: Tensor, kernel: Tensor, training: bool = False) -> Tensor:
        response = self.correlation(self.search_filter(search, training=training), kernel, training=training)
        return self.outputs(self.hidden(response, training=training))


class LightDepthwiseHead(layers.Layer):
    """A depthwise correlation head for a frozen, shallow backbone.

    `DepthwiseHead` relies on the backbone to encode where the target is within the template, because its filters treat
    all template cells alike. Here the kernel depends on the template's box, and each channel has its own weights over
    the kernel's cells, so that its response locates one part of the target.
    """

    def __init__(self, config: SiamRPNPPConfig, level_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.template_cells, self.ratio_count = config.template_cells, len(config.anchor_ratios)
        self.box_filters = [layers.Conv2D(config.channels, 1, kernel_initializer="zeros") for _ in range(level_count)]
        part_weights = _compute_part_weights(config.template_cells, config.channels * level_count)
        self.part_weights = self.add_weight(part_weights.shape, lambda *_, **__: part_weights, name="part_weights")
        self.correlation = DepthwiseCorrelation()
        self.hidden = NormalizedConv(_LIGHT_WIDTH)
        self.blocks = [NormalizedConv(_LIGHT_WIDTH, 3) for _ in range(_LIGHT_BLOCK_COUNT)]
        self.outputs = _create_output_conv(5 * self.ratio_count)

    def compute_kernels(self, template: list[Tensor], box: Tensor, training: bool = False) -> list[Tensor]:
        """Returns one kernel with the channels of all levels, for a target in the (B, 4) `box`, given in cells."""
        cells = np.arange(self.template_cells, dtype="float32") + (template[0].shape[1] - self.template_cells) // 2
        start, end = box[:, :2, None], box[:, :2, None] + box[:, 2:, None]
        coverage = ops.relu(ops.minimum(cells + 1, end) - ops.maximum(cells, start))
        mask = ops.cast(coverage[:, 1, :, None, None] * coverage[:, 0, None, :, None], template[0].dtype)
        center, kernels = slice(int(cells[0]), int(cells[-1]) + 1), []
        for features, box_filter in zip(template, self.box_filters, strict=True):
            x = features[:, center, center]
            kernels.append(l2_normalize(x + box_filter(ops.concatenate([x * mask, 4 * mask], -1)), _NORM_EPSILON))
        weights = ops.reshape(ops.cast(self.part_weights, mask.dtype), (self.template_cells, self.template_cells, -1))
        return [ops.concatenate(kernels, -1) * weights * (1 + mask) / 2]

    def call(self, search: list[Tensor], kernels: list[Tensor], training: bool = False) -> tuple[Tensor, Tensor]:
        features = ops.concatenate([l2_normalize(level, _NORM_EPSILON) for level in search], -1)
        inner = slice(self.template_cells // 2, -(self.template_cells // 2))
        response = self.correlation(features, kernels[0], training=training)
        x = self.hidden(ops.concatenate([response, features[:, inner, inner]], -1), training=training)
        for block in self.blocks:
            x = x + block(ops.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), training=training)
        return _split_outputs(self.outputs(x), self.ratio_count)


class PixelwiseHead(layers.Layer):
    """A head for small training budgets, which correlates each search cell with each template feature.

    A depthwise correlation sums over the template, so the target's size must be learned from that sum. Here the
    template features match individually, and the distance between their matches encodes the size.
    """

    def __init__(self, config: SiamRPNPPConfig, level_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio_count = len(config.anchor_ratios)
        self.grid = geometry.make_unit_grid(config.template_cells, config.template_cells) * _GRID_EXTENT
        self.input_conv = NormalizedConv(config.channels)
        # These unpadded blocks shrink the map as much as a depthwise correlation does, so the anchors are the same.
        self.blocks = [NormalizedConv(config.channels, 3) for _ in range(config.template_cells // 2)]
        self.outputs = _create_output_conv(5 * self.ratio_count)

    def compute_kernels(self, template: list[Tensor], box: Tensor, training: bool = False) -> list[Tensor]:
        """Returns each level's (B, template_cells², C) features on a grid over the (B, 4) `box`, given in cells."""
        points = compute_box_center(box)[:, None] + box[:, None, 2:] * self.grid
        return [l2_normalize(geometry.sample_bilinear(features, points), _NORM_EPSILON) for features in template]

    def call(self, search: list[Tensor], kernels: list[Tensor], training: bool = False) -> tuple[Tensor, Tensor]:
        _, side, _, channels = search[0].shape
        cells = [l2_normalize(ops.reshape(x, (-1, side * side, channels)), _NORM_EPSILON) for x in search]
        similarities = [ops.matmul(x, ops.swapaxes(kernel, 1, 2)) for x, kernel in zip(cells, kernels, strict=True)]
        # Tells a cell whether a template feature matches better outside its receptive field.
        mean: Tensor = sum(similarities) / len(similarities)
        peak_ratios = ops.exp(_PEAK_SHARPNESS * (mean - ops.stop_gradient(ops.max(mean, 1, keepdims=True))))
        x = ops.concatenate([*similarities, peak_ratios, cells[-1]], -1)
        x = self.input_conv(ops.reshape(x, (-1, side, side, x.shape[-1])), training=training)
        for block in self.blocks:
            x = x[:, 1:-1, 1:-1] + block(x, training=training)
        return _split_outputs(self.outputs(x), self.ratio_count)


def _split_outputs(outputs: Tensor, ratio_count: int) -> tuple[Tensor, Tensor]:
    """Splits a (B, H, W, 5 · `ratio_count`) map into the anchors' logits and offsets."""
    values = ops.reshape(ops.cast(outputs, "float32"), (-1, outputs.shape[1] * outputs.shape[2] * ratio_count, 5))
    return values[..., 0], values[..., 1:]


def _compute_part_weights(side: int, channels: int) -> np.ndarray:
    """Returns flattened (side, side, channels) Gaussians. Successive channels cycle through `_PART_GRID`.

    The weight is flat so that Muon, which orthogonalizes matrices, updates it elementwise.
    """
    points = geometry.make_unit_grid(side, side) * (2 * side / (side - 1))
    squared_distances = np.square(points[:, None] - np.resize(_PART_GRID, (channels, 2))).sum(-1)
    return np.exp(-squared_distances / (2 * _PART_SIGMA**2)).astype("float32").ravel()


def _create_output_conv(filters: int) -> layers.Conv2D:
    """Returns a head's last layer, initialized so that the predicted offsets start near zero."""
    return layers.Conv2D(filters, 1, kernel_initializer=keras.initializers.RandomNormal(0, 0.01))
