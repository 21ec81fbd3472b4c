"""Flip test-time augmentation: localizes the target in the crop and in its horizontal flip, with separate states."""

from typing import Any

import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.inference.predicates import greater_equal, lerp, logical_or, select
from tftrack.inference.redetection import measure_displacement
from tftrack.inference.state import Detection, Localization, Localizer, SearchPass, TargetState
from tftrack.regions.convert import FLIP_SIGNS

_X_TRANSLATION = np.array([[0, 0, 1], [0, 0, 0]], "float32")
_MAX_AGREEING_DISPLACEMENT = 0.4  # In side lengths of the target.
_DISPLACEMENT_PENALTY = 1.5


class FlipLocalizer:
    """Wraps a `Localizer`. The state is a list of its states for the original and the flipped video."""

    def __init__(self, localizer: Localizer) -> None:
        self._localizer = localizer
        self.state_type = list[localizer.state_type]  # type: ignore[name-defined]

    def init(self, crop: Tensor, crop_affine: Tensor, target: TargetState) -> list[Any]:
        return [
            self._localizer.init(crop, crop_affine, target),
            self._localizer.init(ops.flip(crop, 2), _flip_affine(crop_affine, crop.shape[2]), _flip_target(target)),
        ]

    def update(self, state: list[Any], search: SearchPass, target: TargetState, settings: Any) -> Localization:
        """Averages two detections that agree. Otherwise, it selects by score and by displacement."""
        width = target.frame_size[:, 0]
        original = self._localizer.update(state[0], search, target, settings)
        flipped = self._localizer.update(state[1], _flip_search(search, width), _flip_target(target), settings)
        first, second = original.detection, flipped.detection
        second = second._replace(affine=_flip_affine(second.affine, width), box=_flip_box(second.box, width))

        first_logit, second_logit = (
            ops.log(detection.score + 1e-4)
            - _DISPLACEMENT_PENALTY * ops.square(measure_displacement(search.search_affine, detection.affine))
            for detection in (first, second)
        )
        agree = greater_equal(_MAX_AGREEING_DISPLACEMENT, measure_displacement(first.affine, second.affine))
        weight = select(agree, ops.sigmoid(2 * (first_logit - second_logit)), greater_equal(first_logit, second_logit))
        merged = Detection(
            lerp(second.affine, first.affine, weight),
            lerp(second.box, first.box, weight),
            (first.score + second.score) / 2,
        )
        # A view whose detection was discarded does not update its appearance model.
        accepted_states = [
            select(logical_or(agree, view_weight), view.accepted_state, view.rejected_state)
            for view, view_weight in ((original, weight), (flipped, 1 - weight))
        ]
        return Localization(merged, accepted_states, [original.rejected_state, flipped.rejected_state])


def _flip_search(search: SearchPass, width: Tensor) -> SearchPass:
    # The flipped crop starts at the top right corner of the original one.
    top_right = np.eye(2, 3, dtype="float32")[None] + search.crop.shape[2] * _X_TRANSLATION
    return search._replace(
        crop=ops.flip(search.crop, 2),
        window=_flip_affine(geometry.compose(search.window, top_right), width),
        search_affine=_flip_affine(search.search_affine, width),
    )


def _flip_target(target: TargetState) -> TargetState:
    width = target.frame_size[:, 0]
    return target._replace(
        affine=_flip_affine(target.affine, width),
        initial_affine=_flip_affine(target.initial_affine, width),
        box=_flip_box(target.box, width),
    )


def _flip_affine(affine: Tensor, width: Tensor) -> Tensor:
    return affine * FLIP_SIGNS + width * _X_TRANSLATION


def _flip_box(box: Tensor, width: Tensor) -> Tensor:
    return ops.concatenate([width - box[:, :1] - box[:, 2:3], box[:, 1:]], -1)
