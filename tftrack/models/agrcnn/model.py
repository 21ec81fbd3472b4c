"""AGRCNN: Xie, Shen and Wu, "Affine Geometrical Region CNN for Object Tracking", 2020."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs import AGRCNNConfig, AGRCNNTracking, PaperTracking
from tftrack.geometry import Tensor, Tensors
from tftrack.inference.agrcnn import AGRCNNLocalizer
from tftrack.inference.network import Memory, Template
from tftrack.inference.paper_graph import PaperGraph
from tftrack.layers import AffineNMS, AffineSampler
from tftrack.models.agrcnn.dense_head import DenseHead, compute_dense_loss, compute_mask_loss, decode_peaks
from tftrack.models.agrcnn.fusion import Fusion
from tftrack.models.agrcnn.memory import clear_cells, encode_memory, gather_memory, read_memory
from tftrack.models.agrcnn.neck import Neck
from tftrack.models.agrcnn.roi_head import RoIHead, compute_roi_loss
from tftrack.models.agrcnn.template_encoder import ENCODER_GRID, TemplateEncoder, apply_template_weights
from tftrack.models.base import TrackingModel

_TRAINING_PEAK_COUNT = 3  # The lower peaks are the RoI head's hardest negatives.
# Similarities differ by tenths, so `match_weight` must reach tens at the learning rate of the other weights.
_MATCH_GAIN = 100.0
_TEMPLATE_MASK_WEIGHT = 2.0


@keras.saving.register_keras_serializable("tftrack")
class AGRCNN(TrackingModel):
    """Proposes affine boxes around the previous one, pools each in several shapes, then scores and refines them.

    Keywords are the fields of `AGRCNNConfig`. `tftrack.inference.network.AGRCNNNetwork` documents the stages.
    """

    config_class = AGRCNNConfig
    tracking_class = AGRCNNTracking
    config: AGRCNNConfig

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        config = self.config
        levels = list(zip(self.backbone_spec.strides, self.backbone_spec.origins, strict=True))
        self.necks = [Neck(64, 5, 1.2, *levels[-1])]
        if config.fine_features:
            self.necks.insert(0, Neck(32, 7, 1.0, *levels[-2]))
        # The crops must differ by whole cells: strided convolutions pad other sizes differently, which shifts outputs.
        removed_cells = (config.search_size - config.small_search_size) // self.necks[-1].stride
        if config.small_search_size and config.rectify and removed_cells > 0:
            self.small_search_size = config.search_size - removed_cells * self.necks[-1].stride
        self.fusion = Fusion(config.width, config.depth, config.fine_features)
        self.template_encoder = TemplateEncoder(self.necks, config.width) if config.template_encoder else None
        if self.template_encoder and not config.has_auxiliary_losses:
            self.template_encoder.mask_head.trainable = False
        self.dense_head = DenseHead() if config.dense_proposals else None
        self.sampler = AffineSampler(config.samples, config.momentum, config.step_scales) if config.samples else None
        self.training_sampler = AffineSampler(config.training_samples // 2, 0.0, config.step_scales, seed=1)
        self.roi_head = RoIHead(config, self.necks[0].stride, self.necks[0].origin)
        self.match_weight = self.add_weight((), "zeros", name="match_weight") if config.direct_match else None
        self.nms = AffineNMS(config.nms_threshold, upright=config.nms == "upright")

    def create_localizer(self) -> AGRCNNLocalizer:
        return AGRCNNLocalizer(self)

    def create_graph(self) -> Any:
        return PaperGraph(self) if self.config.tracker == "paper" else super().create_graph()

    @classmethod
    def get_tracking_class(cls, config: AGRCNNConfig) -> type[Any]:
        return PaperTracking if config.tracker == "paper" else AGRCNNTracking

    def extract_features(self, crop: Tensor) -> list[Tensor]:
        levels = self.backbone(ops.cast(crop, self.compute_dtype))[-len(self.necks) :]
        return [neck(level) for neck, level in zip(self.necks, levels, strict=True)]

    def encode_template(self, features: list[Tensor], affine: Tensor) -> tuple[Template, Tensor]:
        levels = list(zip(self.necks, features, strict=True))
        template_features = [neck.sample_features(level, affine) for neck, level in levels]
        if self.template_encoder is None:
            return Template(template_features, []), None
        samples = [neck.sample_features(level, affine, ENCODER_GRID) for neck, level in levels]
        return self.template_encoder(samples, template_features)

    def init_memory(self, features: list[Tensor], affine: Tensor) -> Memory:
        memory = self.encode_memory(features, affine)
        cell_count = ((self.config.search_size - 1) // self.necks[-1].stride + 1) ** 2
        return clear_cells(memory, cell_count) if self.config.memory else memory

    def encode_memory(self, features: list[Tensor], affine: Tensor) -> Memory:
        if self.config.memory:
            return encode_memory(self.necks, features, affine)
        return Memory([self.necks[-1].sample_features(features[-1], affine)])

    def fuse_features(self, features: list[Tensor], template: Template, memory: Memory) -> Tensor:
        templates = apply_template_weights(template.template_features, template.template_weights, 0)
        readouts = []
        if self.config.memory:
            dynamic_templates = apply_template_weights(memory.dynamic_template, template.template_weights, 1)
            readouts = read_memory(features, templates[0], dynamic_templates[0], memory)
            templates = [ops.concatenate(list(level), 1) for level in zip(templates, dynamic_templates, strict=True)]
        return self.fusion(features, templates, readouts, template.template_embedding)

    def predict_dense(self, fused: Tensor) -> Tensors:
        assert self.dense_head is not None
        return self.dense_head(fused)

    decode_peaks = staticmethod(decode_peaks)

    def predict_regions(
        self, features: list[Tensor], template: Template, fused: Tensor, proposals: Tensor, view: Tensor
    ) -> Tensors:
        regions = self.roi_head(fused, proposals, view)
        if self.match_weight is not None:
            samples = ops.cast(self.necks[-1].sample_features(features[-1], proposals), "float32")
            crop_mean = ops.cast(ops.mean(features[-1], (1, 2), keepdims=True), "float32")
            template_features = ops.cast(template.template_features[-1], "float32")[:, None]
            similarity = ops.mean(ops.sum((samples - crop_mean) * template_features, -1), -1, keepdims=True)
            weight = _MATCH_GAIN * ops.cast(self.match_weight, "float32")
            regions["logits"] = regions["logits"] + weight * similarity * np.array([0, 1], "float32")
        return regions

    def forward(self, pair: Tensors, training: bool) -> Tensors:
        template_levels, features = self.extract_features(pair["template"]), self.extract_features(pair["search"])
        template, template_mask_logits = self.encode_template(template_levels, pair["template_affine"])
        memory = self.init_memory(template_levels, pair["template_affine"])
        if self.config.memory and "memory_sample_id" in pair:
            memory = gather_memory(self.encode_memory(features, pair["memory_affine"]), memory, pair)
        outputs = self._predict_crop(pair, features, template, memory, training)
        if training and self.small_search_size:
            # A network that is not trained with the nearer borders is less accurate between them.
            small_pair = center_crop_pairs(pair, self.small_search_size)
            small_features = self.extract_features(small_pair["search"])
            outputs["small_crop"] = self._predict_crop(small_pair, small_features, template, memory, training)
        if self.template_encoder:
            outputs["template_mask_logits"] = template_mask_logits
        return outputs

    def compute_pair_loss(self, pair: Tensors, outputs: Tensors) -> Tensor:
        loss = self._compute_crop_loss(pair, outputs)
        if "small_crop" in outputs:
            small_pair = center_crop_pairs(pair, self.small_search_size)
            loss = (loss + self._compute_crop_loss(small_pair, outputs["small_crop"])) / 2
        if self.template_encoder and self.config.has_auxiliary_losses and "template_mask" in pair:
            points = geometry.transform(pair["template_affine"], ENCODER_GRID) / self.config.template_size
            mask_loss = compute_mask_loss(outputs["template_mask_logits"], points, pair["template_mask"])
            loss = loss + _TEMPLATE_MASK_WEIGHT * mask_loss
        return loss

    def _predict_crop(
        self, pair: Tensors, features: list[Tensor], template: Template, memory: Memory, training: bool
    ) -> Tensors:
        """Returns the outputs for one search crop. Proposals near the ground truth never determine `affine`."""
        fused, prior, outputs = self.fuse_features(features, template, memory), pair["prior"], {}
        proposals = [self.training_sampler(prior)] if training else []
        if self.sampler and not training:
            proposals.append(self.sampler(prior, draw=ops.zeros_like(prior[:, 0, 0])))
        if self.dense_head:
            outputs["dense"] = dense = self.predict_dense(fused)
            peak_count = max(self.config.dense_proposals, _TRAINING_PEAK_COUNT if training else 0)
            cells = self.necks[0].get_cell_centers(fused)
            peaks = decode_peaks(dense, ops.sigmoid(dense["logits"]), cells, prior, peak_count)
            proposals.append(ops.stop_gradient(peaks))
        candidate_count = sum(group.shape[1] for group in proposals)
        if training:
            proposals.append(self._sample_near_ground_truth(pair["affine"]))
        outputs["proposals"] = ops.concatenate(proposals, 1)
        regions = self.predict_regions(features, template, fused, outputs["proposals"], pair["view"])

        scores = ops.softmax(regions["logits"][:, :candidate_count])[..., 1]
        is_best = ops.one_hot(ops.argmax(scores, -1), candidate_count, dtype="float32")
        affine = ops.sum(regions["affines"][:, :candidate_count] * is_best[..., None, None], 1)
        return {**outputs, "regions": regions, "affine": affine, "score": ops.max(scores, -1), "fused": fused}

    def _compute_crop_loss(self, pair: Tensors, outputs: Tensors) -> Tensor:
        loss = compute_roi_loss(outputs["regions"], outputs["proposals"], pair, self.config)
        if self.dense_head:
            loss = loss + compute_dense_loss(outputs["dense"], self.necks[0].get_cell_centers(outputs["fused"]), pair)
        return loss

    def _sample_near_ground_truth(self, ground_truth: Tensor) -> Tensor:
        """Returns proposals at evenly spaced distances from `ground_truth`, so that refinement trains at each."""
        velocities = self.training_sampler.sample_velocities(ops.shape(ground_truth)[0])
        count = velocities.shape[1]
        lengths = (ops.arange(count, dtype="float32")[:, None] + 0.5) / count
        scales = ops.concatenate([ops.repeat(2 * lengths, 4, 1), ops.repeat(0.7 * lengths, 2, 1)], 1)
        return geometry.step(ground_truth[:, None], velocities * scales, max_norm=1.0)


def center_crop_pairs(pair: Tensors, size: int) -> Tensors:
    """Crops the search images of a batch to `size`. A target whose center falls outside becomes absent."""
    margin = (pair["search"].shape[1] - size) // 2
    cropped = pair | {name: pair[name] - np.array([0, 0, margin], "float32") for name in ("affine", "prior")}
    cropped["search"] = pair["search"][:, margin : margin + size, margin : margin + size]
    cropped["box"] = pair["box"] - margin * ops.pad(ops.sum(pair["view"], -1), [(0, 0), (0, 2)])
    is_inside = ops.max(ops.abs(cropped["affine"][..., 2] - size / 2), -1) <= size / 2
    cropped["present"] = pair["present"] * ops.cast(is_inside, "float32")
    if "mask" in pair:
        mask_margin = round(margin * pair["mask"].shape[1] / pair["search"].shape[1])
        cropped["mask"] = pair["mask"][:, mask_margin : -mask_margin or None, mask_margin : -mask_margin or None]
    return cropped
