import json

import numpy as np
import pytest
import shapely
import tiny
from keras import ops
from scipy.linalg import expm, logm

import tftrack
from tftrack import geometry
from tftrack.errors import InputError
from tftrack.regions import affine_to_polygon, box_to_affine

INITIAL_AFFINE = box_to_affine(np.array([100.0, 80, 40, 30]))


def to_matrix(affine):
    return np.vstack([affine, (0, 0, 1)])


class ScriptedTracker:
    """Runs the graph eagerly. `predict` replaces the RoI head: it maps samples to affines and scores, in the frame."""

    def __init__(self, predict, step_gain=1, **settings):
        model = tiny.create_model(tracker="paper", **settings)
        model.predict_regions, self.predict, self.graph = self.predict_regions, predict, model.create_graph()
        inputs = {"affine": INITIAL_AFFINE, "frame_size": (320, 240), "region": [0] * 4, "settings": [step_gain]}
        inputs = {name: ops.convert_to_tensor(np.array([value], "float32")) for name, value in inputs.items()}
        self.state = self.graph.init(ops.zeros((1, 40, 40, 3)), inputs)

    def predict_regions(self, features, template, fused, proposals, view):
        window = to_matrix(self.state["window"][0])
        self.samples = np.array([window[:2] @ to_matrix(proposal) for proposal in proposals[0]])
        affines, scores = self.predict(self.samples)
        affines = np.array([[np.linalg.inv(window)[:2] @ to_matrix(affine) for affine in affines]], "float32")
        logits = np.log([np.c_[1 - scores, scores]]).astype("float32")
        boxes = geometry.hull(geometry.multiply_matrices(view[:, None], ops.convert_to_tensor(affines)))
        return {"affines": affines, "logits": logits, "boxes": boxes, "uncertainty": None}

    def update(self):
        self.state |= self.graph.update(ops.zeros((1, 72, 72, 3)), self.state)
        return {name: np.array(value)[0] for name, value in self.state.items()}


def predict_constant(affine, score=0.9):
    return lambda samples: ([affine] * len(samples), np.full(len(samples), score))


@pytest.mark.parametrize("rectify", [False, True])
def test_paper_graph_samples_by_equations_6_to_8(rectify):
    moved = np.array([[42.0, -3, 128], [2, 29, 91]])
    scales = np.array([0.05, 0.06, 0.07, 0.08, 0.3, 0.4])
    tracker = ScriptedTracker(predict_constant(moved), step_gain=1.5, momentum=0.6, step_scales=scales, rectify=rectify)

    def compute_velocity(start, end):
        return logm(np.linalg.inv(to_matrix(start)) @ to_matrix(end)).real.ravel()[[0, 1, 3, 4, 2, 5]]

    directions = []
    for previous, velocity in ((INITIAL_AFFINE, 0), (moved, compute_velocity(INITIAL_AFFINE, moved))):
        tracker.update()
        noise = np.array([compute_velocity(previous, sample) for sample in tracker.samples]) - 0.6 * velocity
        directions.append(noise / (1.5 * scales))
    np.testing.assert_allclose(np.linalg.norm(directions, axis=-1), np.ones((2, 16)), atol=2e-3)
    assert np.abs(directions[0] - directions[1]).max() > 0.5


@pytest.mark.parametrize("score", [0.9, 0.01])
def test_paper_graph_returns_prediction_without_smoothing_or_loss(score):
    expected = (to_matrix(INITIAL_AFFINE) @ expm([[0.3, 0.35, 0.9], [-0.1, -0.2, 0.4], [0, 0, 0]]))[:2]
    tracker = ScriptedTracker(predict_constant(expected, score))
    for _ in range(3):
        state = tracker.update()
        np.testing.assert_allclose(state["affine"], expected, atol=0.01)
        np.testing.assert_allclose(state["box"], geometry.hull(expected), atol=0.01)
        np.testing.assert_allclose(state["window"] @ (36, 36, 1), expected[:, 2], atol=0.01)
        assert state["score"] == pytest.approx(score, abs=1e-5) and state["lost"] == state["again"] == 0


def test_paper_graph_applies_no_position_prior():
    distant = INITIAL_AFFINE + [0, 0, 45]
    tracker = ScriptedTracker(lambda _: ([distant] + [INITIAL_AFFINE] * 15, np.array([0.81] + [0.8] * 15)))
    np.testing.assert_allclose(tracker.update()["affine"], distant, atol=0.01)


