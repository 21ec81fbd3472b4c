"""Predicts per-point template weights and a global embedding. In tracking, it runs only at `init`.

Similarity alone cannot distinguish a template point on the background from one on the target.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.inference.network import Template
from tftrack.layers.geometric import GeometricLayer
from tftrack.layers.similarity import flatten_cells
from tftrack.models.agrcnn.neck import Neck, create_conv

_GRID_SIZE, _GRID_EXTENT = 9, 9 / 7  # The fine level's 7 x 7 grid, with a border of one point.
_CHANNELS, _BLOCK_COUNT = 48, 2
_INPUT_GAIN, _RESIDUAL_GAIN = 3.0, 0.1
_MAX_WEIGHT = 1.25
#: (81, 2) points at which the encoder samples the template, in side lengths of the target.
ENCODER_GRID = geometry.make_unit_grid(_GRID_SIZE, _GRID_SIZE) * _GRID_EXTENT


class TemplateEncoder(GeometricLayer):
    """A small residual network on `ENCODER_GRID`. Its heads are zero-initialized to the identity.

    Args:
        necks: the model's, finest first.
        embedding_size: channels of the model's fusion network.
    """

    def __init__(self, necks: Sequence[Neck], embedding_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.resampling_matrices = [_compute_resampling_matrix(neck.grid) for neck in necks]
        self.input_conv = create_conv(_CHANNELS)
        self.spatial_convs = [create_conv(_CHANNELS, 3) for _ in range(_BLOCK_COUNT)]
        self.global_convs = [create_conv(_CHANNELS) for _ in range(_BLOCK_COUNT)]
        self.projection_convs = [create_conv(_CHANNELS) for _ in range(_BLOCK_COUNT)]
        self.level_heads = [create_conv(neck.embedding.filters + 2, kernel_initializer="zeros") for neck in necks]
        self.embedding_head = create_conv(embedding_size, kernel_initializer="zeros")
        self.mask_head = create_conv(1)

    def call(self, samples: list[Tensor], template_features: list[Tensor]) -> tuple[Template, Tensor]:
        """Returns the encoded template, and the (B, 81) logits of the target's mask on `ENCODER_GRID`.

        Args:
            samples: each level's features on `ENCODER_GRID`.
            template_features: each level's features on its own grid.
        """
        coordinates = ops.cast(np.c_[ENCODER_GRID, np.abs(ENCODER_GRID)], samples[0].dtype)
        x = _INPUT_GAIN * ops.concatenate([*samples, ops.zeros_like(samples[0][..., :1]) + coordinates], -1)
        x = self.input_conv(ops.reshape(x, (-1, _GRID_SIZE, _GRID_SIZE, x.shape[-1])))
        blocks = zip(self.spatial_convs, self.global_convs, self.projection_convs, strict=True)
        for spatial_conv, global_conv, projection_conv in blocks:
            hidden = spatial_conv(x) + global_conv(ops.mean(ops.relu(x), (1, 2), keepdims=True))
            x = x + projection_conv(ops.relu(hidden))
        x = ops.relu(x)

        embedding = _flatten_output(self.embedding_head(ops.mean(x, (1, 2), keepdims=True)))[:, 0]
        refined_features, weights = [], []
        for features, matrix, head in zip(template_features, self.resampling_matrices, self.level_heads, strict=True):
            outputs = ops.swapaxes(ops.matmul(ops.swapaxes(_flatten_output(head(x)), 1, 2), matrix), 1, 2)
            refined = geometry.l2_normalize(ops.cast(features, "float32") + _RESIDUAL_GAIN * outputs[..., 2:])
            refined_features.append(ops.cast(refined, features.dtype))
            weights.append(_MAX_WEIGHT * ops.sigmoid(outputs[..., :2] - math.log(_MAX_WEIGHT - 1)))
        return Template(refined_features, weights, embedding), _flatten_output(self.mask_head(x))[..., 0]


def apply_template_weights(features: list[Tensor], weights: list[Tensor], channel: int) -> list[Tensor]:
    """Scales each level's (B, points, C) `features`. `channel` is 0 for the template, and 1 for the dynamic one."""
    if not weights:
        return features
    levels = zip(features, weights, strict=True)
    return [values * ops.cast(weight, values.dtype)[..., channel : channel + 1] for values, weight in levels]


def _flatten_output(outputs: Tensor) -> Tensor:
    return ops.cast(flatten_cells(outputs), "float32")


def _compute_resampling_matrix(points: np.ndarray) -> np.ndarray:
    """Returns the (81, len(points)) bilinear weights that resample `ENCODER_GRID` at `points`."""
    offsets = (ENCODER_GRID[:, None] - points) * _GRID_SIZE / _GRID_EXTENT
    return geometry.compute_linear_weights(offsets).prod(-1).astype("float32")
