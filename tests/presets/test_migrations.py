"""Opens the data that each release stored, and compares it with the values that the release itself computed.

`released/write_fixtures.py` describes the archives.
"""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import tftrack
from tftrack.errors import InputError
from tftrack.evaluation import Benchmark, score
from tftrack.io import read_frames
from tftrack.models import ARCHITECTURES
from tftrack.models.backbones import Backbone, PortedConv, register_backbone
from tftrack.presets import locate_model, migrations
from tftrack.training import PairConfig, TrainingConfig, train

RELEASES = ["0.1.0", "0.2.0", "0.3.0", "0.4.0"]
MODELS = [*((release, "AGRCNN") for release in RELEASES), ("0.2.0", "SiamRPNPP"), ("0.4.0", "IGTrack")]
INITIAL_POLYGON = [[29.64, 54.5972], [66.36, 54.5972], [66.36, 81.4028], [29.64, 81.4028]]

for_each_release = pytest.mark.parametrize("release", RELEASES)
for_each_model = pytest.mark.parametrize(("release", "architecture"), MODELS)


def apply_backbone(x):
    fine = PortedConv(8, 3, 2)(PortedConv(8, 5, 4)(x))
    return [fine, PortedConv(16, 3, 2)(fine)]


@pytest.fixture
def expected(release, tmp_path, monkeypatch):
    """Unpacks the release's archive into the working directory, and returns its `expected.json`."""
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{release}.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFTRACK_EIGHT_BIT", "1")
    register_backbone("released", Backbone(apply_backbone, strides=(8, 16), origins=(0.5, 0.5)))
    return json.loads(Path("expected.json").read_text())


def track_clip(tracker):
    first_frame, *frames = read_frames("clip")
    tracker.init(first_frame, INITIAL_POLYGON)
    return np.array([tracker.update(frame).affine for frame in frames])


def assert_norms_equal(variables, expected_norms):
    norms = sorted(np.linalg.norm(variable.numpy()) for variable in variables)
    np.testing.assert_allclose(norms, expected_norms, rtol=1e-5)


def assert_model_restored(model, expected):
    assert_norms_equal(model.weights, expected["weight_norms"])
    crops = np.random.RandomState(0).randint(0, 256, (1, 80, 80, 3)).astype("float32")
    affine = np.float32([[[24, 0, 20], [0, 24, 20]]])
    outputs = model({"template": crops[:, :40, :40], "search": crops, "template_affine": affine})
    np.testing.assert_allclose(np.append(outputs["affine"], outputs["score"]), expected["prediction"], atol=1e-3)


def resume_training(architecture, model_settings, init_from=""):
    """Repeats the call that started the stored run, and returns its model before the first new step."""
    model_dir = Path(architecture, "training")
    optimizer = json.loads((model_dir / "run.json").read_text())["optimizer"]
    sizes = {"epochs": 2, "steps_per_epoch": 2, "batch_size": 2, "validation_pairs": 2}
    config = TrainingConfig(backbone_weights="random", optimizer=optimizer, init_from=init_from, **sizes)
    pair_config = PairConfig(large_shift_probability=0.25, full_rotation_probability=0.125)
    with (
        mock.patch.object(keras.Model, "fit", autospec=True, side_effect=InterruptedError) as fit,
        pytest.raises(InterruptedError),
    ):
        train(ARCHITECTURES[architecture], model_settings, config, pair_config, model_dir, verbose=0)
    return fit.call_args.args[0]


