"""Updates the appearance model from confident detections. Its state is the network's `Memory`."""

from keras import ops

from tftrack.configs.tracking import MemoryConfig
from tftrack.geometry import Tensor
from tftrack.inference.network import AGRCNNNetwork, Memory
from tftrack.inference.predicates import greater_equal, lerp, logical_not, select
from tftrack.inference.scoring import Candidate
from tftrack.inference.state import SearchPass

_TEMPLATE_UPDATE_RATE = 0.05
_BACKGROUND_UPDATE_RATE = 0.3


def init(network: AGRCNNNetwork, features: list[Tensor], affine: Tensor) -> Memory:
    return network.init_memory(features, affine)


def read(state: Memory, search: SearchPass) -> Memory:
    """Zeroes `memory_values` during a distractor scan, because they suppress distractor responses."""
    if state.memory_values is None:
        return state
    return state._replace(memory_values=state.memory_values * logical_not(search.is_scanning))


def update(
    state: Memory, network: AGRCNNNetwork, features: list[Tensor], candidate: Candidate, config: MemoryConfig
) -> Memory:
    """Blends in the `features` at `candidate`, and replaces keys and values, if it scores `update_threshold`."""
    is_confident = greater_equal(candidate.score, config.update_threshold)
    entry = network.encode_memory(features, candidate.affine)
    levels = zip(state.dynamic_template, entry.dynamic_template, strict=True)
    dynamic_template = [lerp(old, new, is_confident * _TEMPLATE_UPDATE_RATE) for old, new in levels]
    if state.memory_keys is None:
        return Memory(dynamic_template)

    def replace_cells(old: Tensor, new: Tensor) -> Tensor:
        # A small crop has fewer cells, and replaces only that many.
        return select(is_confident, ops.concatenate([new, old[:, new.shape[1] :]], 1), old)

    return Memory(
        dynamic_template,
        lerp(state.background_features, entry.background_features, is_confident * _BACKGROUND_UPDATE_RATE),
        replace_cells(state.memory_keys, entry.memory_keys),
        replace_cells(state.memory_values, entry.memory_values),
    )
