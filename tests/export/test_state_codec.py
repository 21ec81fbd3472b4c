import numpy as np
import tensorflow as tf

from tftrack.export.state_codec import StateCodec


def test_state_codec_keeps_small_entries_exact_and_rounds_large_ones():
    rng = np.random.default_rng(0)
    state = {"affine": rng.uniform(0, 8000, (1, 2, 3)), "features": rng.normal(0, 1, (1, 49, 32)), "score": [0.123]}
    state = {name: np.float32(value) for name, value in state.items()}
    state["features"][0, 0, 0] = 1e6
    codec = StateCodec({name: tf.TensorShape(value.shape) for name, value in state.items()}, b"digest")
    content = codec.encode_bytes(codec.pack(state))
    vector = codec.validate_vector(codec.decode_bytes(content))

    assert len(content.numpy()) == 4 * (3 + 6 + 1) + 2 * 49 * 32
    expected = state | {"features": np.minimum(state["features"], 65504).astype("float16")}
    np.testing.assert_equal({name: value.numpy() for name, value in codec.unpack(vector).items()}, expected)
    np.testing.assert_array_equal(codec.read_entry(vector, "affine"), state["affine"][0])
