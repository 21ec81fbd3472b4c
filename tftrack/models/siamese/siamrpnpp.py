"""SiamRPN++: Li et al., "SiamRPN++: Evolution of Siamese Visual Tracking with Very Deep Networks", 2019."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs import SiameseTracking, SiamRPNPPConfig
from tftrack.errors import InputError
from tftrack.geometry import Tensor, Tensors
from tftrack.inference.siamese import SiameseLocalizer, convert_box_to_affine, gather_best
from tftrack.layers.box_coding import decode_box
from tftrack.models.base import TrackingModel
from tftrack.models.siamese.anchors import AnchorLoss, generate_anchors
from tftrack.models.siamese.heads import DepthwiseHead, LightDepthwiseHead, PixelwiseHead
from tftrack.models.siamese.neck import NormalizedConv, compute_grid_size, project_jointly, resample_features


@keras.saving.register_keras_serializable("tftrack")
class SiamRPNPP(TrackingModel):
    """Correlates the template with the search crop at each level of the backbone, then scores and refines anchors.

    Keyword arguments are the fields of `SiamRPNPPConfig`. Calling it also returns every anchor's `logits` (B, N) and
    `offsets` (B, N, 4), in the order of `anchors`.
    """

    config_class = SiamRPNPPConfig
    tracking_class = SiameseTracking
    config: SiamRPNPPConfig

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        config, spec = self.config, self.backbone_spec
        grid_size = self._compute_grid_size(config.search_size) - config.template_cells + 1
        if grid_size < 3 or self._compute_grid_size(config.template_size) < config.template_cells:
            raise InputError(
                f"template_size={config.template_size} or search_size={config.search_size} is too small for "
                f"template_cells={config.template_cells}"
            )
        self.necks = [NormalizedConv(config.channels, relu=False) for _ in spec.strides]
        depthwise_class = LightDepthwiseHead if config.light_head else DepthwiseHead
        self.head = (depthwise_class if config.correlation == "depthwise" else PixelwiseHead)(config, len(spec.strides))
        self.anchors = generate_anchors(config, grid_size, spec.strides[0])
        self.anchor_loss = AnchorLoss(config, self.anchors)

    def encode_template(self, template: Tensor, affine: Tensor) -> list[Tensor]:
        """Returns the head's correlation kernels, for a target at the (B, 2, 3) `affine` in the template crop."""
        (features,) = self._extract_features([template])
        return self._compute_kernels(features, affine)

    def predict_anchors(self, search: Tensor, kernels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns each anchor's logit (B, N) and offsets (B, N, 4) in the search crop."""
        (features,) = self._extract_features([search])
        return self.head(features, kernels)

    def forward(self, pair: Tensors, training: bool) -> Tensors:
        template, search = self._extract_features([pair["template"], pair["search"]], training)
        kernels = self._compute_kernels(template, pair["template_affine"], training)
        logits, offsets = self.head(search, kernels, training=training)
        affine = convert_box_to_affine(gather_best(logits, decode_box(offsets, self.anchors)))
        return {"logits": logits, "offsets": offsets, "affine": affine, "score": ops.sigmoid(ops.max(logits, -1))}

    def compute_pair_loss(self, pair: Tensors, outputs: Tensors) -> Tensor:
        return self.anchor_loss(outputs["logits"], outputs["offsets"], pair["box"], pair["present"])

    def create_localizer(self) -> SiameseLocalizer:
        return SiameseLocalizer(self)

    def _compute_grid_size(self, crop_size: int) -> int:
        return compute_grid_size(crop_size, self.backbone_spec.strides[0], self.backbone_spec.origins[0])

    def _compute_kernels(self, features: list[Tensor], affine: Tensor, training: bool = False) -> list[Tensor]:
        stride = self.backbone_spec.strides[0]
        margin = (self.config.template_size - features[0].shape[1] * stride) / 2
        box_in_cells = (geometry.hull(affine) - np.array([margin, margin, 0, 0], "float32")) / stride
        return self.head.compute_kernels(features, box_in_cells, training)

    def _extract_features(self, crops: list[Tensor], training: bool = False) -> list[list[Tensor]]:
        """Returns each crop's neck outputs by level, on a grid of the finest stride with a cell at the crop center."""
        spec = self.backbone_spec
        backbone_maps = [self.backbone(ops.cast(crop, self.compute_dtype))[-len(self.necks) :] for crop in crops]
        outputs: list[list[Tensor]] = [[] for _ in crops]
        for neck, stride, origin, *maps in zip(self.necks, spec.strides, spec.origins, *backbone_maps, strict=True):
            for crop, features, levels in zip(crops, project_jointly(neck, maps, training), outputs, strict=True):
                grid_size = self._compute_grid_size(crop.shape[1])
                pixels = crop.shape[1] / 2 + (np.arange(grid_size) - grid_size // 2) * spec.strides[0]
                levels.append(resample_features(features, (pixels - origin) / stride))
        return outputs
