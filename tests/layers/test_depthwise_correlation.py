import numpy as np
import pytest
import tensorflow as tf

from tftrack.layers import DepthwiseCorrelation

RNG = np.random.default_rng(0)
SEARCH, TEMPLATE = RNG.normal(size=(3, 7, 9, 4)).astype("float32"), RNG.normal(size=(3, 3, 2, 4)).astype("float32")


@pytest.mark.parametrize("training", [False, True])
def test_depthwise_correlation_matches_numpy(training):
    patches = np.lib.stride_tricks.sliding_window_view(SEARCH, (3, 2), axis=(1, 2))
    expected = np.einsum("byxcij,bijc->byxc", patches, TEMPLATE)
    np.testing.assert_allclose(DepthwiseCorrelation()(SEARCH, TEMPLATE, training=training), expected, atol=1e-5)


def test_custom_gradients_match_builtin_gradients():
    weights = RNG.normal(size=(3, 5, 8, 4)).astype("float32")

    def compute_gradients(training):
        @tf.function(input_signature=[tf.TensorSpec((None, *x.shape[1:])) for x in (SEARCH, TEMPLATE)])
        def run_graph(*inputs):
            return tf.gradients(DepthwiseCorrelation()(*inputs, training=training) * weights, inputs)

        return run_graph(SEARCH, TEMPLATE)

    for actual, expected in zip(compute_gradients(True), compute_gradients(False), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
