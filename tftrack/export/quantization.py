"""Calibration of int8 activation ranges on synthetic images, so that saving a model needs no data set."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from tftrack.layers.quantization import intercept_quantization_points
from tftrack.tracking.crop import cut

_IMAGE_COUNT = 8
_IMAGE_SIZE = 320
_TARGET_SIZE = 64
_FILL_COLOR = (128, 128, 128)
_HEADROOM = 1.1


def calibrate_ranges(graph: Any) -> dict[str, np.ndarray]:
    """Returns the (quantization points, 2) minimum and maximum activations of `init` and of `update`."""
    config, rng = graph.model.config, np.random.default_rng(0)
    samples: dict[str, list[Any]] = {"init": [], "update": []}

    @tf.function(autograph=False)
    def measure_ranges(name: str, crop: tf.Tensor, inputs: dict[str, Any]) -> tuple[dict[str, Any], tf.Tensor]:
        activations: list[tf.Tensor] = []
        with intercept_quantization_points(lambda x: activations.append(x) or x):  # type: ignore[func-returns-value]
            outputs = getattr(graph, name)(crop, inputs)
        return outputs, tf.convert_to_tensor([(tf.reduce_min(x), tf.reduce_max(x)) for x in activations])

    def run_function(name: str, image: np.ndarray, window: Any, size: int, inputs: dict[str, Any]) -> dict[str, Any]:
        outputs, ranges = measure_ranges(name, cut(image, np.asarray(window)[0], size, _FILL_COLOR)[None], inputs)
        samples[name].append(ranges)
        return outputs

    values = {
        "affine": [[_TARGET_SIZE, 0, _IMAGE_SIZE / 2], [0, _TARGET_SIZE, _IMAGE_SIZE / 2]],
        "frame_size": (_IMAGE_SIZE, _IMAGE_SIZE),
        "region": (0, 0, _IMAGE_SIZE, _IMAGE_SIZE),
        "settings": dataclasses.astuple(graph.model.tracking),
    }
    inputs = {name: tf.constant(np.array([value], "float32")) for name, value in values.items()}
    for _ in range(_IMAGE_COUNT):
        image = _generate_dead_leaves_image(rng)
        state = run_function("init", image, graph.window(inputs["affine"]), config.template_size, inputs)
        # A small displacement, a large one, and an absent target.
        for frame in (np.roll(image, 9, 0), np.roll(image, 30, 1), _generate_dead_leaves_image(rng)):
            state |= run_function("update", frame, state["window"], config.search_size, state)
    extrema = {name: (np.min(ranges, (0, -1)), np.max(ranges, (0, -1))) for name, ranges in samples.items()}
    return {name: _HEADROOM * np.stack([np.minimum(low, 0), high + 1e-3], -1) for name, (low, high) in extrema.items()}


@contextlib.contextmanager
def fake_quantize(ranges: np.ndarray) -> Iterator[None]:
    """Rounds the tensor at each quantization point to int8, within the next row of `ranges`."""
    remaining_ranges = iter(ranges.tolist())
    with intercept_quantization_points(
        lambda x: tf.quantization.fake_quant_with_min_max_vars(x, *next(remaining_ranges))
    ):
        yield


def _generate_dead_leaves_image(rng: np.random.Generator) -> np.ndarray:
    """Draws overlapping discs with power-law radii, which have the edge and contrast statistics of photographs."""
    image = np.full((_IMAGE_SIZE, _IMAGE_SIZE, 3), _FILL_COLOR, np.uint8)
    chroma_sigma = rng.uniform(0, 70)
    for radius in 1.5 / np.sqrt(rng.uniform(0.0005, 1, rng.integers(300, 3000))):
        color = np.clip(rng.uniform(0, 255) + rng.normal(0, chroma_sigma, 3), 0, 255)
        cv2.circle(image, rng.integers(0, _IMAGE_SIZE, 2).tolist(), round(radius), color.tolist(), -1, cv2.LINE_AA)
    return image
