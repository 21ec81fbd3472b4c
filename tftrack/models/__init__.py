"""The networks and their losses, as Keras models. `tftrack.inference` tracks with them."""

from tftrack.errors import InputError
from tftrack.models.agrcnn.model import AGRCNN
from tftrack.models.base import TrackingModel
from tftrack.models.siamese.igtrack import IGTrack
from tftrack.models.siamese.siamrpnpp import SiamRPNPP

#: The model classes, by their name in flagfiles and model directories.
ARCHITECTURES: dict[str, type[TrackingModel]] = {model.__name__: model for model in (AGRCNN, SiamRPNPP, IGTrack)}

__all__ = ["AGRCNN", "ARCHITECTURES", "IGTrack", "SiamRPNPP", "TrackingModel", "find_architecture"]


def find_architecture(name: str) -> type[TrackingModel]:
    if name not in ARCHITECTURES:
        raise InputError(f"architecture must be one of {', '.join(ARCHITECTURES)}, got {name!r}")
    return ARCHITECTURES[name]
