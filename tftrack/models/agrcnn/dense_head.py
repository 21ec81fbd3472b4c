"""The dense head, which predicts a score and an affine at every cell, and its losses."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor, Tensors
from tftrack.layers.similarity import flatten_cells
from tftrack.losses import smooth_l1
from tftrack.models.agrcnn.neck import create_conv

_OFFSET_SCALES = np.array([0.1, 0.1, 0.1, 0.1, 0.2, 0.2], "float32")
_LABEL_SIGMA = 0.16  # In side lengths of the target.
_ERROR_UNIT = 0.05  # The offset error below which smooth L1 is quadratic.
_REGRESSION_TEMPERATURE = 1.5  # Regression trains on a wider neighborhood than the label's.
_RANKING_WEIGHT, _REGRESSION_WEIGHT, _MASK_WEIGHT = 2.0, 0.25, 6.0


class DenseHead(keras.layers.Layer):
    """Maps a fused map to `logits` (B, cells), `offsets` (B, cells, 6) and `mask_logits` (B, cells).

    The first four offsets are the logarithm of the linear change from the prior. The last two are the displacement from
    the cell to the target's center, in the prior's axes. The mask is an auxiliary training target.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.outputs = create_conv(8, kernel_initializer=keras.initializers.RandomNormal(0, 0.02))

    def call(self, fused: Tensor) -> Tensors:
        values = flatten_cells(ops.cast(self.outputs(fused), "float32"))
        # The constant biases start both classifiers near the background label.
        return {
            "logits": 2 * ops.reshape(values[..., :1], (-1, values.shape[1])) - 4,
            "offsets": values[..., 2:] * _OFFSET_SCALES,
            "mask_logits": values[..., 1] - 2,
        }


def decode_peaks(dense: Tensors, scores: Tensor, cells: np.ndarray, prior: Tensor, count: int) -> Tensor:
    """Returns the (B, count, 2, 3) affines at the highest local maxima of (B, cells) `scores`, a square map."""
    if count > 1:
        side = round(len(cells) ** 0.5)
        score_map = ops.reshape(scores, (-1, side, side, 1))
        deficit = ops.max_pool(score_map, 3, 1, "same") - score_map
        scores = ops.reshape(score_map - 1e4 * deficit, (-1, len(cells)))
    selection = ops.one_hot(ops.top_k(scores, count)[1], len(cells), dtype="float32")
    offsets, centers = ops.matmul(selection, dense["offsets"]), ops.matmul(selection, cells)
    linear_change = geometry.exp(offsets * np.array([1, 1, 1, 1, 0, 0], "float32"), max_norm=0.5)[..., :2]
    relative = geometry.multiply_matrices(
        ops.expand_dims(prior[..., :2], 1), geometry.make_affine(linear_change, offsets[..., 4:])
    )
    return relative + ops.expand_dims(centers, -1) * np.array([0, 0, 1], "float32")


def compute_dense_loss(dense: Tensors, cells: np.ndarray, pair: Tensors) -> Tensor:
    """Returns the (B,) sum of a focal loss, a ranking loss over cells, the offset regression and the mask loss."""
    ground_truth, prior, present, logits = pair["affine"], pair["prior"], pair["present"], dense["logits"]
    log_label = -ops.sum(geometry.transform(geometry.inverse(ground_truth), cells) ** 2, -1) / (2 * _LABEL_SIGMA**2)
    label = ops.exp(log_label) * present[:, None]
    focal_weight = (ops.sigmoid(logits) - label) ** 2
    focal_loss = ops.sum(focal_weight * ops.binary_crossentropy(label, logits, from_logits=True), -1)
    ranking_loss = ops.sum(ops.softmax(log_label) * (ops.log_softmax(log_label) - ops.log_softmax(logits)), -1)

    linear_change = geometry.motion(prior, ground_truth, max_norm=2.0)[:, None, :4]
    to_prior_axes = geometry.invert_linear(prior[:, None, :, :2])
    displacement = geometry.multiply_matrices(to_prior_axes, (ground_truth[:, None, :, 2] - cells)[..., None])[..., 0]
    offsets = dense["offsets"]
    errors = ops.concatenate([offsets[..., :4] - linear_change, offsets[..., 4:] - displacement], -1) / _ERROR_UNIT
    regression_loss = ops.sum(ops.softmax(log_label / _REGRESSION_TEMPERATURE) * ops.sum(smooth_l1(errors), -1), -1)

    loss = focal_loss + present * (_RANKING_WEIGHT * ranking_loss + _REGRESSION_WEIGHT * regression_loss)
    if "mask" in pair:
        points = cells[None] / pair["search"].shape[1]
        loss = loss + _MASK_WEIGHT * compute_mask_loss(dense["mask_logits"], points, pair["mask"])
    return loss


def compute_mask_loss(logits: Tensor, points: Tensor, mask: Tensor) -> Tensor:
    """Returns the (B,) cross-entropy of (B, N) `logits` at `points`, which are fractions of the crop's side.

    Points at which the (B, h, w) `mask` is negative are unlabeled.
    """
    points = ops.broadcast_to(points * mask.shape[1], (ops.shape(logits)[0], *points.shape[1:]))
    label = geometry.sample_scalar_map(mask, points)
    losses = ops.binary_crossentropy(ops.relu(label), logits, from_logits=True)
    return ops.mean(losses * ops.cast(label >= 0, "float32"), -1)
