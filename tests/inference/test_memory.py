from types import SimpleNamespace

import numpy as np
from inference_inputs import make_candidate, make_search, make_settings, make_tensor

from tftrack.inference import memory
from tftrack.inference.network import Memory

BOX = (0, 0, 10, 10)


def make_memory(value, cell_count):
    features, cells = make_tensor(np.full((2, 1), value)), make_tensor(np.full((cell_count, 1), value))
    return Memory([features], features, cells, cells)


def update_memory(score):
    network = SimpleNamespace(encode_memory=lambda *_: make_memory(1, cell_count=2))
    return memory.update(make_memory(0, cell_count=3), network, [], make_candidate(BOX, score), make_settings())


def test_memory_update_blends_features_and_replaces_leading_cells():
    state = update_memory(score=0.9)
    np.testing.assert_allclose(state.dynamic_template[0], 0.05)
    np.testing.assert_allclose(state.background_features, 0.3)
    np.testing.assert_array_equal(np.ravel([state.memory_keys, state.memory_values]), [1, 1, 0] * 2)


def test_memory_update_ignores_score_below_threshold():
    assert not any(np.any(values) for values in update_memory(score=0.5))


def test_memory_read_hides_values_only_during_scan():
    state = make_memory(1, cell_count=3)
    assert np.all(memory.read(state, make_search(BOX)).memory_values)
    assert not np.any(memory.read(state, make_search(BOX, is_scanning=1)).memory_values)