@pytest.mark.parametrize("nms", ["affine", "upright"])
def test_paper_graph_merges_candidates_that_nms_suppresses(nms):
    best, shifted, crossing = np.array(
        [[[40.0, -6, 120], [40, 6, 95]], [[40, -6, 123], [40, 6, 98]], [[40, 6, 120], [-40, 6, 95]]]
    )
    polygons = shapely.polygons(affine_to_polygon(np.array([best, crossing])))
    assert polygons[0].intersection(polygons[1]).area < 0.5 * polygons[0].union(polygons[1]).area
    affines, scores = [best, shifted] + [crossing] * 14, np.array([0.8, 0.4] + [0.5] * 14)
    actual = ScriptedTracker(lambda _: (affines, scores), nms=nms).update()["affine"]
    # Only axis-aligned boxes confuse the crossing candidates with the best one.
    assert np.allclose(actual, (2 * best + shifted) / 3, atol=0.01) == (nms == "affine")


def test_paper_graph_follows_axis_aligned_box_without_affine_loss():
    tracker = ScriptedTracker(predict_constant(np.array([[40.0, -6, 120], [8, 30, 95]])), affine_weight=0)
    np.testing.assert_allclose(tracker.update()["affine"], [[46, 0, 120], [0, 38, 95]], atol=0.01)


@pytest.mark.parametrize("name", ["dense_proposals", "memory", "mirror"])
def test_paper_config_rejects_extension(name):
    with pytest.raises(InputError, match=f"tracker=paper does not support {name}"):
        tiny.create_model(tracker="paper", **{name: 1})


def test_paper_loss_is_equation_9_alone():
    model = tiny.create_model(tracker="paper", template_encoder=True, box_weight=2, affine_weight=3)
    pair = tftrack.training.load_validation_pairs("synthetic", model, 4)
    outputs = model(pair, training=True)
    proposals, anchors = np.array(outputs["proposals"], float), np.array(outputs["regions"]["box_anchors"])

    # An untrained head predicts zeros, so p is one half and each regression error is its target, in units of 0.05.
    losses = np.full(proposals.shape[:2], np.log(2))
    for index, proposal_index in np.ndindex(losses.shape):
        proposal, affine, box = proposals[index, proposal_index], pair["affine"][index], pair["box"][index]
        first, second = shapely.polygons(affine_to_polygon(np.array([proposal, affine])))
        if pair["present"][index] and first.intersection(second).area >= 0.5 * first.union(second).area:
            center, size = np.split(anchors[index, proposal_index], 2)
            box_errors = np.r_[(box[:2] + box[2:] / 2 - center) / size, np.log(box[2:] / size)]
            affine_errors = logm(np.linalg.inv(to_matrix(proposal)) @ to_matrix(affine)).real[:2]
            for weight, errors in ((2, np.abs(box_errors) / 0.05), (3, np.abs(affine_errors) / 0.05)):
                losses[index, proposal_index] += weight * np.where(errors < 1, errors**2 / 2, errors - 0.5).sum()
    assert losses.max() > 1
    np.testing.assert_allclose(model.compute_pair_loss(pair, outputs), losses.mean(1), rtol=1e-3)


def test_paper_flagfile_trains_and_tracks(tmp_path):
    sizes = {"backbone": "tiny", "template_size": 40, "search_size": 72, "width": 16, "samples": 32}
    sizes |= {"pool_channels": 4, "head_width": 32, "training_samples": 8, "backbone_weights": "random"}
    schedule = {"epochs": 1, "steps_per_epoch": 80, "validation_pairs": 10, "workers": 0, "saved_model": False}
    flags = [f"--{name}={value}" for name, value in (sizes | schedule | {"model_dir": tmp_path}).items()]
    with tiny.start_training(["--flagfile=experiments/agrcnn.flags", *flags]) as process:
        output = process.communicate(timeout=240)[0]
    assert process.returncode == 0, output
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["tracking"] == {"step_gain": 1} and config["model"]["pools"] == ["7x7", "5x9", "9x5"]

    def draw_frame(index):
        frame = np.full((160, 240, 3), 40, np.uint8)
        frame[50 + index : 90 + index, 60 + 3 * index : 100 + 3 * index] = 230, 200, 30
        return frame

    tracker = tftrack.Tracker(tmp_path)
    tracker.init(draw_frame(0), (60, 50, 40, 40))
    for index in range(1, 16):
        result = tracker.update(draw_frame(index))
    # The target has moved by more than its size.
    np.testing.assert_allclose(result.center, (125, 85), atol=12)
