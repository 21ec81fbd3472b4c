"""The losses of AGRCNN and IG-Track as standalone Keras losses."""

from tftrack.losses.iou import IoULoss
from tftrack.losses.multi_task import MultiTaskLoss, smooth_l1

__all__ = ["IoULoss", "MultiTaskLoss", "smooth_l1"]
