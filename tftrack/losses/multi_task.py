"""AGRCNN's loss."""

from typing import Any

import keras
from keras import ops

from tftrack.geometry import Tensor


def smooth_l1(error: Tensor) -> Tensor:
    """Computes AGRCNN's equation 12, elementwise."""
    magnitude = ops.abs(error)
    quadratic = ops.minimum(magnitude, 1.0)
    return quadratic * (magnitude - quadratic / 2)


@keras.saving.register_keras_serializable("tftrack")
class MultiTaskLoss(keras.losses.Loss):
    """AGRCNN's equation 9, per proposal: classification, plus both regressions where the proposal is the target.

    `y_pred` is (..., 12): logits of background and target, four offsets of the axis-aligned box, six of the affine.
    `y_true` is the same, with the probabilities of background and target in place of logits. They may be soft;
    the target's probability is the paper's t, and weights the regressions.

    Args:
        box_weight: λ1, the weight of the box regression.
        affine_weight: λ2, the weight of the affine regression.
    """

    def __init__(self, box_weight: float = 1.0, affine_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.box_weight, self.affine_weight = box_weight, affine_weight

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        classification = -ops.sum(y_true[..., :2] * ops.log_softmax(y_pred[..., :2]), -1)
        errors = smooth_l1(y_pred[..., 2:] - y_true[..., 2:])
        regression = self.box_weight * ops.sum(errors[..., :4], -1) + self.affine_weight * ops.sum(errors[..., 4:], -1)
        return classification + y_true[..., 1] * regression

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "box_weight": self.box_weight, "affine_weight": self.affine_weight}
