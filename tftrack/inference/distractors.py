"""Records distractors that are visible together with the target, so that re-detection rejects them.

Appearance alone rarely separates a distractor from the target, so each one is also matched by its position.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs.tracking import AGRCNNTracking
from tftrack.geometry import Tensor
from tftrack.inference.network import FeatureLevel
from tftrack.inference.predicates import greater_equal, lerp, logical_and, logical_not, run_if, select
from tftrack.inference.redetection import is_far
from tftrack.inference.scoring import Candidate
from tftrack.inference.state import SearchPass, TargetState
from tftrack.layers.similarity import compute_similarity

_MAX_DISTRACTORS = 3
_SAME_OBJECT_THRESHOLD = 0.95
_DESCRIPTOR_UPDATE_RATE = 0.3
_POSITION_WEIGHT = 0.1
_POSITION_SIGMA = 0.7  # In side lengths of the target.
# Pools a 5 x 5 grid to 3 x 3, which tolerates a small error of the box.
_POOLING_1D = np.array([[1, 2, 1, 0, 0], [0, 1, 2, 1, 0], [0, 0, 1, 2, 1]], "float32")
_POOLING = np.kron(_POOLING_1D, _POOLING_1D)

#: Maps (1, N, 2, 3) affines in the crop to their (1, N, 25, C) coarse features.
FeatureSampler = Callable[[Tensor], Tensor]


class DistractorState(NamedTuple):
    """The known distractors, newest first. An empty slot is zero."""

    distractor_descriptors: Tensor  # (1, slots, D) unit vectors
    distractor_offsets: Tensor  # (1, slots, 2) from the target's center, in frame pixels


def init(template_features: Tensor) -> DistractorState:
    """Returns empty slots for descriptors of (1, 25, C) features."""
    descriptor_size = len(_POOLING) * template_features.shape[-1]
    return DistractorState(ops.zeros((1, _MAX_DISTRACTORS, descriptor_size)), ops.zeros((1, _MAX_DISTRACTORS, 2)))


def mask_target_cells(
    levels: Sequence[FeatureLevel], features: list[Tensor], search: SearchPass, target: TargetState
) -> list[Tensor]:
    """Zeroes the target's cells during a scan, because a visible target suppresses the scores of distractors."""

    def mask_level(level: FeatureLevel, values: Tensor) -> Tensor:
        points = geometry.transform(geometry.between(target.affine, search.window), level.get_cell_centers(values))
        is_outside = greater_equal(ops.max(ops.abs(points), -1), 0.5)
        return values * ops.reshape(is_outside, (1, *values.shape[1:3], 1))

    return run_if(search.is_scanning, lambda: list(map(mask_level, levels, features)), features)


def reject_candidates(
    state: DistractorState,
    candidates: Candidate,
    sample_features: FeatureSampler,
    dynamic_template: Tensor,
    search: SearchPass,
    target: TargetState,
    config: AGRCNNTracking,
) -> tuple[Candidate, DistractorState]:
    """Zeroes the score of each candidate that matches a distractor better than the (1, 25, C) `dynamic_template`.

    It applies only during re-detection, because a tracked target may come to resemble a distractor. The returned state
    follows the confident candidates that were rejected.
    """

    def reject_matches() -> tuple[Tensor, DistractorState]:
        observed = _describe_candidates(candidates.affine, sample_features, search, target)
        descriptors, offsets = observed
        target_similarity = ops.max(compute_similarity(descriptors, _pool_descriptors(dynamic_template[:, None])), -1)
        affinity = _compute_affinity(observed, state, target)
        is_rejected = greater_equal(ops.max(affinity, -1), target_similarity)
        is_confident = logical_and(is_rejected, greater_equal(candidates.score, config.redetection_threshold))
        assignment = ops.swapaxes(logical_and(_is_maximum(affinity), is_confident[..., None]), 1, 2)
        match_count = ops.sum(assignment, -1, keepdims=True)
        weights, is_matched = assignment / ops.maximum(match_count, 1.0), ops.minimum(match_count, 1.0)
        rate = is_matched * _DESCRIPTOR_UPDATE_RATE
        return candidates.score * logical_not(is_rejected), DistractorState(
            geometry.l2_normalize(lerp(state.distractor_descriptors, ops.matmul(weights, descriptors), rate)),
            select(is_matched, ops.matmul(weights, offsets), state.distractor_offsets),
        )

    scores, state = run_if(search.is_redetecting, reject_matches, (candidates.score, state))
    return candidates._replace(score=scores), state


def update(
    state: DistractorState,
    candidate: Candidate,
    sample_features: FeatureSampler,
    search: SearchPass,
    target: TargetState,
    config: AGRCNNTracking,
) -> DistractorState:
    """Records the `candidate` that a scan verified, in the slot that it matches or in place of the oldest."""

    def record_candidate() -> DistractorState:
        observed = _describe_candidates(candidate.affine[:, None], sample_features, search, target)
        affinity = _compute_affinity(observed, state, target)
        is_same = logical_and(_is_maximum(affinity), greater_equal(affinity, _SAME_OBJECT_THRESHOLD))
        replaced = select(ops.swapaxes(is_same, 1, 2), observed, state)
        inserted = DistractorState(
            *(ops.concatenate([new, old[:, :-1]], 1) for new, old in zip(observed, state, strict=True))
        )
        is_distractor = logical_and(
            is_far(target.affine, geometry.compose(search.window, candidate.affine)),
            greater_equal(candidate.score, config.distractor_threshold),
            greater_equal(target.score, config.update_threshold),  # Otherwise the candidate may be the true target.
        )
        return select(is_distractor, select(ops.max(is_same), replaced, inserted), state)

    return run_if(search.is_verifying_distractor, record_candidate, state)


def _describe_candidates(
    affines: Tensor, sample_features: FeatureSampler, search: SearchPass, target: TargetState
) -> DistractorState:
    """Returns one slot for each of the (1, N, 2, 3) `affines` in the crop."""
    offsets = geometry.transform(search.window, geometry.get_center(affines)) - geometry.get_center(target.affine)
    return DistractorState(_pool_descriptors(sample_features(affines)), offsets)


def _pool_descriptors(features: Tensor) -> Tensor:
    """Converts (1, N, 25, C) features to (1, N, D) unit vectors."""
    return geometry.l2_normalize(ops.reshape(ops.matmul(_POOLING, features), (1, features.shape[1], -1)))


def _compute_affinity(observed: DistractorState, known: DistractorState, target: TargetState) -> Tensor:
    """Returns (1, N, slots) cosine similarities, raised near a distractor's position and lowered near the target's."""
    to_target_axes = ops.swapaxes(geometry.invert_linear(target.affine[..., :2]), 1, 2)
    positions = ops.matmul(observed.distractor_offsets, to_target_axes)[:, :, None]
    known_positions = ops.matmul(known.distractor_offsets, to_target_axes)[:, None]
    proximity = _compute_proximity(positions - known_positions) - _compute_proximity(positions)
    similarity = compute_similarity(observed.distractor_descriptors, known.distractor_descriptors)
    return similarity + _POSITION_WEIGHT * proximity


def _compute_proximity(offsets: Tensor) -> Tensor:
    return ops.exp(ops.sum(ops.square(offsets), -1) / (-2 * _POSITION_SIGMA**2))


def _is_maximum(affinity: Tensor) -> Tensor:
    return greater_equal(affinity, ops.max(affinity, -1, keepdims=True) - 1e-4)
