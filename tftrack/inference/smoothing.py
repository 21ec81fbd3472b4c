"""Uncertainty-weighted smoothing of size, rotation and shear. The center is not smoothed."""

import math
from typing import NamedTuple

import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs.tracking import SmoothingConfig
from tftrack.geometry import Tensor
from tftrack.inference.predicates import lerp
from tftrack.inference.scoring import Candidate
from tftrack.inference.state import Detection, SearchPass, TargetState

_RIGID_UNCERTAINTY = 0.04  # Predicted error of rotation and shear at which the rigidity is one half.
# Rates at which a non-rigid target's rotation and shear return to their initial values.
_ROTATION_DECAY, _SHEAR_DECAY = 0.04, 0.2
_MAX_SHEAR = math.sin(1.0)  # Below 1, so that the determinant stays positive.
_CONFIDENT_SIZE_RATE = 0.1
_SECOND_SIDE = np.array([0, 1], "float32")


class SmoothingState(NamedTuple):
    confident_log_size: Tensor  # (1,) running mean of the logarithm of the square root of the area, at high scores


def init(affine: Tensor) -> SmoothingState:
    return SmoothingState(_compute_log_size(affine))


def update(
    state: SmoothingState,
    candidate: Candidate,
    search: SearchPass,
    target: TargetState,
    config: SmoothingConfig,
    is_affine: bool,
) -> tuple[Detection, SmoothingState]:
    """Moves the previous pose toward `candidate`, and converts it to frame pixels.

    Args:
        is_affine: whether the network regresses affines. If not, the affine is that of the axis-aligned box.
    """
    box, score = candidate.box, candidate.score
    center = geometry.get_center(search.window) + box[:, :2] + box[:, 2:] / 2
    size = _smooth_size(target.box[:, 2:], box[:, 2:], score * config.scale_rate)
    if is_affine:
        measured = candidate._replace(affine=geometry.compose(search.window, candidate.affine))
        affine = smooth_affine(search.search_affine, measured, target.initial_affine, config)
    else:
        affine = geometry.make_affine(size[:, None] * np.eye(2, dtype="float32"), center)
    factor, state = recover_scale(state, affine, score, config)
    affine, size = ops.concatenate([affine[..., :2] * factor, affine[..., 2:]], -1), size * factor
    return Detection(affine, ops.concatenate([center - size / 2, size], -1), score), state


def smooth_affine(previous: Tensor, measured: Candidate, initial: Tensor, config: SmoothingConfig) -> Tensor:
    """Returns the (1, 2, 3) affine between the `previous` and the `measured` one, with the measured center.

    A rigid target's shear is measured accurately, and is followed closely. On a non-rigid target, errors would
    accumulate, so rotation and shear decay toward those of the `initial` affine as the uncertainty rises. Changes
    within one frame are small, so sines approximate their angles.
    """
    previous_sides, sides, initial_sides = map(geometry.compute_side_lengths, (previous, measured.affine, initial))
    directions, initial_directions = previous[..., :2] / previous_sides, initial[..., :2] / initial_sides
    normals = geometry.rotate_90_degrees(directions)
    side_rotations = ops.sum(normals * measured.affine[..., :2], 1) / sides
    variance = ops.sum(measured.uncertainty[:, 1:2] * measured.uncertainty[:, 2:3], 1)
    rigidity = measured.score / (1 + ops.square(variance / _RIGID_UNCERTAINTY**2))

    # The longer side's direction is measured more accurately, and dominates the rotation.
    side_weights = ops.square(previous_sides) / ops.sum(ops.square(previous_sides), -1)
    decay = ops.sum(normals * initial_directions, 1) * ((1 - rigidity) * _ROTATION_DECAY)
    rotation = ops.sum(side_weights * (measured.score * side_rotations + decay), -1)

    shear, initial_shear = _compute_shear(directions), _compute_shear(initial_directions)
    measured_change = ops.sum(side_rotations * (2 * _SECOND_SIDE - 1), -1)
    next_shear = shear + lerp(_SHEAR_DECAY * (initial_shear - shear), measured_change, rigidity)
    limit = ops.maximum(ops.abs(initial_shear), _MAX_SHEAR)
    shear_change = ops.minimum(ops.maximum(next_shear, -limit), limit) - shear
    angles = rotation + shear_change * (_SECOND_SIDE - side_weights[:, 1:])

    sides = _smooth_size(previous_sides, sides, measured.score * config.scale_rate)
    linear = (directions * ops.cos(angles) + normals * ops.sin(angles)) * sides
    return ops.concatenate([linear, measured.affine[..., 2:]], -1)


def recover_scale(
    state: SmoothingState, affine: Tensor, score: Tensor, config: SmoothingConfig
) -> tuple[Tensor, SmoothingState]:
    """Returns the (1,) factor by which a low-scoring `affine` grows toward its confident size, and the next state.

    After a change of appearance, the network encloses only the part that still matches, and would keep that size.
    """
    change, squared_score = _compute_log_size(affine) - state.confident_log_size, ops.square(score)
    factor = ops.exp(config.scale_recovery_rate * (1 - squared_score) * ops.relu(-change))
    rate = _CONFIDENT_SIZE_RATE * ops.square(ops.square(squared_score))
    return factor, SmoothingState(state.confident_log_size + rate * change)


def _smooth_size(previous: Tensor, measured: Tensor, rate: Tensor) -> Tensor:
    """Interpolates (1, 2) side lengths geometrically."""
    return previous * ops.exp(rate * ops.log(measured / previous))


def _compute_log_size(affine: Tensor) -> Tensor:
    return 0.5 * ops.log(geometry.determinant(affine))


def _compute_shear(directions: Tensor) -> Tensor:
    """Returns the sine of the angle by which two (1, 2, 2) unit columns exceed a right angle."""
    return -ops.sum(directions[..., :1] * directions[..., 1:], (1, 2))
