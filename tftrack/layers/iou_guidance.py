"""IG-Track's IoU module."""

from typing import Any

import keras
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.layers.box_coding import compute_change_penalty, decode_box, smooth_box_size
from tftrack.layers.box_motion import BoxMotion
from tftrack.layers.geometric import GeometricLayer


@keras.saving.register_keras_serializable("tftrack")
class IoUGuidance(GeometricLayer):
    """Selects one box from the outputs of a region proposal head, for `IoULoss` to train: the paper's section 3.2.

    Takes `scores` (B, N), `offsets` (B, N, 4), `anchors` (N, 4) and the target's previous boxes, `history` (B, n, 4),
    oldest first. Returns a dictionary: the top-scored `proposals` (B, K, 4); the motion block's `estimate` (B, 4);
    their IoU `response` (B, K); and `box` (B, 4), the proposal with the highest response, with its size smoothed.

    An argmax passes no gradient to the motion block, so the selection is a straight-through softmax.

    Args:
        top_k: K, the number of proposals.
        motion: the kind of `BoxMotion`.
        size_rate: the interpolation weight of the selected proposal's size against the previous size.
        penalty: the strength of the scale and aspect ratio penalty on the response. The paper's Figure 1 argues for 0.
        temperature: the softmax temperature, in units of IoU.
    """

    def __init__(
        self,
        top_k: int = 16,
        motion: str = "learnt",
        size_rate: float = 0.38,
        penalty: float = 0.0,
        temperature: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.top_k, self.size_rate, self.penalty, self.temperature = top_k, size_rate, penalty, temperature
        self.motion = BoxMotion(motion)

    def build(self, scores_shape: Any = None) -> None:
        self.motion.build()

    def call(self, scores: Tensor, offsets: Tensor, anchors: Tensor, history: Tensor) -> dict[str, Tensor]:
        offsets, anchors, history = (ops.cast(x, "float32") for x in (offsets, anchors, history))
        proposal_count = min(self.top_k, scores.shape[1])
        top_indices = ops.top_k(scores, proposal_count)[1]
        proposals = decode_box(
            ops.take_along_axis(offsets, top_indices[..., None], 1), ops.take(anchors, top_indices, axis=0)
        )
        estimate, previous_size = self.motion(history), history[:, -1, 2:]
        response = geometry.box_iou(estimate[:, None], proposals)
        if self.penalty:
            response = response * compute_change_penalty(proposals[..., 2:], previous_size[:, None], self.penalty)

        # If no proposal overlaps the estimate, the tie goes to the first, which has the highest score.
        hard_weights = ops.one_hot(ops.top_k(response, 1)[1][:, 0], proposal_count, dtype=response.dtype)
        soft_weights = ops.softmax(response / self.temperature)
        selected_box = ops.sum(
            proposals * (hard_weights + soft_weights - ops.stop_gradient(soft_weights))[..., None], 1
        )
        box = smooth_box_size(selected_box, previous_size, self.size_rate)
        return {"box": box, "proposals": proposals, "estimate": estimate, "response": response}

    def get_config(self) -> dict[str, Any]:
        config = {name: getattr(self, name) for name in ("top_k", "size_rate", "penalty", "temperature")}
        return {**super().get_config(), **config, "motion": self.motion.kind}
