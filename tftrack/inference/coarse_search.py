"""Proposes a position of the target anywhere in a wide crop, by matching pixels instead of running the network.

The coarse crop is axis-aligned, and shrinks the target to `_TEMPLATE_SIZE` pixels a side, so that a crop of 144 pixels
spans 24 target sides. The match is Lin's concordance correlation with a thumbnail of the target. Unlike normalized
cross-correlation, it also compares color and contrast. The network verifies every proposal.
"""

import functools
import math
import operator
from typing import NamedTuple

import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.inference import tiles
from tftrack.inference.predicates import greater_equal, lerp, logical_and
from tftrack.inference.state import Detection, SearchPass, TargetState

_TEMPLATE_SIZE = 6
_SAMPLES_PER_SIDE = 3  # Of a template pixel.
_TEMPLATE_UPDATE_RATE = 0.5
_NOISE_VARIANCE = 20.0  # In squared gray levels. It keeps the correlation of flat regions near 0.
_PROPOSALS_PER_TILE = 4  # Successive passes on a tile propose this many positions, and then repeat them.
_HISTORY_LENGTH = 32
_SUPPRESSION_RADIUS = 0.75  # In side lengths of the target.
_BLOCK_WIDTH = 16  # The output columns that XNNPACK's matrix product computes at once.
_EYE = np.eye(2, dtype="float32")


class CoarseSearchState(NamedTuple):
    coarse_template: Tensor  # (1, `_TEMPLATE_SIZE`, `_TEMPLATE_SIZE`, 3) RGB in [0, 1]
    coarse_proposals: Tensor  # (1, `_HISTORY_LENGTH`, 2) the latest centers, newest first


def init(crop: Tensor, window: Tensor, affine: Tensor) -> CoarseSearchState:
    """Returns the state for a target at (1, 2, 3) `affine` in the frame, from its `crop` at `window`."""
    proposals = ops.tile(geometry.get_center(affine)[:, None], (1, _HISTORY_LENGTH, 1))
    return CoarseSearchState(_sample_template(crop, window, affine), proposals)


def update_template(state: CoarseSearchState, search: SearchPass, affine: Tensor, weight: Tensor) -> CoarseSearchState:
    """Blends in the pixels of a target at `affine` in the frame, if the predicate `weight` holds."""
    template = _sample_template(search.crop, search.window, affine)
    return state._replace(coarse_template=lerp(state.coarse_template, template, weight * _TEMPLATE_UPDATE_RATE))


def compute_window(affine: Tensor, crop_size: int) -> Tensor:
    """Returns the (1, 2, 3) transform of the coarse crop that is centered on `affine`."""
    step = geometry.compute_ellipse_extent(affine) / _TEMPLATE_SIZE
    return geometry.make_affine(step[..., None] * _EYE, geometry.get_center(affine) - step * (crop_size / 2))


def compute_coverage(affine: Tensor, crop_size: int) -> Tensor:
    """Returns the (1, 2) size in frame pixels of the area in which one coarse crop can propose a center."""
    return geometry.compute_ellipse_extent(affine) * (crop_size / _TEMPLATE_SIZE - 1)


def propose(
    state: CoarseSearchState, search: SearchPass, target: TargetState, region: Tensor
) -> tuple[Detection, CoarseSearchState]:
    """Returns the best match in the (1, 4) box `region`, apart from the `target`'s position and recent proposals."""
    scores = compute_concordance(ops.cast(search.crop, "float32"), 255 * state.coarse_template)
    step, origin = ops.sum(search.window[..., :2], -1, keepdims=True), search.window[..., 2:]
    # (1, 2, n): the x of each column of `scores`, and the y of each row.
    positions = origin + step * (np.arange(scores.shape[1], dtype="float32") + _TEMPLATE_SIZE / 2)
    low, high = region[:, :2, None], region[:, :2, None] + region[:, 2:, None]
    is_inside = logical_and(greater_equal(positions, low), greater_equal(high, positions))
    excluded = ops.concatenate([geometry.get_center(target.affine)[:, None], state.coarse_proposals], 1)
    distances = ops.abs(positions[:, None] - excluded[..., None]) / step[:, None]
    is_near = greater_equal(_SUPPRESSION_RADIUS * _TEMPLATE_SIZE, distances)
    grid_shape = tiles.compute_grid_shape(compute_coverage(search.search_affine, search.crop.shape[1]), region)
    max_age = tiles.count_tiles(grid_shape) * _PROPOSALS_PER_TILE - 1
    is_recent = greater_equal(max_age, np.arange(_HISTORY_LENGTH + 1, dtype="float32"))
    is_excluded = ops.matmul(ops.swapaxes(is_near[:, :, 1], 1, 2) * is_recent, is_near[:, :, 0])
    scores = ops.relu(scores - is_excluded) * is_inside[:, 1, :, None] * is_inside[:, :1]

    _, peak_indices = ops.top_k(ops.stack([ops.max(scores, 1), ops.max(scores, 2)], 1), 1)
    center = ops.sum(positions * ops.one_hot(peak_indices[..., 0], scores.shape[1], dtype="float32"), -1)
    affine = geometry.make_affine(search.search_affine[..., :2], center)
    proposals = ops.concatenate([center[:, None], state.coarse_proposals[:, :-1]], 1)
    return Detection(affine, target.box, ops.max(scores, (1, 2))), state._replace(coarse_proposals=proposals)


