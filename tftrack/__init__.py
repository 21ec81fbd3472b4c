"""Visual object tracking with boxes that rotate, stretch and shear.

Names are imported on first use, so that tracking does not import TensorFlow.
"""

import importlib
from typing import Any

__version__ = "0.5.0"

_SUBPACKAGES = (
    "datasets",
    "evaluation",
    "export",
    "geometry",
    "io",
    "layers",
    "losses",
    "models",
    "presets",
    "regions",
    "tracking",
    "training",
)
_MODULE_BY_NAME = {
    "InputError": "errors",
    "MultiTracker": "tracking.multi_tracker",
    "OpenCVTracker": "tracking.opencv",
    "Result": "tracking.result",
    "Tracker": "tracking.tracker",
    "measure": "pipeline.measure",
    "track": "pipeline.track",
}
__all__ = [*_MODULE_BY_NAME, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
