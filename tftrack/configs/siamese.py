"""The architecture settings of SiamRPN++ and IG-Track."""

from dataclasses import dataclass

from tftrack.configs.fields import define_field
from tftrack.configs.model import ModelConfig
from tftrack.errors import InputError


@dataclass(frozen=True)
class SiamRPNPPConfig(ModelConfig):
    """The layers and losses of a SiamRPN++. The defaults are the paper's."""

    backbone: str = define_field("resnet50", "A name in tftrack.models.backbones.BACKBONES.")
    correlation: str = define_field(
        "depthwise", "The paper's is depthwise; pixelwise trains on fewer pairs.", choices=("depthwise", "pixelwise")
    )
    light_head: bool = define_field(
        False, "Use a depthwise head for a frozen backbone, whose kernel depends on the template's box."
    )
    channels: int = define_field(256, "Channels of the Siamese necks and heads.", 1, 4096)
    template_cells: int = define_field(7, "Side of the correlation kernel, in cells; an odd number.", 3, 127)
    anchor_ratios: tuple[float, ...] = define_field(
        (0.33, 0.5, 1.0, 2.0, 3.0), "Height over width of each anchor.", 0.1, 10
    )
    anchor_size: float = define_field(64.0, "Side of the square anchor: about half of template_size.", 1, 1024)
    positive_iou: float = define_field(0.6, "IoU with the target above which an anchor is positive.", 0.01, 0.99)
    negative_iou: float = define_field(0.3, "IoU with the target below which an anchor is negative.", 0.01, 0.99)
    hard_negatives: bool = define_field(False, "Train on the highest-scoring negative anchors, not on random ones.")
    regression_weight: float = define_field(1.2, "Weight of the anchors' L1 loss.", 0, 1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rectify:
            raise InputError("rectify must be False for a Siamese tracker, whose boxes are axis-aligned")
        if self.light_head and self.correlation != "depthwise":
            raise InputError(f"light_head=True requires correlation=depthwise, got {self.correlation}")
        if self.template_cells % 2 == 0:
            raise InputError(f"template_cells must be odd, got {self.template_cells}")
        if not self.anchor_ratios:
            raise InputError("anchor_ratios must have at least one value, got none")
        if self.negative_iou > self.positive_iou:
            raise InputError(f"negative_iou must be at most positive_iou={self.positive_iou}, got {self.negative_iou}")


@dataclass(frozen=True)
class IGTrackConfig(SiamRPNPPConfig):
    """SiamRPN++ with the IoU module, which only training uses."""

    regression_weight: float = define_field(1.0, "Weight of the anchors' L1 loss.", 0, 1000)
    iou_weight: float = define_field(1.0, "Weight of IG-Track's IoU loss.", 0, 1000)
    top_k: int = define_field(16, "Number of highest-scoring anchors from which the IoU module selects.", 1, 4096)
    motion: str = define_field(
        "learnt",
        "The IoU module's motion block. recurrent needs history >= 8, and constant_velocity history >= 2.",
        choices=("learnt", "recurrent", "constant_velocity"),
    )
    training_size_rate: float = define_field(0.38, "The IoU module's size interpolation rate.", 0, 1)
    training_penalty: float = define_field(0.0, "The IoU module's scale and aspect ratio penalty.", 0, 10)
