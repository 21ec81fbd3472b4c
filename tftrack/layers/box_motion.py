"""IG-Track's motion block."""

from typing import Any

import keras
from keras import layers, ops

from tftrack.errors import InputError
from tftrack.geometry import Tensor
from tftrack.layers.box_coding import decode_box, encode_box
from tftrack.layers.geometric import GeometricLayer

#: The minimum number of previous boxes for each kind of block.
MIN_HISTORY_LENGTHS = {"learnt": 1, "constant_velocity": 2, "recurrent": 8}

_HIDDEN_UNITS = 16
_TYPICAL_OFFSET = 0.25  # In box sizes. Normalizes the inputs of the recurrent block.
_TYPICAL_SIDE_LENGTH = 64.0  # Pixels.


@keras.saving.register_keras_serializable("tftrack")
class BoxMotion(GeometricLayer):
    """Estimates the next box (B, 4) from the previous ones (B, n, 4), oldest first.

    Args:
        kind: `learnt` is an MLP on the last box, as in the paper; `recurrent` is a GRU over the offsets between eight
            or more boxes; `constant_velocity` repeats the last offset, and has no weights.
    """

    def __init__(self, kind: str = "learnt", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if kind not in MIN_HISTORY_LENGTHS:
            raise InputError(f"motion must be one of {', '.join(MIN_HISTORY_LENGTHS)}, got {kind!r}")
        self.kind = kind
        if kind != "constant_velocity":
            self.hidden = (
                layers.GRU(_HIDDEN_UNITS) if kind == "recurrent" else layers.Dense(_HIDDEN_UNITS, activation="tanh")
            )
            self.offsets = layers.Dense(4, kernel_initializer=keras.initializers.RandomNormal(0, 0.01))

    def build(self, history_shape: Any = None) -> None:
        if self.kind != "constant_velocity":
            self.hidden.build((None, None, 4) if self.kind == "recurrent" else (None, 2))
            self.offsets.build((None, _HIDDEN_UNITS))

    def call(self, history: Tensor) -> Tensor:
        if history.shape[1] < (min_length := MIN_HISTORY_LENGTHS[self.kind]):
            raise InputError(
                f"{self.kind} motion needs a history of {min_length} boxes or more, got {history.shape[1]}"
            )
        history = ops.cast(history, "float32")
        last_box = history[:, -1]
        if self.kind == "constant_velocity":
            return decode_box(encode_box(last_box, history[:, -2]), last_box)
        if self.kind == "recurrent":
            features = encode_box(history[:, 1:], history[:, :-1]) / _TYPICAL_OFFSET
        else:
            # The crop is centered on the last box, so only its size is informative.
            features = ops.log(last_box[:, 2:] / _TYPICAL_SIDE_LENGTH)
        return decode_box(ops.cast(self.offsets(self.hidden(features)), "float32"), last_box)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kind": self.kind}
