"""Graph mode, mixed precision and serialization, which all of AGRCNN's layers must support."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tftrack import layers

RNG = np.random.default_rng(0)
# Far from the origin, where half precision has an error of several pixels.
AFFINES = (RNG.normal(0, 3, (2, 4, 2, 3)) + [[30, 0, 3001], [0, 20, 2001]]).astype("float32")
CASES = {
    "AffineIoU": ({}, [AFFINES, AFFINES[:, :3]]),
    "AffineNMS": ({"threshold": 0.3, "survivors": 2}, [AFFINES, RNG.random((2, 4), "float32")]),
    "AffineSampler": ({"samples": 3, "seed": 5}, [AFFINES[:, 0], np.zeros((2, 6), "float32"), np.ones(2, "float32")]),
    "MultiShapeRoIPooling": ({"stride": 400, "shapes": [[2, 3]]}, [RNG.random((2, 8, 9, 3), "float32"), AFFINES]),
}


@pytest.fixture(params=CASES)
def case(request):
    options, inputs = CASES[request.param]
    return lambda **overrides: getattr(layers, request.param)(**options, **overrides), inputs


def assert_outputs_close(actual, expected, atol=1e-3):
    for a, b in zip(keras.tree.flatten(actual), keras.tree.flatten(expected), strict=True):
        np.testing.assert_allclose(np.asarray(a, "float32"), b, atol=atol)


def test_layer_matches_eager_mode_with_dynamic_batch_size(case):
    create_layer, inputs = case
    layer = create_layer()
    graph = tf.function(lambda *x: layer(*x), input_signature=[tf.TensorSpec((None, *x.shape[1:])) for x in inputs])
    assert_outputs_close(graph(*inputs), layer(*inputs))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_layer_keeps_coordinates_under_mixed_precision(case, policy):
    create_layer, inputs = case
    assert_outputs_close(create_layer(dtype=policy)(*inputs), create_layer()(*inputs), atol=2e-2)


def test_layer_saves_and_loads_in_functional_model(case, tmp_path):
    create_layer, inputs = case
    symbols = [keras.Input(x.shape[1:]) for x in inputs]
    keras.Model(symbols, create_layer()(*symbols)).save(tmp_path / "model.keras")
    assert_outputs_close(keras.saving.load_model(tmp_path / "model.keras")(inputs), create_layer()(*inputs))
