"""AGRCNN's architecture settings, and the tracking settings of the paper's tracker."""

import re
from dataclasses import dataclass

from tftrack.configs.fields import define_field, validate_fields
from tftrack.configs.model import ModelConfig
from tftrack.errors import InputError


@dataclass(frozen=True)
class AGRCNNConfig(ModelConfig):
    """The layers and losses of an AGRCNN. The defaults are the paper's, except for `tracker`."""

    tracker: str = define_field(
        "extended",
        "paper: steps 1 to 8 and equation 9's loss alone. extended: adds a window, smoothing and re-detection.",
        choices=("extended", "paper"),
    )
    small_search_size: int = define_field(
        0, "Minimum side of a smaller rectified search crop, used while tracking is confident; 0 for none.", 0, 2048
    )
    fine_features: bool = define_field(False, "Match and pool at stride 8 as well as at the deepest level.")
    memory: bool = define_field(False, "Also match against a dynamic template and the cells of an earlier crop.")
    template_encoder: bool = define_field(False, "Predict template weights and a template embedding at init.")
    width: int = define_field(128, "Channels of the fusion network.", 1, 4096)
    depth: int = define_field(1, "Residual blocks of the fusion network.", 0, 64)
    samples: int = define_field(128, "Manifold samples per frame, the paper's M; 0 for dense proposals only.", 0, 4096)
    momentum: float = define_field(0.5, "Fraction of the last velocity that samples keep, the paper's a.", 0, 1)
    step_scales: tuple[float, ...] = define_field(
        (0.08, 0.08, 0.08, 0.08, 0.5, 0.5), "Length of a sample's step along each of the six generators.", 0, 2
    )
    dense_proposals: int = define_field(0, "Proposals from the dense head; 0 omits the head.", 0, 64)
    pools: tuple[str, ...] = define_field(("7x7", "5x9", "9x5"), "RoI pooling shapes, as ROWSxCOLUMNS.")
    pool_samples: int = define_field(2, "Bilinear samples along each side of a pooling bin.", 1, 8)
    pool_channels: int = define_field(32, "Channels that are pooled.", 1, 4096)
    head_width: int = define_field(256, "Units in the RoI head's fully connected layers.", 1, 16384)
    direct_match: bool = define_field(
        False, "Add a proposal's template similarity to its logit, which speeds up early training with SGD."
    )
    box_weight: float = define_field(1.0, "Loss weight of the axis-aligned box, the paper's lambda 1.", 0, 1000)
    affine_weight: float = define_field(
        1.0, "Loss weight of the affine, the paper's lambda 2; with 0, the tracker follows axis-aligned boxes.", 0, 1000
    )
    soft_labels: bool = define_field(False, "Ramp a proposal's label with its IoU, instead of a threshold at 0.5.")
    training_samples: int = define_field(
        32, "Manifold samples per training pair: half around the prior, half around the ground truth.", 2, 4096
    )
    nms: str = define_field("affine", "The boxes whose IoU NMS measures.", choices=("affine", "upright"))
    nms_threshold: float = define_field(0.5, "IoU above which NMS merges candidates.", 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("dense_proposals", "memory", "small_search_size", "mirror") if self.tracker == "paper" else ():
            if value := getattr(self, name):
                raise InputError(f"tracker=paper does not support {name}, got {value}: disable it")
        if self.memory and not self.fine_features:
            raise InputError("memory=True requires fine_features=True")
        if 0 < self.small_search_size <= self.target_size:
            raise InputError(
                f"small_search_size must be 0 or above target_size={self.target_size:g}, got {self.small_search_size}"
            )
        if len(self.step_scales) != 6:
            raise InputError(f"step_scales must have 6 values, one per generator, got {len(self.step_scales)}")
        if self.samples == self.dense_proposals == 0:
            raise InputError("samples or dense_proposals must be at least 1, got 0 for both")
        if not self.pools or not all(re.fullmatch(r"[1-9][0-9]?x[1-9][0-9]?", pool) for pool in self.pools):
            raise InputError(f"pools must be shapes from 1x1 to 99x99, such as 7x7,5x9, got {','.join(self.pools)!r}")

    @property
    def has_auxiliary_losses(self) -> bool:
        """Whether training adds the uncertainty's and the template mask's losses to equation 9."""
        return self.tracker != "paper"

    @property
    def pool_shapes(self) -> list[list[int]]:
        return [[int(side) for side in pool.split("x")] for pool in self.pools]


@dataclass(frozen=True)
class PaperTracking:
    """The tracking settings of an AGRCNN with `tracker="paper"`."""

    step_gain: float = define_field(1.0, "Multiplier of step_scales. Raise it for a fast target.", 0, 4)

    def __post_init__(self) -> None:
        validate_fields(self)
