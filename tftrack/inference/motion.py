"""A constant-velocity model of the target's center."""

from typing import NamedTuple

from keras import ops

from tftrack import geometry
from tftrack.configs.tracking import MotionConfig
from tftrack.geometry import Tensor
from tftrack.inference.predicates import lerp, select
from tftrack.inference.state import TargetState

_VELOCITY_RATE = 0.3


class MotionState(NamedTuple):
    center_velocity: Tensor = None  # (1, 2) smoothed displacement, in pixels per frame


def init() -> MotionState:
    return MotionState(ops.zeros((1, 2)))


def update(state: MotionState, affine: Tensor, previous: TargetState) -> MotionState:
    """Adds the displacement from the `previous` result to `affine`. Re-detecting a lost target resets the velocity."""
    velocity = lerp(state.center_velocity, geometry.get_center(affine - previous.affine), _VELOCITY_RATE)
    return MotionState(select(previous.lost, 0.0, velocity))


def predict_affine(affine: Tensor, state: MotionState, frame_count: Tensor, config: MotionConfig) -> Tensor:
    """Extrapolates (1, 2, 3) `affine` by (1,) `frame_count` frames."""
    displacement = state.center_velocity * (config.velocity_gain * frame_count)
    return affine + ops.expand_dims(displacement, -1) * geometry.TRANSLATION_COLUMN
