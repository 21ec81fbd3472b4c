import keras
import numpy as np
import pytest
import tiny

import tftrack
from tftrack.models.agrcnn.memory import gather_memory
from tftrack.models.base import use_dtype_policy
from tftrack.training import PairConfig, load_pairs


def load_batch(model, size):
    batch = next(iter(load_pairs("synthetic", model, size, PairConfig(memory_frame_probability=1, absent_rate=0))))
    return {name: value.numpy() for name, value in batch.items()}


@pytest.fixture(scope="module")
def pairs(default_model):
    return load_batch(default_model, 64)


def test_gather_memory_returns_named_sample_or_default():
    model = tiny.create_model(backbone="tiny_two_levels", fine_features=True, memory=True)
    pair = load_batch(model, 3) | {"sample_id": np.float32([5, 6, 7]), "memory_sample_id": np.float32([7, -1, 99])}
    entries = model.encode_memory(model.extract_features(pair["search"]), pair["memory_affine"])
    default = model.init_memory(model.extract_features(pair["template"]), pair["template_affine"])
    tensors = map(keras.tree.flatten, (gather_memory(entries, default, pair), entries, default))
    for actual, entry, fallback in zip(*tensors, strict=True):
        np.testing.assert_allclose(actual, [entry[2], fallback[1], fallback[2]], atol=1e-5)


def test_memory_lowers_loss_of_default_preset(default_model, pairs):
    pairs_without_memory = pairs | {"memory_sample_id": np.full(64, -1, "float32")}
    loss, baseline = (
        float(default_model.compute_loss(pair, y_pred=default_model(pair))) for pair in (pairs, pairs_without_memory)
    )
    assert loss < baseline


def test_memory_in_float16_matches_float32(default_model, pairs):
    with use_dtype_policy("mixed_float16"):
        float16_model = type(default_model).from_preset(tftrack.presets.DEFAULT_PRESET)
    batch = {name: value[:6] for name, value in pairs.items()}
    assert np.median(tftrack.geometry.affine_iou(float16_model(batch)["affine"], default_model(batch)["affine"])) > 0.95
