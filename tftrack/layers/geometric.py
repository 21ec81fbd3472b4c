"""The base class of layers that take pixel coordinates."""

from typing import Any

import keras


class GeometricLayer(keras.layers.Layer):
    """Disables the autocasting of inputs, because half precision cannot represent a pixel coordinate."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
