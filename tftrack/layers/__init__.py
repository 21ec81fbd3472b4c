"""The components of AGRCNN, SiamRPN++ and IG-Track as standalone Keras layers."""

from tftrack.layers.affine_iou import AffineIoU
from tftrack.layers.affine_nms import AffineNMS
from tftrack.layers.affine_sampler import AffineSampler
from tftrack.layers.box_motion import BoxMotion
from tftrack.layers.depthwise_correlation import DepthwiseCorrelation
from tftrack.layers.iou_guidance import IoUGuidance
from tftrack.layers.roi_pooling import MultiShapeRoIPooling

__all__ = [
    "AffineIoU",
    "AffineNMS",
    "AffineSampler",
    "BoxMotion",
    "DepthwiseCorrelation",
    "IoUGuidance",
    "MultiShapeRoIPooling",
]
