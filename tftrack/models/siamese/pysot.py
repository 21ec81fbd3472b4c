"""Conversion of the weights of pysot's `siamrpn_r50_l234_dwxcorr`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tftrack.errors import InputError
from tftrack.models.backbones.layers import BATCH_NORM_KEYS, IMAGENET_MEAN, IMAGENET_STD, PortedConv
from tftrack.models.siamese.heads import Branch
from tftrack.models.siamese.neck import NormalizedConv
from tftrack.models.siamese.siamrpnpp import SiamRPNPP

StateDict = Mapping[str, np.ndarray]

_FIRST_STAGE = 2  # pysot numbers necks and heads by the backbone stage that they read.
_CLASSES_TO_LOGIT = np.array([[-1.0], [1.0]])  # The target's score minus the background's.


def convert_state_dict(tensors: StateDict, **settings: Any) -> SiamRPNPP:
    """Builds a model from a pysot state dictionary. `settings` are keyword arguments of `SiamRPNPP`."""
    tensors = {name.removeprefix("module."): value for name, value in tensors.items()}
    try:
        channels = len(tensors["neck.downsample2.downsample.0.weight"])
        if not all(np.isfinite(value).all() for value in tensors.values()):
            raise ValueError("some weights are not finite")
        model = SiamRPNPP(channels=channels, **settings)
        model.build()
        _load_backbone(model, tensors)
        for stage, neck in enumerate(model.necks, _FIRST_STAGE):
            _load_normalized_conv(neck, tensors, f"neck.downsample{stage}.downsample")
        _load_branch(model.head.classifier, tensors, "cls", _CLASSES_TO_LOGIT)
        _load_branch(model.head.regressor, tensors, "loc", np.eye(4))
    except InputError:
        raise
    except (KeyError, ValueError) as error:
        cause = f"missing key {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise InputError(f"the checkpoint is not pysot's siamrpn_r50_l234_dwxcorr: {cause}") from error
    model.provenance = {"trained_on": "not recorded: converted from a pysot checkpoint", "tuned_on": "not recorded"}
    return model


def _load_backbone(model: SiamRPNPP, tensors: StateDict) -> None:
    tensors = {name.removeprefix("backbone."): value for name, value in tensors.items()}
    # pysot's input is raw BGR, and this model's is standardized RGB. The first convolution is unpadded, so the
    # conversion folds into it exactly.
    stem = tensors["conv1.weight"][:, ::-1].astype("float64") * 255
    tensors |= {"conv1.weight": stem * IMAGENET_STD[:, None, None], "conv1.bias": stem.sum((2, 3)) @ IMAGENET_MEAN}
    for layer in model.backbone.layers:
        if isinstance(layer, PortedConv):
            layer.load_torch_weights(tensors)


def _load_branch(branch: Branch, tensors: StateDict, name: str, value_transform: np.ndarray) -> None:
    """Loads the branch `name`. The matrix `value_transform` maps pysot's values per anchor to this model's."""
    # Unweighted pysot models lack this key, and average their levels.
    branch.level_logits.assign(tensors.get(f"rpn_head.{name}_weight", np.zeros(len(branch.levels))))
    # pysot orders channels by value and then by anchor; this model orders them by anchor first.
    transform = np.einsum("vw,ab->vabw", value_transform, np.eye(branch.ratio_count))
    transform = transform.reshape(len(value_transform) * branch.ratio_count, -1)
    for stage, level in enumerate(branch.levels, _FIRST_STAGE):
        prefix = f"rpn_head.rpn{stage}.{name}"
        _load_normalized_conv(level.template_filter, tensors, f"{prefix}.conv_kernel")
        _load_normalized_conv(level.search_filter, tensors, f"{prefix}.conv_search")
        _load_normalized_conv(level.hidden, tensors, f"{prefix}.head")
        kernel, bias = tensors[f"{prefix}.head.3.weight"].T, tensors[f"{prefix}.head.3.bias"]
        level.outputs.set_weights([kernel @ transform, bias @ transform])


def _load_normalized_conv(layer: NormalizedConv, tensors: StateDict, prefix: str) -> None:
    layer.convolution.set_weights([tensors[f"{prefix}.0.weight"].transpose(2, 3, 1, 0)])
    layer.norm.set_weights([tensors[f"{prefix}.1.{key}"] for key in BATCH_NORM_KEYS])
