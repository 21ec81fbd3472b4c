import keras
import numpy as np
import pytest
import tensorflow as tf
import tiny

from tftrack import geometry
from tftrack.errors import InputError
from tftrack.export.graphs import trace_functions
from tftrack.inference.graph import TrackingGraph
from tftrack.models.base import use_dtype_policy


def create_pairs(history=8, present=1.0):
    rng = np.random.default_rng(0)
    affines = (np.array([[20, 0, 36], [0, 22, 36]]) + rng.normal(0, [0, 0, 3], (4, 9, 2, 3))).astype("float32")
    return {
        "template": rng.integers(0, 255, (4, 40, 40, 3), "uint8"),
        "search": rng.integers(0, 255, (4, 72, 72, 3), "uint8"),
        "template_affine": affines[:, 0],
        "history": affines[:, -1 - history : -1],
        "prior": affines[:, -2],
        "affine": affines[:, -1],
        "box": np.concatenate([affines[:, -1, :, 2] - (10, 11), [[20, 22]] * 4], -1).astype("float32"),
        "present": np.full(4, present, "float32"),
    }


@pytest.mark.parametrize("motion", ["learnt", "recurrent"])
def test_iou_loss_trains_motion_block_and_regression_head(motion):
    keras.utils.set_random_seed(0)
    model, batch = tiny.create_model("IGTrack", motion=motion, top_k=60), create_pairs()
    with tf.GradientTape() as tape:
        loss = model.compute_iou_loss(batch, model(batch, training=True))
    block, head = model.guidance.motion.trainable_weights, model.head.regressor.levels[0].trainable_weights
    assert len(block) >= 4 and len(head) >= 4
    for weight, gradient in zip(block + head, tape.gradient(loss, block + head), strict=True):
        assert np.isfinite(gradient).all() and np.abs(gradient).max() > 0, weight.path


def test_iou_loss_is_zero_for_absent_target():
    model, batch = tiny.create_model("IGTrack"), create_pairs(present=0)
    assert not np.any(model.compute_iou_loss(batch, model(batch)))


def test_iou_loss_rejects_short_history():
    model, batch = tiny.create_model("IGTrack", motion="recurrent"), create_pairs(history=7)
    with pytest.raises(InputError, match="requires history=8"):
        model.compute_iou_loss(batch, model(batch))


def test_igtrack_tracks_with_siamrpnpp_operations():
    def list_operations(model):
        model.build()
        functions = trace_functions(TrackingGraph(model, model.create_localizer()))
        return [
            (name, operation.type, [output.shape for output in operation.outputs])
            for name, function in functions.items()
            for operation in function.graph.get_operations()
        ]

    actual = list_operations(tiny.create_model("IGTrack", motion="recurrent"))
    assert len(actual) > 20 and actual == list_operations(tiny.create_model("SiamRPNPP"))


@pytest.mark.parametrize("head", [{}, {"light_head": True}, {"correlation": "pixelwise"}], ids=str)
def test_igtrack_has_finite_gradients_in_mixed_precision(head):
    with use_dtype_policy("mixed_bfloat16"):
        model, batch = tiny.create_model("IGTrack", motion="recurrent", **head), create_pairs()
        with tf.GradientTape() as tape:
            loss = model.compute_pair_loss(batch, model(batch, training=True))
    assert loss.dtype == tf.float32
    assert all(np.isfinite(gradient).all() for gradient in tape.gradient(loss, model.trainable_weights))


def test_igtrack_loss_matches_equation_2():
    # With hard negatives and at most 16 positives, the anchor loss is deterministic.
    model, batch = tiny.create_model("IGTrack", hard_negatives=True), create_pairs()
    outputs = model(batch)
    anchor_loss = model.anchor_loss(outputs["logits"], outputs["offsets"], batch["box"], batch["present"])
    box = model.guidance(outputs["logits"], outputs["offsets"], model.anchors, geometry.hull(batch["history"]))["box"]
    expected = anchor_loss + 1 - geometry.box_iou(box, batch["box"])
    assert model.config.regression_weight == 1
    np.testing.assert_allclose(model.compute_pair_loss(batch, outputs), expected, rtol=1e-5)
