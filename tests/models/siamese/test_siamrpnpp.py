import keras
import numpy as np
import pytest
import tiny

import tftrack
from tftrack.errors import InputError
from tftrack.models import SiamRPNPP


@pytest.mark.parametrize(("backbone", "sizes"), [("vgg16", (32, 48)), ("mobilenet_v4", (33, 49))])
def test_siamrpnpp_accepts_levels_with_different_strides(backbone, sizes):
    model = SiamRPNPP(backbone=backbone, template_size=sizes[0], search_size=sizes[1], template_cells=3, channels=4)
    crops = {
        name: np.zeros((2, size, size, 3), "uint8") for name, size in zip(("template", "search"), sizes, strict=True)
    }
    outputs = model({**crops, "template_affine": np.tile(np.eye(2, 3), (2, 1, 1))})
    assert outputs["offsets"].shape == (2, len(model.anchors), 4) and outputs["affine"].shape == (2, 2, 3)


@pytest.mark.parametrize(
    "settings", [{"rectify": True}, {"template_cells": 4}, {"search_size": 24}, {"anchor_ratios": "0"}, {"top_k": 0}]
)
def test_siamese_config_rejects_invalid_value(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        tiny.create_model("IGTrack", **settings)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.extended) for seed in range(1, 8))])
@pytest.mark.parametrize(
    "head", [{}, {"correlation": "pixelwise"}, pytest.param({"light_head": True}, marks=pytest.mark.extended)], ids=str
)
def test_igtrack_learns_to_track_square(head, seed):
    keras.utils.set_random_seed(seed)
    rng, model = np.random.default_rng(seed), tiny.create_model("IGTrack", hard_negatives=True, **head)

    def draw_square(image_size, x, y, side=20):
        image = rng.integers(0, 60, (image_size, image_size, 3), "uint8")
        image[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2] = 220
        return image

    centers = rng.integers(16, 57, (128, 2))
    pairs = {
        "template": np.array([draw_square(40, 20, 20) for _ in centers]),
        "search": np.array([draw_square(72, x, y) for x, y in centers]),
        "template_affine": np.array([[[20, 0, 20], [0, 20, 20]]] * len(centers), "float32"),
        "affine": np.array([[[20, 0, x], [0, 20, y]] for x, y in centers], "float32"),
    }
    model.compile(keras.optimizers.Adam(0.01))
    model.fit(pairs, batch_size=16, epochs=12, verbose=0)
    # Evaluation uses the moving averages, so this fails if they disagree with the batch statistics of training.
    assert model.evaluate(pairs, batch_size=16, verbose=0, return_dict=True)["iou"] > 0.7
    tracker = tftrack.Tracker(model)
    tracker.init(draw_square(200, 50, 60, 30), (35, 45, 30, 30))
    for index in range(1, 9):
        result = tracker.update(draw_square(200, 50 + 11 * index, 60 + 7 * index, 30))
    np.testing.assert_allclose(result.box, (123, 101, 30, 30), atol=7)
