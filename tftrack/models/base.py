"""The base class of all models: training on pairs, saving, and export."""

import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from tftrack import geometry, presets
from tftrack.configs.model import ModelConfig
from tftrack.configs.tracking import TrackingSettings
from tftrack.errors import InputError
from tftrack.export import export_graph
from tftrack.geometry import Tensor, Tensors
from tftrack.inference.graph import TrackingGraph
from tftrack.inference.state import Localizer
from tftrack.models.backbones import find_backbone
from tftrack.presets import migrations
from tftrack.presets.directory import compress_weights
from tftrack.settings import override_fields
from tftrack.tracking.runtime import GraphRuntime

_KERAS_ARGUMENTS = ("name", "dtype", "trainable")
# A float graph beside the int8 one more than doubles a model directory, and is a fifth faster on some processors.
_MAX_PARAMETERS_FOR_BOTH_GRAPHS = 2_000_000


class TrackingModel(keras.Model):
    """A Keras model that trains on pairs of crops, and localizes a template's target in a search crop.

    A batch of pairs is a dictionary, with affines in the pixels of their own crop:

    | Key | Shape and meaning | Default |
    |---|---|---|
    | `template`, `search` | (B, size, size, 3) RGB in [0, 255] | |
    | `template_affine` | (B, 2, 3) the target in the template | |
    | `affine` | (B, 2, 3) the target in the search crop; only for training and evaluation | |
    | `prior` | (B, 2, 3) the target in the previous frame | `template_affine`, centered |
    | `present` | (B,) 1 where the target is visible | 1 |
    | `view` | (B, 2, 2) transform from the search crop's axes to the frame's | identity |
    | `box` | (B, 4) the axis-aligned box, in the coordinates of `view` | bounding box of `affine` |
    | `history` | (B, n, 2, 3) the last n poses, ending in `prior`, for models that learn motion | none |
    | `mask`, `template_mask` | (B, h, w) fraction of each cell that the target covers; -1 if unknown | none |
    | `sample_id` | (B,) the pair's identifier | no memory |
    | `memory_sample_id` | (B,) `sample_id` of the pair in this batch whose search crop is the memory | no memory |
    | `memory_affine` | (B, 2, 3) the target's pose when this pair serves as a memory | no memory |

    Calling the model returns the target's `affine` (B, 2, 3) and `score` (B,), among the architecture's own outputs.
    A subclass implements `forward`, `compute_pair_loss` and `create_localizer`.
    """

    config_class: ClassVar[type[ModelConfig]]
    tracking_class: ClassVar[type[TrackingSettings]]
    #: Side of the small search crop, or 0. A model that sets it has the settings of `SmallCropConfig`.
    small_search_size = 0

    def __init__(
        self, tracking: dict[str, Any] | None = None, provenance: dict[str, str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **{name: kwargs.pop(name) for name in _KERAS_ARGUMENTS if name in kwargs})
        self.config = override_fields(self.config_class(), kwargs)
        self.tracking = override_fields(self.get_tracking_class(self.config)(), tracking or {})
        self.provenance = {"trained_on": "not recorded", "tuned_on": "not recorded", **(provenance or {})}
        self.backbone_spec = find_backbone(self.config.backbone)
        self.backbone = self.backbone_spec.build(self.config.frozen_layers)
        self.iou = keras.metrics.Mean("iou")

    def forward(self, pair: Tensors, training: bool) -> Tensors:
        """Returns the network's outputs for a batch of pairs whose defaults are filled in."""
        raise NotImplementedError

    def compute_pair_loss(self, pair: Tensors, outputs: Tensors) -> Tensor:
        """Returns the (B,) loss of each pair."""
        raise NotImplementedError

    def create_localizer(self) -> Localizer:
        """Returns the components that track with this network."""
        raise NotImplementedError

    def create_graph(self) -> Any:
        """Returns the tracking graph, which every export and runtime is made from."""
        return TrackingGraph(self, self.create_localizer())

    @classmethod
    def get_tracking_class(cls, config: Any) -> type[Any]:
        """Returns the class of the tracking settings of a model with `config`."""
        return cls.tracking_class

    @classmethod
    def from_preset(cls, preset: str | os.PathLike[str], **changes: Any) -> Self:
        """Loads a preset by name, or a model directory. `changes` may override settings that no weight depends on."""
        directory = presets.locate_model(preset)
        if (architecture := directory.config["architecture"]) != cls.__name__:
            raise InputError(f"{preset} holds a model of class {architecture}, not {cls.__name__}")
        stored = directory.get_model_arguments()
        model = cls(**{**stored, **changes, "tracking": stored["tracking"] | changes.get("tracking", {})})
        model._ensure_built()
        model._read_preset_weights(preset)
        return model

    def load_preset_weights(self, preset: str | os.PathLike[str]) -> None:
        """Loads the weights of a preset or a model directory that has the same layers."""
        clone = self._clone_model()
        clone._read_preset_weights(preset)
        self._ensure_built()
        self.set_weights(clone.get_weights())

    def save_to_preset(self, model_dir: str | os.PathLike[str]) -> None:
        """Writes a model directory, which `Tracker` and `from_preset` load."""
        _require_tensorflow("save_to_preset")
        from tftrack.export.litert import compile_graph

        clone, eight_bit = self._clone_with_weights(), self.config.eight_bit
        graph = clone.create_graph()
        with tempfile.TemporaryDirectory() as temporary_directory:
            clone.save_weights(weights_path := Path(temporary_directory, "model.weights.h5"))
            contents = {"weights": compress_weights(weights_path), "step": compile_graph(graph, eight_bit)}
        if eight_bit and clone.count_params() <= _MAX_PARAMETERS_FOR_BOTH_GRAPHS:
            contents["float_step"] = compile_graph(graph, False)
        config = {
            "architecture": type(self).__name__,
            "model": dataclasses.asdict(self.config),
            "tracking": dataclasses.asdict(self.tracking),
            "provenance": dict(self.provenance),
        }
        presets.write_model(model_dir, config, contents)

    def export_tracker(self, output: str | os.PathLike[str], format: str = "saved_model") -> Path:
        """Writes the tracking graph as `saved_model`, `litert` or `onnx`, and returns the directory that holds it.

        Only LiteRT follows the setting `eight_bit`. The other formats are float32.
        """
        _require_tensorflow("export_tracker")
        self._ensure_built()
        # LiteRT's converter needs variables outside any distribution strategy. The other formats copy the values.
        needs_clone = format == "litert" or any(layer.compute_dtype != "float32" for layer in self._flatten_layers())
        return export_graph((self._clone_with_weights() if needs_clone else self).create_graph(), output, format)

    def create_runtime(self) -> GraphRuntime:
        """Returns the tracking graph on this model's own variables, which `Tracker(model)` runs."""
        _require_tensorflow("Tracker(model)")
        from tftrack.export.graphs import KerasRuntime

        self._ensure_built()
        return KerasRuntime(self.create_graph())

    def call(self, pair: Tensors, training: bool = False) -> Tensors:
        return self.forward(self._fill_pair_defaults(pair), bool(training) and "affine" in pair)

    def build(self, input_shape: Any = None) -> None:
        """Creates the weights, whose shapes depend only on the config."""
        sizes = {"template": self.config.template_size, "search": self.config.search_size}
        pair: Tensors = {name: np.zeros((1, size, size, 3), "float32") for name, size in sizes.items()}
        pair["template_affine"] = np.array([[[32, 0, 32], [0, 32, 32]]], "float32")
        self.forward(self._fill_pair_defaults(pair), training=False)

    def summary(self, *args: Any, **kwargs: Any) -> None:
        self._ensure_built()
        super().summary(*args, **kwargs)

    def compute_loss(self, x: Any = None, y: Any = None, y_pred: Any = None, *args: Any, **kwargs: Any) -> Tensor:
        if "affine" not in x:
            raise InputError("training and evaluation require the pair key `affine`, the target in the search crop")
        losses = self.compute_pair_loss(self._fill_pair_defaults(x), y_pred)
        losses = losses + sum(ops.cast(term, "float32") for term in self.losses)
        return _BatchMean(name="batch_mean", dtype="float32")(losses, losses)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Tensor]:
        pair = self._fill_pair_defaults(x)
        self.iou.update_state(geometry.affine_iou(y_pred["affine"], pair["affine"]), pair["present"])
        return self.get_metrics_result()

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "tracking": dataclasses.asdict(self.tracking),
            "provenance": dict(self.provenance),
            **dataclasses.asdict(self.config),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(**migrations.migrate_model_arguments(config))

    def load_own_variables(self, store: Any) -> None:
        migrations.migrate_weight_store(store)
        super().load_own_variables(store)

    def _ensure_built(self) -> None:
        if not self.built:
            self.build()

    def _read_preset_weights(self, preset: str | os.PathLike[str]) -> None:
        """Loads the weights into a built model that has no optimizer. A mismatch leaves them partly loaded."""
        directory = presets.locate_model(preset)
        directory.read_file("weights")  # Verifies the digest.
        try:
            self.load_weights(directory.get_file_path("weights"))
        except ValueError as error:
            raise InputError(f"the weights of {preset} do not match this model's settings") from error

    def _clone_model(self) -> Self:
        """Returns a built float32 model with the same settings, and no optimizer whose state Keras would store."""
        with use_dtype_policy("float32"):
            clone = type(self)(**self.get_config())
            clone.build()
        return clone

    def _clone_with_weights(self) -> Self:
        self._ensure_built()
        clone = self._clone_model()
        clone.set_weights(self.get_weights())
        return clone

    def _fill_pair_defaults(self, pair: Tensors) -> Tensors:
        if not isinstance(pair, Mapping) or not pair.keys() >= {"template", "search", "template_affine"}:
            raise InputError("a batch of pairs must be a dictionary with `template`, `search` and `template_affine`")
        for name, size in (("template", self.config.template_size), ("search", self.config.search_size)):
            if (shape := tuple(pair[name].shape))[1:] != (size, size, 3):
                raise InputError(f"`{name}` must have shape (B, {size}, {size}, 3), got {shape}")
        pair = {
            name: value if name in ("template", "search") else ops.cast(value, "float32")
            for name, value in pair.items()
        }
        template_affine = pair["template_affine"]
        crop_center = np.array([0, 0, self.config.search_size / 2], "float32")
        pair.setdefault("prior", template_affine * np.array([1, 1, 0], "float32") + crop_center)
        pair.setdefault("present", ops.ones_like(template_affine[:, 0, 0]))
        pair.setdefault("view", ops.zeros_like(template_affine[..., :2]) + np.eye(2, dtype="float32"))
        if "affine" in pair and "box" not in pair:
            pair["box"] = geometry.hull(geometry.multiply_matrices(pair["view"], pair["affine"]))
        return pair


@contextmanager
def use_dtype_policy(name: str) -> Iterator[None]:
    """Sets the global Keras dtype policy, such as `mixed_float16`, inside a `with` block."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


class _BatchMean(keras.losses.Loss):
    """Averages precomputed losses. Under `tf.distribute`, Keras averages over the pairs of all replicas."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_pred


def _require_tensorflow(action: str) -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise InputError(
            f"{action} requires Keras's tensorflow back end, got {backend}: save a .keras file, and load it there"
        )
