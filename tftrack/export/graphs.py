"""Tracing a tracker graph to fixed-shape TensorFlow functions, from which every export is made."""

import contextlib
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tftrack.export.quantization import calibrate_ranges, fake_quantize
from tftrack.tracking.runtime import State


def trace_functions(graph: Any, eight_bit: bool = False) -> dict[str, Any]:
    """Returns a tracker graph's concrete functions for one target, by signature name.

    They take and return named tensors; docs/export.md lists them.
    """
    config = graph.model.config
    shapes = {"affine": (2, 3), "frame_size": (2,), "region": (4,), "settings": (len(graph.setting_names),)}
    init_specs = {name: tf.TensorSpec((1, *shape), name=name) for name, shape in shapes.items()}
    ranges = calibrate_ranges(graph) if eight_bit else None

    def trace_function(name: str, crop_size: int, specs: Mapping[str, tf.TensorSpec]) -> Any:
        function = tf.function(lambda crop, **inputs: getattr(graph, name)(crop, inputs), autograph=False)
        crop = tf.TensorSpec((1, crop_size, crop_size, 3), tf.uint8, "crop")
        # The small-crop pass runs the same layers as `update`, so it shares their ranges.
        with fake_quantize(ranges["init" if name == "init" else "update"]) if ranges else contextlib.nullcontext():
            return function.get_concrete_function(crop, **specs)

    window = tf.function(lambda affine: {"window": graph.window(affine)}, autograph=False)
    init = trace_function("init", config.template_size, init_specs)
    state_specs = {name: tf.TensorSpec(value.shape, name=name) for name, value in init.structured_outputs.items()}
    crop_sizes = {"update": config.search_size, "update_small_crop": graph.model.small_search_size}
    if "next_function" in state_specs:
        crop_sizes["update_coarse"] = config.search_size
    updates = {name: trace_function(name, size, state_specs) for name, size in crop_sizes.items() if size}
    return {**updates, "init": init, "window": window.get_concrete_function(init_specs["affine"])}


class KerasRuntime:
    """Runs a tracker graph on a Keras model's current weights, on the device that TensorFlow selects."""

    def __init__(self, graph: Any) -> None:
        self._model, self._functions = graph.model, trace_functions(graph)
        self.template_size, self.search_size = graph.model.config.template_size, graph.model.config.search_size
        self.small_search_size = graph.model.small_search_size
        outputs = self._functions["init"].structured_outputs
        self.state_shapes = {name: tuple(value.shape) for name, value in outputs.items()}

    def window(self, affine: np.ndarray) -> np.ndarray:
        return self._run_function("window", affine=affine)["window"]

    def init(self, crop: np.ndarray, inputs: State) -> State:
        return self._run_function("init", crop=crop[None], **inputs)

    def update(self, crop: np.ndarray, state: State) -> State:
        return self._run_update("update", crop, state)

    def update_small_crop(self, crop: np.ndarray, state: State) -> State:
        return self._run_update("update_small_crop", crop, state)

    def update_coarse(self, crop: np.ndarray, state: State) -> State:
        return self._run_update("update_coarse", crop, state)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the model, because traced functions are not picklable."""
        return operator.methodcaller("create_runtime"), (self._model,)

    def _run_update(self, name: str, crop: np.ndarray, state: State) -> State:
        return self._run_function(name, crop=crop[None], **{key: state[key] for key in self.state_shapes})

    def _run_function(self, name: str, **inputs: np.ndarray) -> State:
        outputs = self._functions[name](**{key: tf.constant(value) for key, value in inputs.items()})
        return {key: value.numpy() for key, value in outputs.items()}
