"""The scan order of re-detection: growing squares of tiles around the target, then the remaining strips."""

from keras import ops

from tftrack import geometry
from tftrack.configs.model import ModelConfig
from tftrack.geometry import Tensor
from tftrack.inference.predicates import greater_equal, modulo, select

_TILE_OVERLAP = 0.2


def compute_coverage(affine: Tensor, crop_scale: Tensor, config: ModelConfig) -> Tensor:
    """Returns the (1, 2) size in frame pixels of the area that the network searches, for a target at `affine`."""
    linear = config.window(affine, config.search_size, ops)[..., :2]
    crop_extent = config.search_size / ops.max(ops.abs(geometry.invert_linear(linear)), 1)
    return crop_extent * crop_scale * (1 - _TILE_OVERLAP)


def compute_grid_shape(coverage: Tensor, region: Tensor) -> Tensor:
    """Returns the (1, 2) columns and rows of tiles of size `coverage` that cover the box `region`."""
    return ops.maximum(ops.ceil(region[:, 2:] / coverage), 1.0)


def count_tiles(grid_shape: Tensor) -> Tensor:
    return ops.min(grid_shape, -1) * ops.max(grid_shape, -1)  # XNNPACK has no product reduction.


def get_tile_affine(index: Tensor, grid_shape: Tensor, affine: Tensor, region: Tensor, crop_scale: Tensor) -> Tensor:
    """Returns `affine`, scaled by `crop_scale`, at the center of tile `index`. Tile 0 contains `affine`."""
    short_side, index = ops.min(grid_shape, -1), modulo(index, count_tiles(grid_shape))
    ring = ops.floor(ops.sqrt(index + 0.5))
    ring_index = index - ring * ring
    square_rank = ops.concatenate([ops.minimum(ring_index, ring), ops.minimum(2 * ring - ring_index, ring)])
    strip, strip_index = ops.floor((index + 0.5) / short_side), modulo(index, short_side)
    is_wide = greater_equal(grid_shape[:, :1], grid_shape[:, 1:])
    strip_rank = select(is_wide, ops.concatenate([strip, strip_index]), ops.concatenate([strip_index, strip]))
    rank = select(greater_equal(ring, short_side), strip_rank, square_rank)

    distance = ops.floor((rank + 1) / 2)
    offset = distance * (4 * distance - 2 * rank - 1)  # Ranks 0, 1, 2, 3, 4 give 0, 1, -1, 2, -2.
    corner, size = region[:, :2], region[:, 2:]
    first_tile = ops.floor(ops.clip((geometry.get_center(affine) - corner) / size, 0.0, 0.9999) * grid_shape)
    center = corner + (modulo(first_tile + offset, grid_shape) + 0.5) / grid_shape * size
    return geometry.make_affine(affine[..., :2] * crop_scale, center)
