import keras
import numpy as np
import pytest
import tiny

from tftrack.errors import InputError
from tftrack.models.backbones import BACKBONES, Backbone, load_imagenet, register_backbone


def test_resnet50_matches_siamrpnpp_shapes():
    backbone = BACKBONES["resnet50"].build(frozen_layers=11)
    for size, cells in ((127, 15), (255, 31)):
        maps = backbone(keras.Input((size, size, 3)))
        assert [level.shape[1:] for level in maps] == [(cells, cells, width) for width in (512, 1024, 2048)]
    trainable_stages = {layer.name.split("_")[0] for layer in backbone.layers if layer.trainable_weights}
    assert trainable_stages == {"layer2", "layer3", "layer4"}


def test_resnet18_matches_torchvision_shapes_and_weight_count():
    backbone = BACKBONES["resnet18"].build()
    assert [level.shape[1:] for level in backbone(keras.Input((224, 224, 3)))] == [(28, 28, 128), (14, 14, 256)]
    assert backbone.count_params() == 9_536 + 147_968 + 525_568 + 2_099_712


def test_backbone_with_one_feature_map_returns_list():
    tiny.register_backbones()
    assert BACKBONES["tiny"].build()(np.zeros((3, 16, 16, 3), "float32"))[-1].shape == (3, 2, 2, 16)


def test_registry_rejects_invalid_backbone():
    tiny.register_backbones()
    with pytest.raises(InputError, match="'vgg16' is already registered"):
        register_backbone("vgg16", BACKBONES["tiny"])
    with pytest.raises(InputError, match="one stride and one origin"):
        Backbone(lambda x: [x], (8, 16), (4.0,))
    with pytest.raises(InputError, match="returns 1 feature maps, but has 2 strides"):
        Backbone(lambda x: [x], (8, 16), (4.0, 8.0)).build()
    with pytest.raises(InputError, match="no ImageNet weights"):
        load_imagenet(BACKBONES["tiny"].build(), "tiny")
