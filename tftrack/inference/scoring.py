"""Scores and refines proposals with the RoI head, and selects one under a displacement penalty."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs.tracking import ScoringConfig
from tftrack.geometry import Tensor
from tftrack.inference.network import AGRCNNNetwork, Template
from tftrack.inference.predicates import greater_equal, lerp, logical_or, select
from tftrack.inference.state import SearchPass, TargetState
from tftrack.layers import AffineNMS

_WINDOW_SIGMA = 0.6  # In units of the square root of the target's area.
_DENSE_SCORE_EXPONENT = 0.5
_TEXTURE_CELL_SIZE = 8  # Crop pixels. Averaging them reduces noise to an eighth.
_MIN_TEXTURE_CONTRAST = 2.0  # Gray levels between a cell and the mean of its 3 x 3 neighborhood.


class Candidate(NamedTuple):
    """A refined proposal. Before `select_candidate`, each tensor has a second axis of N candidates."""

    affine: Tensor  # (1, 2, 3) in crop pixels
    box: Tensor  # (1, 4) in frame pixels, relative to the crop's origin
    uncertainty: Tensor  # (1, 6) expected error of `affine` along each generator
    score: Tensor  # (1,)


class Window(NamedTuple):
    """A Gaussian penalty on displacement from the expected position."""

    prior: Tensor  # (1, 2, 3) expected pose, in crop pixels
    influence: Tensor  # (1,) fraction of its score that a distant point loses

    def penalize_scores(self, scores: Tensor, points: Tensor) -> Tensor:
        """Returns the penalized (1, N) `scores` of (1, N, 2) `points`."""
        exponent_scale = (-0.5 / _WINDOW_SIGMA**2) / geometry.determinant(self.prior)
        squared_distances = ops.sum(ops.square(points - geometry.get_center(self.prior)), -1)
        return scores * lerp(1.0, ops.exp(exponent_scale * squared_distances), self.influence)


def detect_texture(crop: Tensor) -> Tensor:
    """Returns whether a (1, H, W, 3) `crop` has more detail than sensor noise and a smooth gradient of light."""
    cells = ops.average_pool(ops.cast(crop, "float32"), _TEXTURE_CELL_SIZE, _TEXTURE_CELL_SIZE)
    detail = cells[:, 1:-1, 1:-1] - ops.average_pool(cells, 3, 1)
    return greater_equal(ops.max(ops.abs(detail), (1, 2, 3)), _MIN_TEXTURE_CONTRAST)


def create_window(search: SearchPass, target: TargetState, config: ScoringConfig) -> Window:
    """Returns the window of a pass. It is flat for a lost target and for distractors, which can be anywhere."""
    influence = select(logical_or(target.lost, search.is_scanning), 0.0, config.window_influence)
    return Window(geometry.between(search.window, search.search_affine), influence)


def score_proposals(
    network: AGRCNNNetwork,
    features: list[Tensor],
    template: Template,
    fused: Tensor,
    proposals: Tensor,
    score_map: Tensor,
    window: Tensor,
) -> Candidate:
    """Refines and scores (1, N, 2, 3) `proposals` in the crop at `window`. A dense `score_map` enters the scores."""
    linear = window[..., :2]
    pixel_size = ops.sqrt(geometry.determinant(linear))
    regions = network.predict_regions(features, template, fused, proposals, linear / pixel_size)
    scores = ops.sigmoid(ops.sum(regions["logits"] * np.array([-1, 1], "float32"), -1))
    if score_map is not None:
        cells = network.necks[0].convert_to_cells(geometry.get_center(regions["affines"]))
        dense_scores = ops.clip(geometry.sample_scalar_map(score_map, cells), 1e-6, 1.0)
        scores = scores * ops.exp(_DENSE_SCORE_EXPONENT * ops.log(dense_scores))
    return Candidate(regions["affines"], regions["boxes"] * pixel_size, regions["uncertainty"], scores)


def select_candidate(candidates: Candidate, window: Window, nms: AffineNMS) -> Candidate:
    """Returns the candidate with the highest penalized score, merged with those that it suppresses."""
    count = candidates.score.shape[1]
    if count == 1:
        return keras.tree.map_structure(lambda values: ops.reshape(values, (1, *values.shape[2:])), candidates)
    penalized = window.penalize_scores(candidates.score, geometry.get_center(candidates.affine))
    # The fourth power concentrates the merge on the best candidates.
    merged = nms(candidates.affine, ops.square(ops.square(penalized)) + 1e-20, candidates.box)
    box, uncertainty, score = (
        ops.reshape(merged["shares"] @ ops.reshape(values, (1, count, -1)), (1, *values.shape[2:]))
        for values in (candidates.box, candidates.uncertainty, candidates.score)
    )
    return Candidate(ops.reshape(merged["affines"], (1, 2, 3)), box, uncertainty, score)
