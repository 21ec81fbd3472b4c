"""Decides whether the next frame may use the small search crop, at about half the cost.

If the small-crop pass does not set `use_small_crop` again, the runtime discards it and runs a full pass on that frame.
The runtime chooses between the two graphs, because LiteRT runs a network a quarter slower inside a branch.
"""

from typing import NamedTuple

from keras import ops

from tftrack import geometry
from tftrack.configs.model import ModelConfig
from tftrack.configs.tracking import SmallCropConfig
from tftrack.geometry import Tensor
from tftrack.inference.predicates import greater_equal, logical_and, logical_not, select
from tftrack.inference.state import SearchPass, TargetState

_MIN_SCORE = 0.45


class SmallCropState(NamedTuple):
    use_small_crop: Tensor = None  # (1,) predicate
    small_crop_window: Tensor = None  # (1, 2, 3) transform from its pixels to those of the frame


def init(affine: Tensor, model_config: ModelConfig, size: int) -> SmallCropState:
    return SmallCropState(ops.zeros((1,)), model_config.window(affine, size, ops))


def update(
    search: SearchPass,
    next_affine: Tensor,
    target: TargetState,
    config: SmallCropConfig,
    model_config: ModelConfig,
    size: int,
) -> SmallCropState:
    """Enables the small crop if `target` is confident, and would have fitted in a crop of `size` in this pass.

    A lost target gets only full crops: on small ones, re-detection accepts known distractors far more often.

    Args:
        next_affine: (1, 2, 3) expected pose in the next pass.
    """
    # A scan's crop is centered on a tile, not on the target.
    expected = select(search.is_scanning, next_affine, search.search_affine)
    centered_window = model_config.window(expected, 0, ops)
    extent = ops.max(ops.abs(geometry.corners(geometry.between(centered_window, target.affine))), (1, 2))
    is_reliable = logical_and(greater_equal(size / 2, extent), greater_equal(target.score, _MIN_SCORE))
    use_small_crop = logical_and(config.enable_small_crop, is_reliable, logical_not(target.lost))
    return SmallCropState(use_small_crop, model_config.window(next_affine, size, ops))
