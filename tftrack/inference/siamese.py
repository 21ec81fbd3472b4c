"""SiamRPN++'s localizer: selects an anchor under a cosine window and a size penalty, then smooths the size."""

import math
from typing import NamedTuple

import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs.tracking import SiameseTracking
from tftrack.geometry import Tensor
from tftrack.inference.network import SiameseNetwork
from tftrack.inference.predicates import lerp, select
from tftrack.inference.state import Detection, Localization, SearchPass, TargetState
from tftrack.layers.box_coding import compute_box_center, compute_change_penalty, decode_box, smooth_box_size


class SiameseState(NamedTuple):
    kernel: list[Tensor]  # The template's correlation kernels, which never change.


class SiameseLocalizer:
    """Implements `Localizer`."""

    state_type = SiameseState

    def __init__(self, network: SiameseNetwork) -> None:
        self._network = network
        ratio_count = len(network.config.anchor_ratios)
        hann = np.hanning(math.isqrt(len(network.anchors) // ratio_count))
        self._cosine_window = np.repeat(np.outer(hann, hann), ratio_count).astype("float32")

    def init(self, crop: Tensor, crop_affine: Tensor, target: TargetState) -> SiameseState:
        return SiameseState(
            [ops.cast(kernel, "float32") for kernel in self._network.encode_template(crop, crop_affine)]
        )

    def update(
        self, state: SiameseState, search: SearchPass, target: TargetState, settings: SiameseTracking
    ) -> Localization:
        logits, offsets = self._network.predict_anchors(search.crop, state.kernel)
        scores, boxes = ops.sigmoid(logits), decode_box(offsets, self._network.anchors)
        pixel_size, origin, previous_size = search.window[:, 0, :1], search.window[..., 2], target.box[:, 2:]
        penalty = compute_change_penalty(boxes[..., 2:], (previous_size / pixel_size)[:, None], settings.penalty)
        penalized_scores = scores * penalty
        influence = select(target.lost, 0.0, settings.window_influence)  # A lost target can be anywhere.
        values = ops.concatenate([boxes, penalized_scores[..., None], scores[..., None]], -1)
        best = gather_best(lerp(penalized_scores, self._cosine_window, influence), values)
        box, penalized_score, score = best[:, :4], best[:, 4:5], best[:, 5]

        box = ops.concatenate([origin + box[:, :2] * pixel_size, box[:, 2:] * pixel_size], -1)
        box = smooth_box_size(box, previous_size, penalized_score * settings.size_rate)
        clipped_size = ops.maximum(ops.minimum(box[:, 2:], target.frame_size), settings.min_side)
        box = smooth_box_size(box, clipped_size, 0.0)
        return Localization(Detection(convert_box_to_affine(box), box, score), state, state)


def gather_best(scores: Tensor, values: Tensor) -> Tensor:
    """Returns the (B, n) row of (B, N, n) `values` at the highest of (B, N) `scores`."""
    return ops.matmul(ops.one_hot(ops.top_k(scores, 1)[1], scores.shape[1], dtype="float32"), values)[:, 0]


def convert_box_to_affine(box: Tensor) -> Tensor:
    return geometry.make_affine(box[:, 2:, None] * np.eye(2, dtype="float32"), compute_box_center(box))