def run_command(name, arguments):
    arguments = [argument.replace("stillness", "window_influence") for argument in arguments]
    process = subprocess.run([sys.executable, "-m", f"tftrack.cli.{name}", *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stderr


def read_rows(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


@contextlib.contextmanager
def edit_json(path):
    content = json.loads(Path(path).read_text())
    yield content
    Path(path).write_text(json.dumps(content))


@for_each_model
def test_stored_graph_reproduces_track(expected, architecture):
    actual = track_clip(tftrack.Tracker(f"{architecture}/model"))
    np.testing.assert_allclose(actual, expected["models"][architecture]["track"], atol=0.05)


@pytest.mark.parametrize("release", ["0.4.0"])
@pytest.mark.parametrize(
    ("stored_settings", "overrides", "expected_inputs"),
    [
        ({}, {"lost_threshold": 0.125, "velocity_gain": 1}, {"lose_below": 0.125, "lead": 1}),
        ({"find_above": 2, "search_looks": 2.5, "reach": 9}, {}, {}),
        ({}, {"enable_small_crop": False}, {"glance_above": 1.001}),
        ({"glance_above": 2}, {"enable_small_crop": True}, {"glance_above": 0.6}),
        ({"align_above": 0.8}, {"enable_alignment": False}, {"align_above": 1}),
        ({"align_above": 1}, {"enable_alignment": True}, {"align_above": 0.9}),
        ({"align_above": 1}, {"enable_alignment": True, "alignment_threshold": 0.7}, {"align_above": 0.7}),
        ({"align_above": 1}, {"alignment_threshold": 0.7}, {}),
    ],
)
def test_encode_settings_keeps_stored_positions(expected, stored_settings, overrides, expected_inputs):
    with edit_json("AGRCNN/model/config.json") as config:
        config["tracking"] |= stored_settings
    actual = locate_model("AGRCNN/model").encode_settings(tftrack.Tracker("AGRCNN/model", settings=overrides).settings)
    assert actual == list((config["tracking"] | expected_inputs).values())


@pytest.mark.parametrize("release", ["0.4.0"])
@pytest.mark.parametrize("name", ["stillness", "recent_share"])
def test_tracker_rejects_old_setting_name(expected, name):
    with pytest.raises(InputError, match=name):
        tftrack.Tracker("AGRCNN/model", settings={name: 0.5})


@pytest.mark.parametrize("release", ["0.4.0"])
def test_litert_export_of_stored_graph_uses_current_names(expected):
    run_command("export", ["--model=AGRCNN/model", "--format=litert", "--set=lost_threshold=0.5", "--output=export"])
    signatures = Interpreter("export/step.tflite").get_signature_list()
    assert set(signatures) == {"window", "init", "update", "update_small_crop"}
    assert {"small_crop_window", "use_small_crop"} <= set(signatures["init"]["outputs"])
    settings = json.loads(Path("export/step.json").read_text())["settings"]
    stored = json.loads(Path("AGRCNN/model/config.json").read_text())["tracking"]
    assert settings[0] == {"name": "lost_threshold", "value": 0.5}
    assert [setting["value"] for setting in settings[1:]] == list(stored.values())[1:]


@for_each_model
def test_from_preset_loads_all_weights_and_reports_deleted_settings(expected, architecture, caplog):
    model = ARCHITECTURES[architecture].from_preset(f"{architecture}/model")
    assert_model_restored(model, expected["models"][architecture])
    assert ("recent_share" in caplog.text) == (architecture == "AGRCNN")


@pytest.mark.parametrize("release", ["0.4.0"])
@pytest.mark.parametrize("section", ["model", "tracking"])
def test_from_preset_rejects_unknown_stored_key(expected, section):
    with edit_json("AGRCNN/model/config.json") as config:
        config[section]["misspelled"] = 1
    with pytest.raises(InputError, match="misspelled"):
        tftrack.models.AGRCNN.from_preset("AGRCNN/model")


@for_each_model
def test_keras_file_loads_weights_and_optimizer(expected, architecture):
    model = keras.saving.load_model(f"{architecture}/model.keras")
    assert_model_restored(model, expected["models"][architecture])
    assert_norms_equal(model.optimizer.variables, expected["models"][architecture]["optimizer_norms"])


@for_each_model
def test_training_resumes_with_weights_and_optimizer(expected, architecture):
    expected = expected["models"][architecture]
    model = resume_training(architecture, locate_model(f"{architecture}/model").config["model"])
    assert model.optimizer.iterations.numpy() == expected["steps"]
    assert_model_restored(model, expected)
    assert_norms_equal(model.optimizer.variables, expected["optimizer_norms"])


@pytest.mark.parametrize("release", ["0.1.0"])
def test_fine_tuning_resumes_with_recorded_settings_after_preset_changed(expected):
    with edit_json("AGRCNN/training/run.json") as record:
        record["init_from"] = "agrcnn_mobile"
    assert_model_restored(resume_training("AGRCNN", {}, "agrcnn_mobile"), expected["models"]["AGRCNN"])


@pytest.mark.parametrize("release", ["0.1.0"])
def test_training_rejects_unknown_stored_key(expected):
    with edit_json("AGRCNN/training/run.json") as record:
        record["misspelled"] = 1
    with pytest.raises(InputError, match="misspelled"):
        resume_training("AGRCNN", locate_model("AGRCNN/model").config["model"])


@for_each_release
def test_track_of_user_model_resumes_to_same_rows(expected):
    assert "Resuming from frame 5" in run_command("track", [*expected["commands"]["model"], "--output=model.csv"])
    np.testing.assert_allclose(read_rows("model.csv"), read_rows("model_complete.csv"), atol=0.05)


@for_each_release
def test_track_of_released_preset_keeps_rows_and_continues(expected):
    assert "Resuming from frame 5" in run_command("track", [*expected["commands"]["preset"], "--output=preset.csv"])
    actual, complete = read_rows("preset.csv"), read_rows("preset_complete.csv")
    np.testing.assert_array_equal(actual[:6], complete[:6])
    # The current preset has other weights. The target is 37 pixels wide.
    np.testing.assert_allclose(actual[6:, 7:9], complete[6:, 7:9], atol=4)


def test_is_released_preset_requires_matching_name():
    assert migrations.is_released_preset("agrcnn_mobile", "ca20b5756fde5909")
    assert not migrations.is_released_preset("igtrack_mobile", "ca20b5756fde5909")
    assert not migrations.is_released_preset("my_model", "ca20b5756fde5909")


@for_each_release
def test_evaluation_results_reproduce_metrics(expected):
    actual = score(Benchmark.load("folder:clip"), Path("evaluation/results/model")).metrics()
    assert actual == pytest.approx(json.loads(Path("evaluation/metrics.json").read_text())["model"])
