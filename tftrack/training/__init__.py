"""Trains a model on pairs of crops. `trainer` is the entry point, and `data` generates the pairs.

Exports are imported on first use, because pair workers import this package and do not need TensorFlow.
"""

import importlib
from typing import Any

_EXPORT_MODULES = {
    "PairConfig": "data.config",
    "TrainingConfig": "config",
    "load_pairs": "input_pipeline",
    "load_validation_pairs": "input_pipeline",
    "train": "trainer",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