def compute_concordance(image: Tensor, template: Tensor) -> Tensor:
    """Returns the (1, H - k + 1, W - k + 1) correlation of a (1, k, k, 3) `template` with each patch of `image`.

    It is twice the covariance, divided by the sum of both variances and the squared difference of the mean colors.
    """
    _, height, width, _ = image.shape
    size, mean_color = template.shape[1], ops.mean(template, (1, 2))
    template = template - mean_color
    # Operates on whole rows, because broadcasting over three channels is several times slower.
    rows = ops.reshape(image, (height, width * 3)) - ops.tile(mean_color, (1, width))
    blocks = _split_rows(rows, 3, size)
    covariance = _correlate_blocks(blocks, template[0])
    row_energy = _correlate_blocks(blocks * blocks, np.ones((1, size, 3), "float32"))
    energy = _sum_tensors([row_energy[row : row + height - size + 1] for row in range(size)])
    concordance = covariance / (energy + (ops.sum(template * template) + 3 * size**2 * _NOISE_VARIANCE))
    return 2 * ops.reshape(concordance, (1, height - size + 1, -1))[..., : width - size + 1]


def _split_rows(rows: Tensor, channels: int, kernel_width: int) -> Tensor:
    """Splits each row of an (H, W * `channels`) image into the overlapping inputs of `_BLOCK_WIDTH` output columns."""
    height, block_size = rows.shape[0], _BLOCK_WIDTH * channels
    block_count = math.ceil(rows.shape[1] / block_size)
    padded = ops.pad(rows, [(0, 0), (0, (block_count + 1) * block_size - rows.shape[1])])
    blocks = ops.reshape(padded, (height, block_count + 1, block_size))
    return ops.concatenate([blocks[:, :-1], blocks[:, 1:, : (kernel_width - 1) * channels]], -1)


def _correlate_blocks(blocks: Tensor, kernel: Tensor) -> Tensor:
    """Correlates the (H, n, m) output of `_split_rows` with an (h, w, C) `kernel`, giving H - h + 1 rows.

    XNNPACK has no convolution with a run-time kernel, so each kernel row becomes a Toeplitz matrix.
    """
    (height, block_count, block_size), (kernel_height, kernel_width, channels) = blocks.shape, kernel.shape
    shifts = [np.eye(kernel_width * channels, block_size, k * channels, "float32") for k in range(_BLOCK_WIDTH)]
    toeplitz = ops.matmul(ops.reshape(kernel, (kernel_height, -1)), np.stack(shifts, -1).reshape(len(shifts[0]), -1))
    products = ops.matmul(
        ops.reshape(blocks, (1, -1, block_size)), ops.reshape(toeplitz, (kernel_height, block_size, -1))
    )
    rows = ops.reshape(products, (kernel_height * height, block_count * _BLOCK_WIDTH))
    starts = range(0, kernel_height * (height + 1), height + 1)  # Kernel row k applies from image row k on.
    return _sum_tensors([rows[start : start + height - kernel_height + 1] for start in starts])


def _sum_tensors(tensors: list[Tensor]) -> Tensor:
    return functools.reduce(operator.add, tensors)


def _sample_template(crop: Tensor, window: Tensor, affine: Tensor) -> Tensor:
    """Returns the target as a coarse crop shows it, from its `crop` at `window`."""
    box_affine = geometry.make_affine(
        geometry.compute_ellipse_extent(affine)[..., None] * _EYE, geometry.get_center(affine)
    )
    side = _TEMPLATE_SIZE * _SAMPLES_PER_SIDE
    points = geometry.transform(geometry.between(window, box_affine), geometry.make_unit_grid(side, side))
    samples = geometry.sample_bilinear(ops.cast(crop, "float32"), points)
    return ops.average_pool(ops.reshape(samples, (1, side, side, 3)), _SAMPLES_PER_SIDE, _SAMPLES_PER_SIDE) / 255
