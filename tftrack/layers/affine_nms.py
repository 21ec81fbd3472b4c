"""Non-maximum suppression of affine boxes."""

from typing import Any

import keras
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.layers.geometric import GeometricLayer

# Boxes with a high IoU rarely differ by a larger rotation in radians, or log scale.
_MAX_VELOCITY_NORM = 0.5


@keras.saving.register_keras_serializable("tftrack")
class AffineNMS(GeometricLayer):
    """Greedy suppression by polygon IoU, with a score-weighted intrinsic mean of each cluster.

    Takes affines (B, N, 2, 3) and positive scores (B, N). Returns a dictionary, in descending order of score:
    `affines` (B, K, 2, 3); `scores` (B, K), 0 where fewer than K remain; and `shares` (B, K, N), the weight of each
    candidate in each output, with which other attributes of the candidates can be merged.

    Args:
        threshold: a candidate is suppressed if its IoU with a higher-scored one exceeds this.
        survivors: K, the number of outputs.
        upright: use the IoU of axis-aligned boxes, as standard NMS does: the argument `boxes` (B, N, 4), or else the
            bounding boxes of the affines.
        merge: if False, each output is the highest-scored candidate of its cluster instead of the mean.
    """

    def __init__(
        self, threshold: float = 0.5, survivors: int = 1, upright: bool = False, merge: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.threshold, self.survivors, self.upright, self.merge = threshold, survivors, upright, merge

    def call(self, affines: Tensor, scores: Tensor, boxes: Tensor | None = None) -> dict[str, Tensor]:
        affines = geometry.cast_to_float32(affines)
        scores = ops.cast(scores, affines.dtype)
        if self.upright and boxes is None:
            boxes = geometry.hull(affines)
        outputs = []
        for _ in range(self.survivors):
            # Keras's argmax uses bitwise operations that LiteRT lacks.
            is_best = ops.one_hot(ops.top_k(scores, 1)[1][:, 0], ops.shape(scores)[1], dtype=scores.dtype)
            survivor = ops.sum(affines * is_best[..., None, None], 1)
            if self.upright:
                iou = geometry.box_iou(ops.sum(boxes * is_best[..., None], 1, keepdims=True), boxes)
            else:
                iou = geometry.affine_iou(survivor[:, None], affines)
            is_member = ops.maximum(ops.cast(iou > self.threshold, scores.dtype), is_best)
            shares = is_best
            if self.merge:
                weights = is_member * scores + is_best * 1e-12
                shares = weights / ops.sum(weights, -1, keepdims=True)
                survivor = geometry.mean(affines, shares, start=survivor, iterations=1, max_norm=_MAX_VELOCITY_NORM)
            outputs.append({"affines": survivor, "scores": ops.max(scores, -1), "shares": shares})
            scores = scores * (1 - is_member)
        return {name: ops.stack([entry[name] for entry in outputs], 1) for name in outputs[0]}

    def get_config(self) -> dict[str, Any]:
        config = {
            "threshold": self.threshold,
            "survivors": self.survivors,
            "upright": self.upright,
            "merge": self.merge,
        }
        return {**super().get_config(), **config}
