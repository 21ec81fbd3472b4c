"""Backbones by name, and their ImageNet weights."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import keras

from tftrack.errors import InputError
from tftrack.geometry import Tensor
from tftrack.models.backbones.architectures import apply_mobilenet_v4, apply_resnet18, apply_resnet50, apply_vgg16
from tftrack.models.backbones.layers import PortedConv, Standardize


@dataclass(frozen=True)
class Backbone:
    """The definition of a feature extractor, and the geometry of its feature maps.

    Attributes:
        layers: applies Keras layers to a batch of standardized RGB images, and returns feature maps, finest first.
        strides: pixels per cell of each map.
        origins: the pixel coordinate of the center of each map's first cell.
        hub_name: the Hugging Face repository of its ImageNet weights, if it consists of `PortedConv` layers.
    """

    layers: Callable[[Tensor], list[Tensor]]
    strides: tuple[int, ...]
    origins: tuple[float, ...]
    hub_name: str = ""

    def __post_init__(self) -> None:
        if not self.strides or len(self.strides) != len(self.origins) or list(self.strides) != sorted(self.strides):
            raise InputError(
                "a backbone needs one stride and one origin per feature map, finest first, "
                f"got strides={self.strides} and origins={self.origins}"
            )

    def build(self, frozen_layers: int = 0) -> keras.Model:
        """Returns a model from (B, H, W, 3) RGB images in [0, 255] to the list of feature maps.

        Args:
            frozen_layers: how many of the first layers with weights are not trainable.
        """
        image = keras.Input((None, None, 3))
        maps = list(self.layers(Standardize()(image)))
        if len(maps) != len(self.strides):
            raise InputError(f"the backbone returns {len(maps)} feature maps, but has {len(self.strides)} strides")
        # Keras would unwrap a one-element list. Models index from the end of the list, so a duplicate is harmless.
        model = keras.Model(image, maps if len(maps) > 1 else 2 * maps, name="backbone")
        for layer in [layer for layer in model.layers if layer.weights][:frozen_layers]:
            layer.trainable = False
        return model


BACKBONES = {
    "vgg16": Backbone(apply_vgg16, (8, 16), (4.0, 8.0), "timm/vgg16.tv_in1k"),
    "mobilenet_v4": Backbone(apply_mobilenet_v4, (8, 16), (0.5, 0.5), "timm/mobilenetv4_conv_small.e2400_r224_in1k"),
    "resnet18": Backbone(apply_resnet18, (8, 16), (0.5, 0.5), "timm/resnet18.a1_in1k"),
    "resnet50": Backbone(apply_resnet50, (8, 8, 8), (7.5, 7.5, 7.5), "timm/resnet50.a1_in1k"),
}


def register_backbone(name: str, backbone: Backbone) -> None:
    """Makes `backbone=name` valid for every model. Saved models store only the name, so call this before loading."""
    if BACKBONES.setdefault(name, backbone) != backbone:
        raise InputError(f"backbone {name!r} is already registered: choose another name")


def find_backbone(name: str) -> Backbone:
    if name not in BACKBONES:
        raise InputError(f"backbone must be one of {', '.join(BACKBONES)}, got {name!r}")
    return BACKBONES[name]


def load_imagenet(model: keras.Model, name: str, file: str | Path | None = None) -> None:
    """Loads ImageNet weights into a model built from backbone `name`, from a safetensors `file` or from the hub."""
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError, safe_open

    hub_name = find_backbone(name).hub_name
    if not (file or hub_name):
        raise InputError(f"backbone {name!r} has no ImageNet weights: set backbone_weights to random")
    try:
        path = file or hf_hub_download(hub_name, "model.safetensors")
    except Exception as error:  # The exception classes differ between versions of the hub client.
        raise InputError(
            f"cannot download {hub_name} from the Hugging Face hub ({type(error).__name__}): "
            "set backbone_weights to a copy of its model.safetensors, or to random"
        ) from error
    convolutions = [layer for layer in model.layers if isinstance(layer, PortedConv)]
    prefixes = tuple(f"{source}." for layer in convolutions for source in (layer.source, layer.norm_source))
    try:
        with safe_open(path, "np") as archive:
            tensors = {key: archive.get_tensor(key) for key in archive.keys() if key.startswith(prefixes)}  # noqa: SIM118
        for layer in convolutions:
            layer.load_torch_weights(tensors)
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a safetensors file of timm's {name} weights ({error!r})") from error
