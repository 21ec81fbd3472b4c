"""Warm-up requests, which TF Serving runs when it loads a model so that no client waits for graph optimization."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from tftrack.regions import box_to_polygon

_BOX = np.array([24, 20, 16, 24], "float32")
_LENGTH_DELIMITED = 2  # A protocol buffer wire type.


def write_warmup_requests(
    directory: Path, init_target: Callable[[Any, Any], tf.Tensor], encode_state: Callable[[tf.Tensor], tf.Tensor]
) -> None:
    """Writes one request per signature. `init_target(image, polygon)` returns a packed state."""
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    polygon = box_to_polygon(_BOX).astype("float32")
    state = init_target(image, polygon).numpy()
    target_inputs = {
        "init": {"polygon": polygon},
        "update": {"state": state},
        "init_many": {"boxes": _BOX[None]},
        "update_many": {"state": state[None]},
    }
    image_inputs = {"": {"image": image}, "_bytes": {"image_bytes": tf.io.encode_jpeg(image).numpy()}}
    requests = {
        name + suffix: image_input | target_input
        for name, target_input in target_inputs.items()
        for suffix, image_input in image_inputs.items()
    }
    requests["init_compact"] = requests["init_many_bytes"]
    requests["update_compact"] = image_inputs["_bytes"] | {"state_bytes": [encode_state(state).numpy()]}
    (directory / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(directory / "assets.extra" / "tf_serving_warmup_requests")) as writer:
        for name, inputs in requests.items():
            writer.write(_encode_prediction_log(name, inputs))


def _encode_prediction_log(signature_name: str, inputs: Mapping[str, Any]) -> bytes:
    """Serializes a `PredictionLog` with `predict_log.request`, without depending on tensorflow-serving-api."""
    request = _encode_field(1, _encode_field(3, signature_name.encode()))  # model_spec.signature_name
    for name, value in inputs.items():
        tensor = tf.make_tensor_proto(value).SerializeToString()
        request += _encode_field(2, _encode_field(1, name.encode()) + _encode_field(2, tensor))  # inputs[name]
    return _encode_field(6, _encode_field(1, request))


def _encode_field(number: int, content: bytes) -> bytes:
    """Serializes a length-delimited protocol buffer field, with a `number` below 16 and a non-empty `content`."""
    length_and_content = BytesValue(value=content).SerializeToString()[1:]  # Its first byte is the tag of field 1.
    return bytes([number << 3 | _LENGTH_DELIMITED]) + length_and_content
