"""Generates candidate affines: the peaks of the dense head, and the paper's samples on the affine manifold."""

from typing import NamedTuple

from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.inference.network import AGRCNNNetwork
from tftrack.inference.predicates import select
from tftrack.inference.scoring import Window
from tftrack.inference.state import SearchPass, TargetState

_TYPICAL_PEAK_SCORE = 0.7  # Below 1, because a target's center rarely coincides with a cell's.


class ProposalState(NamedTuple):
    manifold_velocity: Tensor = None  # (1, 6) last motion in the Lie algebra; None without a sampler


def init(network: AGRCNNNetwork) -> ProposalState:
    return ProposalState(ops.zeros((1, 6)) if network.sampler else None)


def generate_proposals(
    network: AGRCNNNetwork, state: ProposalState, fused: Tensor, window: Window, update_count: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns (1, N, 2, 3) affines in crop pixels, and the dense head's (1, H, W) score map or None.

    Args:
        update_count: (1,) selects the sampler's noise, so that every runtime draws the same samples.
    """
    affines, score_map = [], None
    if count := network.config.dense_proposals:
        dense, cells = network.predict_dense(fused), network.necks[0].get_cell_centers(fused)
        scores = ops.sigmoid(dense["logits"]) / _TYPICAL_PEAK_SCORE
        affines.append(
            network.decode_peaks(dense, window.penalize_scores(scores, cells[None]), cells, window.prior, count)
        )
        score_map = ops.reshape(scores, (1, *fused.shape[1:3]))
    if network.sampler:
        velocities = network.sampler.sample_velocities(1, state.manifold_velocity, update_count)
        affines.append(geometry.step(window.prior[:, None], velocities, max_norm=0.5))
    return ops.concatenate(affines, 1), score_map


def update(state: ProposalState, affine: Tensor, search: SearchPass, target: TargetState) -> ProposalState:
    """Records the motion from the expected pose to `affine`. Re-detecting a lost `target` resets it."""
    if state.manifold_velocity is None:
        return state
    return ProposalState(select(target.lost, 0.0, geometry.motion(search.search_affine, affine, max_norm=0.5)))
