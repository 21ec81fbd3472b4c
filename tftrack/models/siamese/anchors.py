"""SiamRPN's anchors, their label assignment and their loss."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs.siamese import SiamRPNPPConfig
from tftrack.geometry import Tensor
from tftrack.layers.box_coding import encode_box
from tftrack.layers.geometric import GeometricLayer

_MAX_POSITIVES = 16
_MAX_NEGATIVES = 48


def generate_anchors(config: SiamRPNPPConfig, grid_size: int, stride: int) -> np.ndarray:
    """Returns (grid_size² · ratios, 4) boxes in search crop pixels, ordered by row, column and ratio."""
    # SiamRPN rounds side lengths down to eighths of the square anchor's, and its trained offsets depend on that.
    widths = [int(8 / math.sqrt(ratio)) for ratio in config.anchor_ratios]
    eighths = [(width, int(width * ratio)) for width, ratio in zip(widths, config.anchor_ratios, strict=True)]
    centers = geometry.make_unit_grid(grid_size, grid_size)[:, None] * (grid_size * stride) + config.search_size / 2
    centers, sizes = np.broadcast_arrays(centers, np.array(eighths) * (config.anchor_size / 8))
    return np.concatenate([centers - sizes / 2, sizes], -1).reshape(-1, 4).astype("float32")


class AnchorLoss(GeometricLayer):
    """SiamRPN's loss: cross-entropy on sampled positive and negative anchors, and L1 on the positives' offsets.

    Takes `logits` (B, N), `offsets` (B, N, 4), the ground-truth `box` (B, 4), and whether the target is `present`
    (B,). Returns (B,).
    """

    def __init__(self, config: SiamRPNPPConfig, anchors: np.ndarray, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config, self.anchors = config, anchors
        self.seed_generator = keras.random.SeedGenerator(0)

    def call(self, logits: Tensor, offsets: Tensor, box: Tensor, present: Tensor) -> Tensor:
        is_positive, is_negative = self.assign_labels(box, present)
        random_priority = keras.random.uniform(ops.shape(logits), dtype="float32", seed=self.seed_generator)
        negative_priority = ops.sigmoid(logits) if self.config.hard_negatives else random_priority
        errors = ops.sum(ops.abs(offsets - encode_box(box[:, None], ops.convert_to_tensor(self.anchors))), -1)
        positive_losses = ops.softplus(-logits) / 2 + self.config.regression_weight * errors
        positive_loss = _average_top_k(positive_losses, is_positive, random_priority, _MAX_POSITIVES)
        return positive_loss + _average_top_k(ops.softplus(logits) / 2, is_negative, negative_priority, _MAX_NEGATIVES)

    def assign_labels(self, box: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Returns (B, N) masks of the positive and the negative anchors. The loss ignores all others."""
        iou = geometry.box_iou(box[:, None], self.anchors) * present[:, None]
        is_negative = iou < self.config.negative_iou
        # As in Faster R-CNN, the best anchor is positive even below `positive_iou`.
        is_best = ops.logical_and(iou >= ops.max(iou, -1, keepdims=True), ops.logical_not(is_negative))
        return ops.logical_or(iou > self.config.positive_iou, is_best), is_negative


def _average_top_k(values: Tensor, mask: Tensor, priority: Tensor, k: int) -> Tensor:
    """Returns the (B,) mean of up to `k` masked values per row, chosen by `priority` in [0, 1]; 0 if there are none."""
    top_priority, indices = ops.top_k(ops.where(mask, ops.stop_gradient(priority), -1.0), min(k, values.shape[1]))
    is_selected = ops.cast(top_priority >= 0, "float32")
    total = ops.sum(ops.take_along_axis(values, indices, 1) * is_selected, -1)
    return total / ops.maximum(ops.sum(is_selected, -1), 1.0)
