"""The complete tracker, including cropping, as a stateless SavedModel in TF Serving's layout."""

import dataclasses
import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tftrack import geometry
from tftrack.atomic import create_directory_atomically
from tftrack.errors import InputError
from tftrack.export.crop import compute_mean_color, crop_frame
from tftrack.export.freezing import freeze_functions
from tftrack.export.state_codec import StateCodec
from tftrack.export.validation import box_to_polygon, get_frame_size, polygon_to_affine, require_condition
from tftrack.export.warmup import write_warmup_requests
from tftrack.tracking.runtime import Function

Tensors = dict[str, tf.Tensor]

_MAX_PASSES = 256  # Per frame. The state comes from a client, which must not be able to occupy a server indefinitely.
_UPDATE, _UPDATE_SMALL_CROP, _UPDATE_COARSE = map(int, Function)
_DONE = -1  # In place of a function's index, when a frame needs no further pass.


def write_saved_model(graph: Any, base_directory: Path) -> Path:
    """Writes a tracker graph to the version directory after the highest in `base_directory`, and returns it."""
    if base_directory.exists() and not base_directory.is_dir():
        raise InputError(f"{base_directory} is a file, but a SavedModel needs a directory: choose another output")
    versions = [int(path.name) for path in base_directory.glob("*") if path.name.isdecimal()]
    version_directory = base_directory / str(max(versions, default=0) + 1)
    with create_directory_atomically(version_directory) as directory:
        module = _ServingModule(graph)
        options = tf.saved_model.SaveOptions(namespace_whitelist=[], experimental_custom_gradients=False)
        tf.saved_model.save(tf.Module(), str(directory), module.trace_signatures(), options)
        write_warmup_requests(directory, module.init_target, module.codec.encode_bytes)
    return version_directory


