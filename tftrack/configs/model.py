"""The settings that all architectures share."""

from dataclasses import dataclass

from tftrack.configs.fields import define_field, validate_fields
from tftrack.regions.crop_geometry import CropConfig


@dataclass(frozen=True)
class ModelConfig(CropConfig):
    """A model's crops, backbone and compilation options. Each architecture adds its own settings."""

    template_size: int = define_field(127, "Side of the template crop, in pixels.", 16, 1024)
    search_size: int = define_field(255, "Side of the search crop, in pixels.", 16, 2048)
    rectify: bool = define_field(False, "Rotate, stretch and shear the search crop to the template's pose.")
    target_size: float = define_field(48.0, "Square root of the target's area in a rectified crop, in pixels.", 4, 1024)
    backbone: str = define_field("vgg16", "A name in tftrack.models.backbones.BACKBONES.")
    frozen_layers: int = define_field(0, "Number of leading backbone layers that are not trained.", 0)
    eight_bit: bool = define_field(False, "Quantize the compiled graph's convolutions to int8.")
    mirror: bool = define_field(False, "Also track the horizontally flipped crop, and merge the two detections.")

    def __post_init__(self) -> None:
        validate_fields(self)
