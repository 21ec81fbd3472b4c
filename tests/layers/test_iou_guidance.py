import keras
import numpy as np
import pytest

from tftrack.layers import IoUGuidance

# In order of score: far away; beside the estimate; around it but larger; exactly on it.
ANCHORS = np.array([[200, 200, 40, 40], [27, 10, 40, 40], [-5, 0, 70, 60], [10, 10, 40, 40]], "float32")
SCORES, OFFSETS = np.array([[4, 3, 2, 1]], "float32"), np.zeros((1, 4, 4), "float32")
HISTORY = np.array([[[-10, 10, 40, 40], [0, 10, 40, 40]]], "float32")


def run_guidance(anchors=ANCHORS, history=HISTORY, **options):
    return IoUGuidance(**{"motion": "constant_velocity", "size_rate": 1.0, **options})(
        SCORES, OFFSETS, anchors, history
    )


@pytest.mark.parametrize(("top_k", "expected_index"), [(1, 0), (3, 1), (4, 3), (99, 3)])
def test_iou_guidance_selects_highest_iou_among_top_k(top_k, expected_index):
    np.testing.assert_allclose(run_guidance(top_k=top_k)["box"][0], ANCHORS[expected_index], atol=1e-3)


def test_iou_guidance_response_is_iou_with_estimate():
    np.testing.assert_allclose(run_guidance()["response"][0], [0, 23 / 57, 1600 / 4200, 1], atol=1e-5)


def test_iou_guidance_selects_top_score_without_overlap():
    np.testing.assert_allclose(run_guidance(history=HISTORY + [900, 0, 0, 0])["box"][0], ANCHORS[0], atol=1e-3)


def test_iou_guidance_interpolates_size_only():
    np.testing.assert_allclose(run_guidance(ANCHORS[[2] * 4], size_rate=0.5)["box"][0], [2.5, 5, 55, 50], atol=1e-3)


def test_iou_guidance_penalty_favors_previous_size():
    anchors = ANCHORS + np.array([[0], [4], [0], [0]], "float32") * np.eye(1, 4, dtype="float32")
    np.testing.assert_allclose(run_guidance(anchors, top_k=3)["box"][0], anchors[2], atol=1e-3)
    np.testing.assert_allclose(run_guidance(anchors, top_k=3, penalty=0.5)["box"][0], anchors[1], atol=1e-3)


def test_iou_guidance_saves_and_loads_in_functional_model(tmp_path):
    scores, offsets, history = (keras.Input(x.shape[1:]) for x in (SCORES, OFFSETS, HISTORY))
    anchors = keras.Input(batch_shape=ANCHORS.shape)
    inputs, values = [scores, offsets, anchors, history], [SCORES, OFFSETS, ANCHORS, HISTORY]
    model = keras.Model(inputs, IoUGuidance(top_k=2, size_rate=0.2, penalty=0.1)(*inputs))
    model.save(tmp_path / "model.keras")
    for name, value in keras.saving.load_model(tmp_path / "model.keras")(values).items():
        np.testing.assert_array_equal(value, model(values)[name])
