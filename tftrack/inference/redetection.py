"""Accepts or rejects each detection, and schedules the search passes of a frame.

Every frame starts with a LOCAL pass at the predicted pose. While the target is lost, *search passes* cover the region
tile by tile, continuing from frame to frame. They alternate between COARSE_SEARCH, which matches pixels in a wide tile
(`coarse_search.py`), and SEARCH, which runs the network on a narrow one. While the target is tracked, occasional *scan
passes* look for distractors. A cycle has one SCAN, which runs the network, on each side of the target, and then one
COARSE_SCAN.
A detection away from the predicted position counts only after verification in a crop centered on it.

The first matching row applies. A *candidate* scores at least `verification_threshold`. The frame has *budget* until it
has had `max_redetection_crops` search passes. The LOCAL pass that loses the target counts as one, because it usually
follows a discarded small-crop pass. With a limit of 0, the first two rows do not apply. A next mode of LOCAL ends the
frame.

| Mode              | Condition                                      | Detection | Target    | Next mode         |
|-------------------|------------------------------------------------|-----------|-----------|-------------------|
| LOCAL             | candidate, large displacement                  | rejected  | lost      | VERIFY            |
| LOCAL             | score >= local threshold, scan is due          | accepted  | tracked   | a scan pass       |
| LOCAL             | score >= local threshold                       | accepted  | tracked   | LOCAL             |
| a search pass     | candidate                                      | rejected  | lost      | VERIFY            |
| VERIFY            | score >= `acceptance_threshold`                | accepted  | tracked   | LOCAL             |
| a scan pass       | candidate                                      | rejected  | tracked   | VERIFY_DISTRACTOR |
| a scan pass       |                                                | rejected  | tracked   | LOCAL             |
| VERIFY_DISTRACTOR |                                                | rejected  | tracked   | LOCAL             |
| any other         | budget                                         | rejected  | lost      | a search pass     |
| any other         |                                                | rejected  | lost      | LOCAL             |

A due scan waits for a score of `redetection_threshold`. It is skipped if its side of the target is outside the region.

The local threshold is `lost_threshold`, or `local_recovery_threshold` if the target was lost. `acceptance_threshold` is
`redetection_threshold`, except after a large displacement of a tracked target: it is then the lower of
`local_recovery_threshold` and twice `lost_threshold`, so that a tracker with `lost_threshold=0` never loses its target.
"""

import enum
from typing import NamedTuple

import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs.model import ModelConfig
from tftrack.configs.tracking import RedetectionConfig
from tftrack.geometry import Tensor
from tftrack.inference import coarse_search, tiles
from tftrack.inference.predicates import (
    encode_one_hot,
    greater_equal,
    lerp,
    logical_and,
    logical_not,
    logical_or,
    modulo,
    run_if,
    select,
)
from tftrack.inference.state import Detection, TargetState

_LARGE_DISPLACEMENT = 0.8  # In side lengths of the target.
_MEAN_SIZE_RATE = 0.06
_SCAN_DISTANCE = 1.5  # In side lengths of the target.
# The centers of a cycle's SCAN passes. One wider crop misses many distractors.
_SCAN_OFFSETS = _SCAN_DISTANCE * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], "float32")
_SCAN_CYCLE_LENGTH = len(_SCAN_OFFSETS) + 1  # A new target has one whole cycle in consecutive frames.
_TILE_INDEX_PERIOD = 2**20  # Tile indices wrap, so that float32 holds them exactly in a video of any length.


class Mode(enum.IntEnum):
    """The purpose of a search pass."""

    LOCAL = 0
    SEARCH = 1
    VERIFY = 2
    SCAN = 3
    VERIFY_DISTRACTOR = 4
    COARSE_SEARCH = 5
    COARSE_SCAN = 6


class ModePredicates(NamedTuple):
    """Predicates of a `Mode`."""

    local: Tensor
    search: Tensor  # SEARCH or COARSE_SEARCH
    verify: Tensor
    scan: Tensor  # SCAN or COARSE_SCAN
    verify_distractor: Tensor
    is_scanning: Tensor  # `scan` or `verify_distractor`
    is_coarse: Tensor


