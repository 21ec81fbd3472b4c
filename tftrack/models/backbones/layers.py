"""The layers from which the built-in backbones are assembled."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack.geometry import Tensor
from tftrack.layers.quantization import add_quantization_point

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], "float32")
IMAGENET_STD = np.array([0.229, 0.224, 0.225], "float32")
BATCH_NORM_EPSILON = 1e-5
#: PyTorch's names for a batch norm's variables, in the order of Keras's.
BATCH_NORM_KEYS = ("weight", "bias", "running_mean", "running_var")


@keras.saving.register_keras_serializable("tftrack")
class Standardize(keras.layers.Layer):
    """Normalizes RGB images in [0, 255] with ImageNet's channel means and standard deviations."""

    def call(self, image: Tensor) -> Tensor:
        # Operates on whole rows, because broadcasting over three channels is several times slower.
        _, height, width, _ = ops.shape(image)
        scale, offset = (
            ops.cast(ops.tile(values, [width]), image.dtype)
            for values in (1 / (255 * IMAGENET_STD), -IMAGENET_MEAN / IMAGENET_STD)
        )
        return add_quantization_point(
            ops.reshape(ops.reshape(image, (-1, width * 3)) * scale + offset, (-1, height, width, 3))
        )

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape


@keras.saving.register_keras_serializable("tftrack")
class PortedConv(keras.layers.Layer):
    """A convolution with PyTorch's symmetric padding, a folded frozen batch norm, and an optional ReLU.

    The batch norm's scale becomes a fixed gain per filter. That trains faster than normalizing the output, does not
    depend on the batch size, and leaves every filter with unit norm, so one learning rate suits all layers.

    Args:
        filters: the number of output channels, or None for a depthwise convolution. A depthwise kernel trains
            only with `train_depthwise`: on a CPU, its gradients take a fifth of a training step.
        size: the kernel's side.
        padding: pixels on each side. The default preserves the input size at stride 1.
        source: the convolution's name in the PyTorch state dictionary.
        norm_source: the name of its batch norm there, if it has one.
    """

    def __init__(
        self,
        filters: int | None,
        size: int = 1,
        stride: int = 1,
        relu: bool = True,
        dilation: int = 1,
        padding: int | None = None,
        source: str = "",
        norm_source: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": source.replace(".", "_") or None, **kwargs})
        self.filters, self.size, self.stride, self.relu, self.dilation = filters, size, stride, relu, dilation
        self.padding = dilation * (size // 2) if padding is None else padding
        self.source, self.norm_source = source, norm_source

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        input_channels = input_shape[-1] or 0
        output_channels = self.filters or input_channels
        fan_in = self.size**2 * (input_channels if self.filters else 1)
        shape = (self.size, self.size, input_channels, self.filters or 1)
        initializer = keras.initializers.RandomNormal(0, fan_in**-0.5)
        self.kernel = self.add_weight(shape, initializer, trainable=bool(self.filters), name="kernel")
        self.bias = self.add_weight((output_channels,), "zeros", name="bias")
        gain = keras.initializers.Constant(2**0.5 if self.relu else 0.7)
        self.gain = self.add_weight((output_channels,), gain, trainable=False, name="gain")

    def call(self, x: Tensor) -> Tensor:
        preserves_size = self.stride == 1 and self.padding == self.dilation * (self.size // 2)
        if self.padding and not preserves_size:
            x = ops.pad(x, [(0, 0), (self.padding,) * 2, (self.padding,) * 2, (0, 0)])
        convolve = ops.conv if self.filters else ops.depthwise_conv
        kernel = self.kernel * ops.reshape(self.gain, (-1,) if self.filters else (-1, 1))
        x = convolve(x, kernel, self.stride, "same" if preserves_size else "valid", dilation_rate=self.dilation)
        x = ops.add(x, self.bias)
        return add_quantization_point(ops.relu(x) if self.relu else x)

    def load_torch_weights(self, tensors: Mapping[str, np.ndarray]) -> None:
        """Assigns the weights from a PyTorch state dictionary. A smaller kernel is zero-padded to `size`."""
        kernel = tensors[f"{self.source}.weight"].astype("float32")
        bias = tensors.get(f"{self.source}.bias", np.zeros(len(kernel), "float32"))
        gain = filter_norms = np.maximum(np.linalg.norm(kernel.reshape(len(kernel), -1), axis=1), 1e-12)
        if self.norm_source:
            scale, shift, mean, variance = (tensors[f"{self.norm_source}.{key}"] for key in BATCH_NORM_KEYS)
            factor = scale / np.sqrt(variance + BATCH_NORM_EPSILON)
            gain, bias = filter_norms * factor, (bias - mean) * factor + shift
        margin = (self.size - kernel.shape[-1]) // 2
        kernel = np.pad(kernel / filter_norms[:, None, None, None], [(0, 0), (0, 0), (margin,) * 2, (margin,) * 2])
        self.kernel.assign(kernel.transpose((2, 3, 1, 0) if self.filters else (2, 3, 0, 1)))
        self.gain.assign(gain)
        self.bias.assign(bias)

    def get_config(self) -> dict[str, Any]:
        names = ("filters", "size", "stride", "relu", "dilation", "padding", "source", "norm_source")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
