"""Tests the converter against a NumPy model of pysot's network. docs/siamese.md compares it with pysot."""

import subprocess
import sys

import numpy as np
import pytest
from torch_files import Tensor, save_checkpoint

from tftrack.errors import InputError
from tftrack.models import SiamRPNPP
from tftrack.models.backbones import Backbone, PortedConv, register_backbone
from tftrack.models.siamese.pysot import convert_state_dict

RNG = np.random.default_rng(0)
CHANNELS, STAGES = 4, (2, 3, 4)


def apply_stem(x):
    stem = PortedConv(3, 7, 8, padding=0, source="conv1", norm_source="bn1")(x)
    return [stem, 2 * stem, 3 * stem]


def generate_state_dict():
    tensors = {"rpn_head.cls_weight": RNG.normal(size=3), "rpn_head.loc_weight": RNG.normal(size=3)}

    def add_conv_and_norm(convolution, norm, *shape, scale=0.3):
        tensors[f"{convolution}.weight"] = RNG.normal(0, scale, shape)
        for name in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{norm}.{name}"] = RNG.uniform(0.5, 1.5, shape[0])

    add_conv_and_norm("backbone.conv1", "backbone.bn1", 3, 3, 7, 7, scale=1e-3)
    for stage in STAGES:
        add_conv_and_norm(
            f"neck.downsample{stage}.downsample.0", f"neck.downsample{stage}.downsample.1", CHANNELS, 3, 1, 1
        )
        for branch, outputs in (("cls", 10), ("loc", 20)):
            head = f"rpn_head.rpn{stage}.{branch}"
            for part, size in (("conv_kernel", 3), ("conv_search", 3), ("head", 1)):
                add_conv_and_norm(f"{head}.{part}.0", f"{head}.{part}.1", CHANNELS, CHANNELS, size, size)
            tensors[f"{head}.head.3.weight"] = RNG.normal(0, 0.05, (outputs, CHANNELS, 1, 1))
            tensors[f"{head}.head.3.bias"] = RNG.normal(size=outputs)
    return tensors


def compute_pysot_outputs(tensors, template, search, branch):
    """Returns (values, anchors, rows, columns) for raw, channels-first BGR crops."""

    def extract_patches(x, size):
        return np.lib.stride_tricks.sliding_window_view(x, (size, size), axis=(1, 2))

    def apply_block(x, name, norm=None, stride=1, floor=0):
        kernel = tensors[f"{name}.weight" if norm else f"{name}.0.weight"]
        y = np.einsum("cyxij,ocij->yxo", extract_patches(x, kernel.shape[-1])[:, ::stride, ::stride], kernel)
        scale, shift, mean, variance = (
            tensors[f"{norm or name + '.1'}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        return np.maximum((y - mean) / np.sqrt(variance + 1e-5) * scale + shift, floor).transpose(2, 0, 1)

    level_weights, total = np.exp(tensors[f"rpn_head.{branch}_weight"]), 0
    stems = [apply_block(crop, "backbone.conv1", "backbone.bn1", 8) for crop in (template, search)]
    for stage, weight in zip(STAGES, level_weights / level_weights.sum(), strict=True):
        z, x = (apply_block((stage - 1) * stem, f"neck.downsample{stage}.downsample", floor=-np.inf) for stem in stems)
        head = f"rpn_head.rpn{stage}.{branch}"
        kernel, x = apply_block(z[:, 1:-1, 1:-1], f"{head}.conv_kernel"), apply_block(x, f"{head}.conv_search")
        hidden = apply_block(np.einsum("cyxij,cij->cyx", extract_patches(x, 5), kernel), f"{head}.head")
        outputs = np.einsum("cyx,oc->oyx", hidden, tensors[f"{head}.head.3.weight"][..., 0, 0])
        total = total + weight * (outputs + tensors[f"{head}.head.3.bias"][:, None, None])
    return total.reshape(-1, 5, *total.shape[1:])


@pytest.fixture(scope="module")
def settings():
    register_backbone("stem_only", Backbone(apply_stem, (8, 8, 8), (3.5, 3.5, 3.5)))
    return {"backbone": "stem_only", "template_size": 71, "search_size": 87}


def test_convert_state_dict_matches_pysot_outputs(settings):
    tensors = generate_state_dict()
    model = convert_state_dict({f"module.{name}": value for name, value in tensors.items()}, **settings)
    template, search = (RNG.integers(0, 256, (1, size, size, 3)).astype("float32") for size in (71, 87))
    logits, offsets = model.predict_anchors(search, model.encode_template(template, np.eye(2, 3)[None]))

    crops = [crop[0, ..., ::-1].transpose(2, 0, 1) for crop in (template, search)]
    background, target = compute_pysot_outputs(tensors, *crops, "cls")
    assert isinstance(model, SiamRPNPP) and np.ptp(target[0]) > 0.1
    np.testing.assert_allclose(logits[0], (target - background).transpose(1, 2, 0).ravel(), atol=1e-3)
    expected = compute_pysot_outputs(tensors, *crops, "loc").transpose(2, 3, 1, 0).reshape(-1, 4)
    np.testing.assert_allclose(offsets[0], expected, atol=1e-3)


@pytest.mark.parametrize("value", [np.zeros((6, CHANNELS, 1, 1)), np.full((10, CHANNELS, 1, 1), np.nan)])
def test_convert_state_dict_rejects_wrong_shape_or_nan(settings, value):
    with pytest.raises(InputError, match="not pysot's siamrpn_r50_l234_dwxcorr"):
        convert_state_dict(generate_state_dict() | {"rpn_head.rpn3.cls.head.3.weight": value}, **settings)


def test_convert_command_rejects_other_model_and_writes_nothing(tmp_path):
    checkpoint = save_checkpoint({"features.0.weight": Tensor([1, 2])}, tmp_path / "alexnet.pth")
    command = [sys.executable, "-m", "tftrack.cli.convert_pysot", checkpoint, f"--output={tmp_path / 'model'}"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1 and not (tmp_path / "model").exists()
    assert len(process.stderr.splitlines()) == 1 and "missing key 'neck.downsample2" in process.stderr