class RedetectionState(NamedTuple):
    """The schedule of the next pass. Tensors without a shape are (1,)."""

    search_affine: Tensor  # (1, 2, 3) expected pose, around which the crop is extracted
    mode: Tensor
    again: Tensor  # Whether that pass belongs to the same frame.
    search_count: Tensor  # Search passes completed on this frame.
    acceptance_threshold: Tensor  # For a VERIFY pass.
    search_tile: Tensor  # Search passes since the target was lost.
    scan_tile: Tensor  # Scan passes since `init`.
    scan_countdown: Tensor  # Frames until the next distractor scan.
    mean_size: Tensor  # (1, 2) running mean of the side lengths in confident frames


class Decision(NamedTuple):
    """Whether the detection is accepted, and the result that follows."""

    accepted: Tensor
    affine: Tensor
    score: Tensor
    lost: Tensor


def init(affine: Tensor) -> RedetectionState:
    zero = ops.zeros((1,))
    return RedetectionState(
        affine, zero + Mode.LOCAL.value, zero, zero, zero, zero, zero, zero, geometry.compute_side_lengths(affine)
    )


def decode_mode(mode: Tensor) -> ModePredicates:
    predicates = ops.unstack(encode_one_hot(mode, len(Mode)), axis=1)
    local, search, verify, scan, verify_distractor, coarse_search, coarse_scan = predicates
    search, scan, is_coarse = search + coarse_search, scan + coarse_scan, coarse_search + coarse_scan
    return ModePredicates(local, search, verify, scan, verify_distractor, scan + verify_distractor, is_coarse)


def is_redetecting(mode: ModePredicates, lost: Tensor) -> Tensor:
    """Returns whether the network searches for a target that the previous pass did not find."""
    return logical_and(lost, logical_not(mode.is_coarse))


def update(
    state: RedetectionState,
    mode: ModePredicates,
    detection: Detection,
    target: TargetState,
    region: Tensor,
    config: RedetectionConfig,
    model_config: ModelConfig,
) -> tuple[Decision, RedetectionState]:
    """Applies the module's transition table to the `detection` of one pass.

    Args:
        mode: the predicates of `state.mode`.
        target: the previous result.
        region: (1, 4) box that the tiles cover.
    """
    score = detection.score
    can_search = greater_equal(config.max_redetection_crops, 1.0)
    is_candidate = greater_equal(score, config.verification_threshold)
    is_displaced = logical_and(mode.local, can_search, is_candidate, is_far(state.search_affine, detection.affine))
    is_undisplaced = logical_and(mode.local, logical_not(is_displaced))
    local_threshold = select(target.lost, config.local_recovery_threshold, config.lost_threshold)
    threshold = select(mode.local, local_threshold, state.acceptance_threshold)
    accepted = logical_and(logical_or(is_undisplaced, mode.verify), greater_equal(score, threshold))
    accepted_locally = logical_and(mode.local, accepted)
    is_scan_due = logical_and(
        greater_equal(config.distractor_scan_interval, 1.0), greater_equal(0.0, state.scan_countdown)
    )
    is_confident = logical_and(accepted, greater_equal(score, config.redetection_threshold))
    starts_scan = logical_and(mode.local, is_confident, can_search, is_scan_due)

    affine = select(accepted, detection.affine, target.affine)
    # The last box before a loss is unreliable, so re-detection uses the mean size.
    mean_size = lerp(
        state.mean_size, geometry.compute_side_lengths(detection.affine), is_confident * score * _MEAN_SIZE_RATE
    )

    def schedule_next_pass() -> tuple[Tensor, Tensor, RedetectionState]:
        lost = logical_and(logical_not(accepted), logical_not(mode.is_scanning))
        was_tracked = logical_and(mode.local, logical_not(target.lost))
        search_count = state.search_count + logical_or(mode.search, was_tracked)
        has_budget = greater_equal(config.max_redetection_crops, search_count + 1)
        starts_verification = logical_and(logical_or(is_displaced, mode.search, mode.scan), is_candidate)
        starts_search = logical_and(lost, has_budget, logical_not(starts_verification))
        verification_mode = select(mode.scan, Mode.VERIFY_DISTRACTOR.value, Mode.VERIFY.value)

        search_tile = modulo(select(lost, state.search_tile + mode.search, 0.0), _TILE_INDEX_PERIOD)
        local_affine = select(lost, geometry.resize_affine(target.affine, mean_size), affine)
        pass_index = select(starts_scan, state.scan_tile, search_tile)
        tile_mode, tile_affine = _select_tile(starts_scan, pass_index, local_affine, region, config, model_config)
        neighbor_center = geometry.get_center(lerp(local_affine, tile_affine, 1 / _SCAN_DISTANCE))
        skips_scan = logical_and(starts_scan, logical_not(_is_inside(neighbor_center, region)))
        again = logical_or(starts_verification, starts_search, starts_scan - skips_scan)
        ends_scan = logical_or(mode.scan, skips_scan)
        scan_tile = modulo(state.scan_tile + ends_scan, _TILE_INDEX_PERIOD)
        scan_countdown = select(greater_equal(scan_tile, _SCAN_CYCLE_LENGTH), config.distractor_scan_interval - 1, 0.0)
        displacement_threshold = ops.minimum(config.local_recovery_threshold, 2 * config.lost_threshold)
        # A rejected frame reports the score of its LOCAL pass, at the position where the target was expected.
        rejected_score = select(mode.local, select(is_displaced, 0.0, score), target.score)
        next_state = RedetectionState(
            search_affine=select(again, select(starts_verification, detection.affine, tile_affine), local_affine),
            mode=select(again, select(starts_verification, verification_mode, tile_mode), Mode.LOCAL.value),
            again=again,
            search_count=select(again, search_count, 0.0),
            acceptance_threshold=select(was_tracked, displacement_threshold, config.redetection_threshold),
            search_tile=search_tile,
            scan_tile=scan_tile,
            scan_countdown=select(ends_scan, scan_countdown, state.scan_countdown),
            mean_size=mean_size,
        )
        return select(accepted, score, rejected_score), lost, next_state

    # The third row of the table covers most frames, and skips the tile arithmetic.
    ends_frame = logical_and(accepted_locally, logical_not(starts_scan))
    next_frame = init(affine)._replace(
        scan_tile=state.scan_tile, scan_countdown=ops.relu(state.scan_countdown - 1), mean_size=mean_size
    )
    score, lost, state = run_if(logical_not(ends_frame), schedule_next_pass, (score, ops.zeros((1,)), next_frame))
    return Decision(accepted, affine, score, lost), state


