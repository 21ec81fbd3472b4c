"""The two encodings of a target's state that a SavedModel's client sends back with its next request."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tftrack.export.validation import require_condition

_VERSION_MESSAGE = "the state was not produced by this version of the model: call init again"
# Entries of this size or more are features of about unit magnitude. Smaller ones include frame coordinates.
_MIN_FLOAT16_ENTRY_SIZE = 512


class StateCodec:
    """Converts between named entries, one float32 vector, and a byte string of half the vector's size.

    Args:
        shapes: the shape of each state entry.
        model_digest: at least six bytes that identify the model. They become the vector's header.
    """

    def __init__(self, shapes: Mapping[str, tf.TensorShape], model_digest: bytes) -> None:
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        self._shapes = {name: shapes[name] for name in sorted(shapes, key=lambda name: (sizes[name], name))}
        # 16-bit integers survive a JSON round trip exactly.
        self._header = np.frombuffer(model_digest[:6], "<u2").astype("float32")
        self._sizes = [len(self._header), *(sizes[name] for name in self._shapes)]
        self._offsets = dict(zip(self._shapes, np.cumsum(self._sizes).tolist(), strict=False))
        self.length = sum(self._sizes)
        self._float32_length = sum(size for size in self._sizes if size < _MIN_FLOAT16_ENTRY_SIZE)
        float16_length = self.length - self._float32_length
        self._byte_count = tf.float32.size * self._float32_length + tf.float16.size * float16_length

    def pack(self, state: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return tf.concat([self._header, *(tf.reshape(state[name], [-1]) for name in self._shapes)], 0)

    def unpack(self, vector: tf.Tensor) -> dict[str, tf.Tensor]:
        _, *parts = tf.split(vector, self._sizes)
        return {name: tf.reshape(part, shape) for (name, shape), part in zip(self._shapes.items(), parts, strict=True)}

    def read_entry(self, vector: tf.Tensor, name: str) -> tf.Tensor:
        """Returns one entry, without its leading axis."""
        shape = self._shapes[name]
        return tf.reshape(tf.slice(vector, [self._offsets[name]], [math.prod(shape)]), shape[1:])

    def validate_vector(self, vector: tf.Tensor) -> tf.Tensor:
        """Returns a client's vector with a static shape, or fails the request."""
        vector = require_condition(vector, tf.size(vector) == self.length, _VERSION_MESSAGE)
        vector = tf.reshape(vector, [self.length])
        vector = require_condition(vector, vector[: len(self._header)] == self._header, _VERSION_MESSAGE)
        return require_condition(vector, tf.math.is_finite(vector), "the state has NaN or infinity: call init again")

    def encode_bytes(self, vector: tf.Tensor) -> tf.Tensor:
        """Returns a scalar string: the small entries in float32, then the large ones in float16."""
        exact, features = tf.split(vector, [self._float32_length, -1])
        features = tf.cast(tf.clip_by_value(features, tf.float16.min, tf.float16.max), tf.float16)
        content = tf.concat([tf.reshape(tf.bitcast(part, tf.uint8), [-1]) for part in (exact, features)], 0)
        # TensorFlow has no inverse of `decode_raw`, but a serialized tensor ends with its raw content.
        return tf.strings.substr(tf.io.serialize_tensor(content), -self._byte_count, self._byte_count)

    def decode_bytes(self, content: tf.Tensor) -> tf.Tensor:
        """Returns the vector of a client's string, which `validate_vector` has yet to check."""
        content = require_condition(content, tf.strings.length(content) == self._byte_count, _VERSION_MESSAGE)
        boundary = tf.float32.size * self._float32_length
        exact = tf.io.decode_raw(tf.strings.substr(content, 0, boundary), tf.float32)
        features = tf.io.decode_raw(tf.strings.substr(content, boundary, self._byte_count - boundary), tf.float16)
        return tf.concat([exact, tf.cast(features, tf.float32)], 0)
