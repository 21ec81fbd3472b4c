"""The paper's second stage, which pools, scores and refines each proposal, and its loss."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs.agrcnn import AGRCNNConfig
from tftrack.geometry import Tensor, Tensors
from tftrack.layers import MultiShapeRoIPooling
from tftrack.layers.box_coding import decode_offsets, encode_offsets
from tftrack.layers.geometric import GeometricLayer
from tftrack.layers.quantization import add_quantization_point as quantize
from tftrack.losses import MultiTaskLoss
from tftrack.models.agrcnn.neck import create_conv

# As in Faster R-CNN, offsets are normalized, so that smooth L1 is quadratic only near the ground truth.
_OFFSET_UNIT = 0.05
_UNCERTAINTY_WEIGHT = 0.05
_ORIENTATION_GAIN = 3.0


class RoIHead(GeometricLayer):
    """Takes a fused map, (B, N, 2, 3) proposals in crop pixels, and the crop's (B, 2, 2) `view`.

    Returns, per proposal:
        logits: (2,) for background and target.
        affines, affine_offsets: the refined affine, and the (6,) regression output that gives it.
        uncertainty: (6,) expected error of that affine along each generator.
        boxes, box_offsets, box_anchors: the axis-aligned box in the coordinates of `view`, the regression output that
            gives it, and the center and size to which that output is relative.
    """

    def __init__(self, config: AGRCNNConfig, stride: int, origin: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.refines_affines = config.affine_weight > 0
        self.origin_shift = np.array([0, 0, stride / 2 - origin], "float32")
        self.reduction_conv = create_conv(config.pool_channels)
        self.pooling = MultiShapeRoIPooling(config.pool_shapes, stride, config.pool_samples)
        self.hidden = [_create_dense(config.head_width, activation="relu") for _ in range(2)]
        self.outputs = _create_dense(14, kernel_initializer="zeros")
        self.box_hidden = _create_dense(64, activation="relu")
        self.box_outputs = _create_dense(4, kernel_initializer="zeros")

    def call(self, fused: Tensor, proposals: Tensor, view: Tensor) -> Tensors:
        pooled = self.pooling(self.reduction_conv(fused), proposals + self.origin_shift)
        x = ops.reshape(pooled, (-1, proposals.shape[1], pooled.shape[2] * pooled.shape[3]))
        for layer in self.hidden:
            x = layer(quantize(x))
        values = ops.cast(self.outputs(x), "float32")
        offsets = values[..., 2:8]
        affines = geometry.step(proposals, offsets * _OFFSET_UNIT, max_norm=0.5) if self.refines_affines else proposals

        # The box's anchor bounds the refined affine's inscribed ellipse. The correction depends on its orientation.
        frame_affines = geometry.multiply_matrices(view[:, None], ops.stop_gradient(affines))
        center, size = geometry.get_center(frame_affines), geometry.compute_ellipse_extent(frame_affines)
        orientation = ops.reshape(frame_affines[..., :2] / size[..., None], (-1, proposals.shape[1], 4))
        orientation = ops.cast(_ORIENTATION_GAIN * ops.concatenate([orientation, ops.abs(orientation)], -1), x.dtype)
        box_offsets = ops.cast(self.box_outputs(self.box_hidden(ops.concatenate([x, orientation], -1))), "float32")
        return {
            "logits": values[..., :2],
            "affines": affines,
            "affine_offsets": offsets,
            "uncertainty": ops.exp(ops.clip(values[..., 8:], -4, 4)) * _OFFSET_UNIT,
            "boxes": decode_offsets(box_offsets * _OFFSET_UNIT, center, size, max_log_scale=1),
            "box_offsets": box_offsets,
            "box_anchors": ops.concatenate([center, size], -1),
        }


def compute_roi_loss(regions: Tensors, proposals: Tensor, pair: Tensors, config: AGRCNNConfig) -> Tensor:
    """Returns the (B,) mean over proposals of equation 9, and of the Laplace likelihood of the uncertainty.

    The paper's tracker reads no uncertainty, so it trains on equation 9 alone.
    """
    ground_truth = pair["affine"][:, None]
    iou = geometry.affine_iou(proposals, ground_truth)
    label = ops.clip(2 * iou - 0.5, 0, 1) if config.soft_labels else ops.cast(iou >= 0.5, "float32")
    label = (label * pair["present"][:, None])[..., None]

    box_targets = encode_offsets(pair["box"][:, None], *ops.split(regions["box_anchors"], 2, -1))
    affine_targets = geometry.motion(proposals, ground_truth, max_norm=2.0)
    targets = ops.clip(ops.concatenate([box_targets, affine_targets], -1), -2, 2) / _OFFSET_UNIT
    predictions = ops.concatenate([regions["logits"], regions["box_offsets"], regions["affine_offsets"]], -1)
    multi_task_loss = MultiTaskLoss(config.box_weight, config.affine_weight).call(
        ops.concatenate([1 - label, label, targets], -1), predictions
    )
    if not config.has_auxiliary_losses:
        return ops.mean(multi_task_loss, -1)

    error = ops.stop_gradient(ops.abs(regions["affine_offsets"] - targets[..., 4:]))
    uncertainty = regions["uncertainty"] / _OFFSET_UNIT
    uncertainty_loss = ops.sum(label * (error / uncertainty + ops.log(uncertainty)), -1)
    return ops.mean(multi_task_loss + _UNCERTAINTY_WEIGHT * uncertainty_loss, -1)


def _create_dense(units: int, **options: Any) -> keras.layers.Dense:
    return keras.layers.Dense(units, **{"kernel_initializer": "lecun_normal", **options})