def _select_tile(
    is_scan: Tensor,
    pass_index: Tensor,
    affine: Tensor,
    region: Tensor,
    config: RedetectionConfig,
    model_config: ModelConfig,
) -> tuple[Tensor, Tensor]:
    """Returns the mode and the `search_affine` of a scan or search pass, for a target at `affine`."""
    cycle_length = select(is_scan, float(_SCAN_CYCLE_LENGTH), 2.0)
    phase = modulo(pass_index, cycle_length)
    is_coarse = select(is_scan, greater_equal(phase, float(len(_SCAN_OFFSETS))), logical_not(phase))
    mode = select(
        is_scan,
        select(is_coarse, Mode.COARSE_SCAN.value, Mode.SCAN.value),
        select(is_coarse, Mode.COARSE_SEARCH.value, Mode.SEARCH.value),
    )
    coverage = select(
        is_coarse,
        coarse_search.compute_coverage(affine, model_config.search_size),
        tiles.compute_coverage(affine, config.redetection_crop_scale, model_config),
    )
    grid_shape, crop_scale = (
        tiles.compute_grid_shape(coverage, region),
        select(is_coarse, 1.0, config.redetection_crop_scale),
    )
    cycle_index = ops.floor((pass_index + 0.5) / cycle_length)
    tile_affine = tiles.get_tile_affine(cycle_index, grid_shape, affine, region, crop_scale)
    is_side = encode_one_hot(phase, len(_SCAN_OFFSETS))
    side_center = ops.matmul(is_side[:, None], geometry.transform(affine, _SCAN_OFFSETS))
    side_affine = geometry.make_affine(affine[..., :2], ops.reshape(side_center, (1, 2)))
    return mode, select(logical_and(is_scan, logical_not(is_coarse)), side_affine, tile_affine)


def _is_inside(point: Tensor, box: Tensor) -> Tensor:
    """Returns whether a (1, 2) `point` is in a (1, 4) `box`."""
    offset = point - box[:, :2]
    return greater_equal(ops.min(ops.minimum(offset, box[:, 2:] - offset), -1), 0.0)


def is_far(affine: Tensor, other: Tensor) -> Tensor:
    """Returns whether `other` is too far from `affine` to be the same object one frame later."""
    return greater_equal(measure_displacement(affine, other), _LARGE_DISPLACEMENT)


def measure_displacement(affine: Tensor, other: Tensor) -> Tensor:
    """Returns the (1,) Chebyshev distance between two centers, in side lengths of `affine`."""
    return ops.max(ops.abs(geometry.between(affine, other)[..., 2:]), (1, 2))