class _ServingModule:
    """`Tracker`'s loop in TensorFlow operations: crops the frame for each pass that the tracker graph requests."""

    def __init__(self, graph: Any) -> None:
        self._config, self._small_search_size = graph.model.config, graph.model.small_search_size
        self._settings = np.array([dataclasses.astuple(graph.model.tracking)], "float32")
        with geometry.optimize_for_cpu():
            self._functions = freeze_functions(graph)
        shapes = self._functions["init"].output_shapes
        digest = hashlib.sha256(repr((self._config, sorted(shapes.items()))).encode())
        for weight in graph.model.get_weights():
            digest.update(weight.tobytes())
        self.codec = StateCodec({**shapes, "fill": tf.TensorShape([1, 3])}, digest.digest())

        # Traced once, so that the signatures share one copy of each function.
        frame = tf.TensorSpec((None, None, 3), tf.uint8)
        self.init_target = tf.function(self._init_target, [frame, tf.TensorSpec((4, 2))], autograph=False)
        self.update_target = tf.function(self._update_target, [frame, tf.TensorSpec((None,))], autograph=False)

    def trace_signatures(self) -> dict[str, Any]:
        """Returns `init` and `update`, for one target or `_many`, from pixels or from an image file's `_bytes`.

        The two `_compact` signatures are `_many_bytes` with the state as byte strings, which REST encodes in base64.
        """
        boxes_spec = tf.TensorSpec((None, 4), name="boxes")
        bytes_spec = tf.TensorSpec((), tf.string, "image_bytes")
        handlers: dict[str, tuple[Callable[..., Tensors], tf.TensorSpec]] = {
            "init": (lambda *inputs: {"state": self.init_target(*inputs)}, tf.TensorSpec((4, 2), name="polygon")),
            "update": (self.update_target, tf.TensorSpec((None,), name="state")),
            "init_many": (_map_targets(self._init_box), boxes_spec),
            "update_many": (_map_targets(self.update_target), tf.TensorSpec((None, None), name="state")),
        }
        decoders: dict[str, tuple[Callable[..., tf.Tensor], tf.TensorSpec]] = {
            "": (tf.identity, tf.TensorSpec((None, None, 3), tf.uint8, "image")),
            "_bytes": (_decode_image, bytes_spec),
        }
        signatures = {
            name + suffix: _trace_signature(handler, decoder, image_spec, target_spec)
            for name, (handler, target_spec) in handlers.items()
            for suffix, (decoder, image_spec) in decoders.items()
        }
        compact_handlers = {
            "init_compact": (self._init_compact, boxes_spec),
            "update_compact": (self._update_compact, tf.TensorSpec((None,), tf.string, "state_bytes")),
        }
        for name, (handler, target_spec) in compact_handlers.items():
            signatures[name] = _trace_signature(_map_targets(handler), _decode_image, bytes_spec, target_spec)
        return {**signatures, "serving_default": signatures["update"]}

    def _init_target(self, frame: tf.Tensor, polygon: tf.Tensor) -> tf.Tensor:
        size, fill = get_frame_size(frame), compute_mean_color(frame)
        affine = polygon_to_affine(polygon, size)[None]
        window = self._functions["window"](affine=affine)["window"][0]
        crop = crop_frame(frame, window, self._config.template_size, fill)
        region = tf.concat([[0.0, 0.0], size], 0)
        settings = tf.constant(self._settings)
        inputs = {"affine": affine, "frame_size": size[None], "region": region[None], "settings": settings}
        return self.codec.pack({**self._functions["init"](crop=crop[None], **inputs), "fill": fill})

    def _update_target(self, frame: tf.Tensor, vector: tf.Tensor) -> Tensors:
        """Keeps the state packed between passes, because each tensor that enters a branch or a loop costs time."""
        read_entry, vector, size = self.codec.read_entry, self.codec.validate_vector(vector), get_frame_size(frame)
        message = "the image size differs from the one given to init, got"
        fill = require_condition(read_entry(vector, "fill"), read_entry(vector, "frame_size") == size, message, size)

        def run_pass(index: tf.Tensor, vector: tf.Tensor) -> tuple[tf.Tensor, ...]:
            """Runs the function at `index`, and selects the next. A rejected small crop leaves the state unchanged."""
            updated = self._run_update(index, frame, fill, vector)
            next_index = tf.cast(read_entry(updated, "next_function"), tf.int32) if has_next_function else _UPDATE
            next_index = tf.where(read_entry(updated, "again") > 0.5, next_index, _DONE)
            if self._small_search_size:
                is_rejected = (index == _UPDATE_SMALL_CROP) & (read_entry(updated, "use_small_crop") < 0.5)
                next_index, updated = tf.cond(
                    is_rejected, lambda: (tf.constant(_UPDATE), vector), lambda: (next_index, updated)
                )
            return next_index, updated

        has_next_function = "next_function" in self._functions["init"].output_shapes
        first_index = tf.constant(_UPDATE)
        if self._small_search_size:
            first_index = tf.where(read_entry(vector, "use_small_crop") > 0.5, _UPDATE_SMALL_CROP, _UPDATE)
        _, final_vector = tf.while_loop(
            lambda index, *_: index != _DONE,
            run_pass,
            (first_index, vector),
            maximum_iterations=_MAX_PASSES,
        )
        return {
            "polygon": geometry.corners(read_entry(final_vector, "affine")),
            **{name: read_entry(final_vector, name) for name in ("box", "angle", "score")},
            "lost": read_entry(final_vector, "lost") > 0.5,
            "state": final_vector,
        }

    def _run_update(self, index: tf.Tensor, frame: tf.Tensor, fill: tf.Tensor, vector: tf.Tensor) -> tf.Tensor:
        """Runs the function at `index` on its crop. Each is called in this one place, because a call copies it."""

        def run_function(name: str, window_name: str, crop_size: int) -> tf.Tensor:
            state = self.codec.unpack(vector)
            crop = crop_frame(frame, state[window_name][0], crop_size, fill)
            return self.codec.pack(state | self._functions[name](crop=crop[None], **state))

        run_selected = partial(run_function, "update", "window", self._config.search_size)
        for function_index, name, window_name, crop_size in (
            (_UPDATE_COARSE, "update_coarse", "window", self._config.search_size),
            (_UPDATE_SMALL_CROP, "update_small_crop", "small_crop_window", self._small_search_size),
        ):
            if name in self._functions:
                branch = partial(run_function, name, window_name, crop_size)
                run_selected = partial(tf.cond, index == function_index, branch, run_selected)
        return run_selected()

    def _init_box(self, frame: tf.Tensor, box: tf.Tensor) -> Tensors:
        return {"state": self.init_target(frame, box_to_polygon(box))}

    def _init_compact(self, frame: tf.Tensor, box: tf.Tensor) -> Tensors:
        return {"state_bytes": self.codec.encode_bytes(self._init_box(frame, box)["state"])}

    def _update_compact(self, frame: tf.Tensor, state_bytes: tf.Tensor) -> Tensors:
        outputs = dict(self.update_target(frame, self.codec.decode_bytes(state_bytes)))
        outputs["state_bytes"] = self.codec.encode_bytes(outputs.pop("state"))
        return outputs


def _map_targets(handler: Callable[[tf.Tensor, tf.Tensor], Tensors]) -> Callable[[tf.Tensor, tf.Tensor], Tensors]:
    """Returns a handler that applies `handler(frame, target)` along the first axis of its targets."""

    def handle_targets(frame: tf.Tensor, targets: tf.Tensor) -> Tensors:
        target_spec = tf.TensorSpec(targets.shape[1:], targets.dtype)
        function = tf.function(handler, autograph=False).get_concrete_function(frame, target_spec)
        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, function.structured_outputs)
        handle_target = tf.autograph.experimental.do_not_convert(lambda target: function(frame, target))
        return tf.map_fn(handle_target, targets, fn_output_signature=specs)

    return handle_targets


def _decode_image(image_bytes: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_image(image_bytes, channels=3, expand_animations=False)


def _trace_signature(handler: Callable[..., Tensors], decoder: Callable[..., tf.Tensor], *specs: tf.TensorSpec) -> Any:
    function = tf.function(lambda image, target: handler(decoder(image), target), autograph=False)
    return function.get_concrete_function(*specs)
