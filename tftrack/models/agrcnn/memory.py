"""Encodes a crop as a `Memory`, and reads a memory as additional input channels of the fusion network.

A cell that best matches something which was beside the target is a distractor or an occluder, even if it also
resembles the template. `tftrack.inference.memory` decides when the memory is updated.
"""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor, Tensors
from tftrack.inference.network import Memory
from tftrack.layers.similarity import compute_similarity, flatten_cells
from tftrack.models.agrcnn.neck import Neck

_COARSE_INVERSE_TEMPERATURE, _FINE_INVERSE_TEMPERATURE = 24.0, 12.0
# The three memory values are sigmoids of a cell's squared distance from the target's center, in side lengths. They
# indicate the target's center, its interior and its exterior.
_VALUE_SLOPES = np.array([-30.0, -20.0, 12.0], "float32")
_VALUE_THRESHOLDS = np.array([0.07, 0.25, 0.55], "float32")
_BACKGROUND_GRID = np.array([point for point in 1.75 * geometry.make_unit_grid(7, 7) if np.abs(point).max() > 0.7])


def encode_memory(necks: Sequence[Neck], features: list[Tensor], affine: Tensor) -> Memory:
    """Encodes the two-level `features` of a crop whose target is at (B, 2, 3) `affine`."""
    (fine_neck, coarse_neck), (fine, coarse) = necks, features
    fine_samples = fine_neck.sample_features(fine, affine, np.concatenate([fine_neck.grid, _BACKGROUND_GRID]))
    cells = geometry.transform(geometry.inverse(affine), coarse_neck.get_cell_centers(coarse))
    squared_distances = ops.sum(ops.square(cells), -1, keepdims=True)
    return Memory(
        dynamic_template=[fine_samples[:, : len(fine_neck.grid)], coarse_neck.sample_features(coarse, affine)],
        background_features=fine_samples[:, len(fine_neck.grid) :],
        memory_keys=flatten_cells(ops.cast(coarse, "float32")),
        memory_values=ops.sigmoid((squared_distances - _VALUE_THRESHOLDS) * _VALUE_SLOPES),
    )


def clear_cells(memory: Memory, cell_count: int) -> Memory:
    """Replaces the keys and values by `cell_count` zeros."""
    keys, values = (
        ops.tile(ops.zeros_like(cells[:, :1]), (1, cell_count, 1))
        for cells in (memory.memory_keys, memory.memory_values)
    )
    return memory._replace(memory_keys=keys, memory_values=values)


def read_memory(
    features: list[Tensor], fine_template: Tensor, fine_dynamic_template: Tensor, memory: Memory
) -> list[Tensor]:
    """Returns six channels for each fine cell and each coarse cell, as (B, H * W, 6).

    Fine cells attend to the template, the dynamic template and the background, which segments the target in any pose.
    Coarse cells attend to the memory keys.
    """
    groups = [ops.cast(keys, "float32") for keys in (fine_template, fine_dynamic_template, memory.background_features)]
    group_labels = np.repeat(np.eye(3, dtype="float32"), [keys.shape[1] for keys in groups], 0)
    return [
        _compute_attention(features[0], ops.concatenate(groups, 1), group_labels, _FINE_INVERSE_TEMPERATURE),
        _compute_attention(features[1], memory.memory_keys, memory.memory_values, _COARSE_INVERSE_TEMPERATURE),
    ]


def gather_memory(entries: Memory, default: Memory, pair: Tensors) -> Memory:
    """Returns, for each pair, the one of `entries` that its `memory_sample_id` names, or `default` if there is none."""
    links = ops.cast(ops.equal(pair["memory_sample_id"][:, None], pair["sample_id"][None]), "float32")
    links = links / ops.maximum(ops.sum(links, 1, keepdims=True), 1.0)
    is_unlinked = 1 - ops.sum(links, 1)[:, None, None]

    def gather_tensor(values: Tensor, default_values: Tensor) -> Tensor:
        flat = ops.reshape(ops.cast(values, "float32"), (-1, values.shape[1] * values.shape[2]))
        gathered = ops.reshape(ops.matmul(links, flat), (-1, *values.shape[1:]))
        return ops.cast(gathered + is_unlinked * ops.cast(default_values, "float32"), values.dtype)

    return keras.tree.map_structure(gather_tensor, entries, default)


def _compute_attention(queries: Tensor, keys: Tensor, values: Tensor, inverse_temperature: float) -> Tensor:
    """Returns the attention mass on each of three `values`: its fourth root, then its normalized fraction."""
    weights = ops.exp(compute_similarity(ops.cast(queries, "float32"), keys * inverse_temperature))
    mass = ops.matmul(weights, values * math.exp(-inverse_temperature)) + 1e-8
    fractions = mass / (ops.sum(mass, -1, keepdims=True) + 1e-6)
    return ops.cast(ops.concatenate([ops.sqrt(ops.sqrt(mass)), fractions], -1), queries.dtype)
