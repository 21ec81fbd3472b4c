"""The protocols through which this package calls a network. `tftrack.models` implements them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tftrack.configs import AGRCNNConfig, SiamRPNPPConfig
from tftrack.geometry import Tensor, Tensors
from tftrack.layers import AffineNMS, AffineSampler


class Template(NamedTuple):
    """The encoding of the first frame. Lists have one tensor per feature level, finest first."""

    template_features: list[Tensor]  # (B, points, C) unit vectors on a grid over the target
    template_weights: list[Tensor]  # (B, points, 2) for these and for the dynamic template; empty without an encoder
    template_embedding: Tensor = None  # (B, width)


class Memory(NamedTuple):
    """The encoding of earlier search crops. Without `config.memory`, it has only the coarsest dynamic template."""

    dynamic_template: list[Tensor]  # (B, points, C) per level
    background_features: Tensor = None  # (B, points, C) fine features around the target
    memory_keys: Tensor = None  # (B, cells, C) coarse features of a whole crop
    memory_values: Tensor = None  # (B, cells, 3) whether each cell was at the center of, on or beside the target


class FeatureLevel(Protocol):
    """The geometry of one feature map."""

    def convert_to_cells(self, pixels: Tensor) -> Tensor:
        """Converts (..., 2) points from crop pixels to cells."""

    def get_cell_centers(self, features: Tensor) -> np.ndarray:
        """Returns the (H * W, 2) cell centers of (B, H, W, C) `features`, in crop pixels."""

    def sample_features(self, features: Tensor, affine: Tensor) -> Tensor:
        """Returns (B, ..., points, C) unit vectors on a grid over each (B, ..., 2, 3) `affine`."""


class AGRCNNNetwork(Protocol):
    """The stages of an AGRCNN. `features` has one (B, H, W, C) map per level, and affines are in crop pixels."""

    config: AGRCNNConfig
    tracking: Any  # An `AGRCNNTracking` or a `PaperTracking`.
    sampler: AffineSampler | None
    nms: AffineNMS

    @property
    def necks(self) -> Sequence[FeatureLevel]: ...

    def extract_features(self, crop: Tensor) -> list[Tensor]: ...

    def encode_template(self, features: list[Tensor], affine: Tensor) -> tuple[Template, Tensor]:
        """Also returns the logits of the template's mask, which only training uses."""

    def init_memory(self, features: list[Tensor], affine: Tensor) -> Memory:
        """Encodes the template crop, with empty keys and values."""

    def encode_memory(self, features: list[Tensor], affine: Tensor) -> Memory:
        """Encodes a search crop whose target is at `affine`."""

    def fuse_features(self, features: list[Tensor], template: Template, memory: Memory) -> Tensor:
        """Returns one map, at the finest level's stride."""

    def predict_dense(self, fused: Tensor) -> Tensors:
        """Returns the dense head's outputs, with `logits` (B, cells) among them."""

    def decode_peaks(self, dense: Tensors, scores: Tensor, cells: np.ndarray, prior: Tensor, count: int) -> Tensor:
        """Returns the (B, count, 2, 3) affines that `dense` predicts at the highest peaks of (B, cells) `scores`."""

    def predict_regions(
        self, features: list[Tensor], template: Template, fused: Tensor, proposals: Tensor, view: Tensor
    ) -> Tensors:
        """Returns `logits`, `affines`, `boxes` and `uncertainty` for each of the (B, N, 2, 3) `proposals`."""


class SiameseNetwork(Protocol):
    """The two branches of a SiamRPN++."""

    config: SiamRPNPPConfig
    #: (N, 4) boxes in crop pixels, ordered by row, column and ratio.
    anchors: np.ndarray

    def encode_template(self, template: Tensor, affine: Tensor) -> list[Tensor]:
        """Returns the correlation kernels."""

    def predict_anchors(self, search: Tensor, kernels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns (B, N) logits and (B, N, 4) offsets."""


class TrackingNetwork(Protocol):
    """What `TrackingGraph` and its exports require of any model."""

    config: Any  # A `ModelConfig`.
    tracking: Any  # A `TrackingSettings`.
    #: Side of the small search crop in pixels, or 0 if the model has none.
    small_search_size: int

    @property
    def weights(self) -> list[Any]: ...

    def get_weights(self) -> list[np.ndarray]: ...
