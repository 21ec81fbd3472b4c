"""Copies weights between models whose settings differ, and freezes the copied layers."""

from collections.abc import Collection

import keras
import numpy as np

from tftrack.models.agrcnn.model import AGRCNN
from tftrack.models.base import TrackingModel

#: The attributes that hold the heads of the built-in architectures.
HEAD_NAMES = ("roi_head", "dense_head", "head", "guidance")


def get_named_layers(model: TrackingModel) -> dict[str, list[keras.layers.Layer]]:
    """Returns a model's direct sublayers, by the attribute that holds them. Keras's layer names are not stable."""
    values = {name: value if isinstance(value, list) else [value] for name, value in vars(model).items()}
    return {
        name: layers
        for name, layers in values.items()
        if not name.startswith("_") and layers and isinstance(layers[0], keras.layers.Layer)
    }


def transfer_weights(source: TrackingModel, model: TrackingModel, excluded_names: Collection[str] = ()) -> None:
    """Copies each weight of `source` that has the same position and shape in the built `model`.

    Args:
        excluded_names: keys of `get_named_layers` whose weights stay as they are.
    """
    source_layers = get_named_layers(source)
    for name, layers in get_named_layers(model).items():
        weights, source_weights = (
            [weight for layer in group for weight in layer.weights] for group in (layers, source_layers.get(name, []))
        )
        if name not in excluded_names and len(weights) == len(source_weights):
            for weight, source_weight in zip(weights, source_weights, strict=True):
                if weight.shape == source_weight.shape:
                    weight.assign(source_weight.numpy())
    if isinstance(source, AGRCNN) and isinstance(model, AGRCNN) and source.config.memory and not model.config.memory:
        _fold_memory_inputs(source, model)


def freeze_all_but_head(model: TrackingModel) -> None:
    """Freezes a built model. Freezing before `build` would change the order of the weights in stored files."""
    for name, layers in get_named_layers(model).items():
        for layer in layers if name not in HEAD_NAMES else ():
            layer.trainable = False


def _fold_memory_inputs(source: AGRCNN, model: AGRCNN) -> None:
    """Adapts the input kernels of `Fusion` to a network without a memory.

    A dynamic template that is never updated equals the template, so their rows are summed. Readouts are dropped.
    """
    if not model.config.fine_features or model.config.width != source.config.width:
        return
    # The coarse level has two kinds of similarity to each template point, and the fine level has one.
    for name, neck, kind_count in (("input_conv", model.necks[1], 2), ("fine_input_conv", model.necks[0], 1)):
        kernel, channels = getattr(source.fusion, name).kernel.numpy()[0, 0], neck.embedding.filters
        similarity_rows = kernel[channels : channels + kind_count * 2 * len(neck.grid)]
        summed_rows = similarity_rows.reshape(kind_count, 2, len(neck.grid), -1).sum(1)
        getattr(model.fusion, name).kernel.assign(np.vstack([kernel[:channels], *summed_rows])[None, None])
