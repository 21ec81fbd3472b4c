"""IG-Track: Dasari and Gorthi, "IOU Guided Siamese Networks for Visual Object Tracking", 2020."""

from typing import Any

import keras

from tftrack import geometry
from tftrack.configs.siamese import IGTrackConfig
from tftrack.errors import InputError
from tftrack.geometry import Tensor, Tensors
from tftrack.layers import IoUGuidance
from tftrack.layers.box_motion import MIN_HISTORY_LENGTHS
from tftrack.losses import IoULoss
from tftrack.models.siamese.siamrpnpp import SiamRPNPP


@keras.saving.register_keras_serializable("tftrack")
class IGTrack(SiamRPNPP):
    """SiamRPN++ with an additional IoU loss on the box that tracking would select. Inference is identical.

    Keyword arguments are the fields of `IGTrackConfig`.
    """

    config_class = IGTrackConfig
    config: IGTrackConfig

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        config = self.config
        self.guidance = IoUGuidance(config.top_k, config.motion, config.training_size_rate, config.training_penalty)
        self.guidance.build()  # Only the loss calls it, so a forward pass would not build it.

    def compute_pair_loss(self, pair: Tensors, outputs: Tensors) -> Tensor:
        return super().compute_pair_loss(pair, outputs) + self.config.iou_weight * self.compute_iou_loss(pair, outputs)

    def compute_iou_loss(self, pair: Tensors, outputs: Tensors) -> Tensor:
        """Returns the (B,) loss of the paper's equation 1, which is 0 where the target is absent."""
        history = geometry.hull(pair.get("history", pair["prior"][:, None]))
        if history.shape[1] < (min_length := MIN_HISTORY_LENGTHS[self.config.motion]):
            raise InputError(f"motion={self.config.motion} requires history={min_length} or more")
        guided = self.guidance(outputs["logits"], outputs["offsets"], self.anchors, history)
        return IoULoss().call(pair["box"], guided["box"]) * pair["present"]
