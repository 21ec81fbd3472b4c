"""Feature extractors that any model can use."""

from tftrack.models.backbones.layers import PortedConv
from tftrack.models.backbones.registry import BACKBONES, Backbone, find_backbone, load_imagenet, register_backbone

__all__ = ["BACKBONES", "Backbone", "PortedConv", "find_backbone", "load_imagenet", "register_backbone"]
