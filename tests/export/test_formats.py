"""Tests LiteRT and ONNX exports against the Keras model that they come from."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny

import tftrack
from tftrack.io.demo_clip import DemoClip
from tftrack.regions import polygon_to_box
from tftrack.tracking.litert import LiteRTRuntime

CLIP = DemoClip(7, 480, 270)  # The fifth update has the first coarse pass.


def read_metadata(directory):
    metadata = json.loads((directory / "step.json").read_text())
    return metadata | {"settings": {setting["name"]: setting["value"] for setting in metadata["settings"]}}


def load_litert_runtime(directory):
    return LiteRTRuntime((directory / "step.tflite").read_bytes())


def load_onnx_runtime(directory):
    import onnxruntime

    sessions = {file.stem: onnxruntime.InferenceSession(file) for file in directory.glob("*.onnx")}

    def run_graph(name, **inputs):
        outputs = sessions[name].run(None, {spec.name: inputs[spec.name] for spec in sessions[name].get_inputs()})
        names = [output.name.removeprefix("out_") for output in sessions[name].get_outputs()]
        return dict(zip(names, outputs, strict=True))

    return SimpleNamespace(
        window=lambda affine: run_graph("window", affine=affine)["window"],
        init=lambda crop, inputs: run_graph("init", crop=crop[None], **inputs),
        update=lambda crop, state: run_graph("update", crop=crop[None], **state),
        update_small_crop=lambda crop, state: run_graph("update_small_crop", crop=crop[None], **state),
        update_coarse=lambda crop, state: run_graph("update_coarse", crop=crop[None], **state),
    )


def assert_matches_keras(model, *exported_runtimes):
    """Tracks with the Keras model, and repeats each call on the `exported_runtimes`."""
    keras_runtime, compared_names = model.create_runtime(), []

    def wrap_function(name):
        def call(*inputs):
            expected = getattr(keras_runtime, name)(*inputs)
            for runtime in exported_runtimes:
                actual = getattr(runtime, name)(*inputs)
                for key, value in (expected if name != "window" else {"": expected}).items():
                    np.testing.assert_allclose(actual[key] if key else actual, value, rtol=0, atol=1e-3, err_msg=key)
            compared_names.append(name)
            return expected

        return call

    names = {"window", "init", "update", *["update_small_crop"] * bool(keras_runtime.small_search_size)}
    if vars(model.tracking).get("distractor_scan_interval"):
        names.add("update_coarse")
    comparing_runtime = SimpleNamespace(**vars(keras_runtime), **{name: wrap_function(name) for name in names})
    comparing_model = SimpleNamespace(create_runtime=lambda: comparing_runtime, tracking=model.tracking)
    tracker, frames = tftrack.Tracker(comparing_model), iter(CLIP)
    tracker.init(next(frames), CLIP.polygons[0])
    for frame in frames:
        tracker.update(frame)
    assert set(compared_names) == names


def test_onnx_export_matches_keras_and_documented_runtime(default_model, tmp_path):
    pytest.importorskip("tf2onnx")
    assert_matches_keras(default_model, load_onnx_runtime(default_model.export_tracker(tmp_path, "onnx")))

    manual = (Path(__file__).parents[2] / "docs" / "export.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], namespace := {"directory": tmp_path})
    box = polygon_to_box(CLIP.polygons[0])
    expected = [results[0].box for results in tftrack.track(CLIP, [box], settings={"enable_small_crop": False})][1:]
    np.testing.assert_allclose(list(namespace["track_box"](iter(CLIP), *box)), expected, atol=0.5)


@pytest.fixture(scope="module")
def siamese_model():
    return tiny.create_model("SiamRPNPP")


def test_siamese_exports_match_keras(siamese_model, tmp_path):
    pytest.importorskip("tf2onnx")
    litert_runtime = load_litert_runtime(siamese_model.export_tracker(tmp_path / "litert", "litert"))
    onnx_runtime = load_onnx_runtime(siamese_model.export_tracker(tmp_path / "onnx", "onnx"))
    assert_matches_keras(siamese_model, litert_runtime, onnx_runtime)


def test_export_command_writes_litert_without_tensorflow(tmp_path):
    script = "import sys; sys.modules['tensorflow'] = None; from tftrack.cli.export import run; run()"

    def run_export(*flags):
        command = [sys.executable, "-c", script, f"--output={tmp_path}", *flags]
        return subprocess.run(command, capture_output=True, text=True)

    assert run_export("--format=litert", "--set=max_redetection_crops=1").returncode == 0
    runtime = load_litert_runtime(tmp_path)
    assert read_metadata(tmp_path)["settings"] == tftrack.Tracker(settings={"max_redetection_crops": 1}).settings
    assert runtime.search_size == read_metadata(tmp_path)["search_size"]
    for flag, message in (
        ("--format=litert", "not an empty directory"),
        ("--format=onnx", "needs TensorFlow"),
        ("--set=lost_threshold=5", "from 0 to 1, got 5"),
    ):
        process = run_export(flag)
        assert process.returncode == 1 and process.stderr.count("\n") == 1 and message in process.stderr


@pytest.mark.parametrize(
    ("format", "existing_file"),
    [("litert", "output"), ("litert", "output/step.json"), ("onnx", "output/init.onnx"), ("saved_model", "output")],
)
def test_export_keeps_unrelated_file(siamese_model, tmp_path, format, existing_file):
    (path := tmp_path / existing_file).parent.mkdir(exist_ok=True)
    path.write_text("unrelated")
    with pytest.raises(tftrack.InputError, match="choose another output"):
        siamese_model.export_tracker(tmp_path / "output", format)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path] and path.read_text() == "unrelated"


@pytest.mark.extended
def test_float32_litert_export_matches_keras(default_model, tmp_path):
    command = [sys.executable, "-m", "tftrack.cli.export", "--format=litert", "--float32", f"--output={tmp_path}"]
    subprocess.run(command, check=True)
    assert_matches_keras(default_model, load_litert_runtime(tmp_path))


@pytest.mark.extended
def test_paper_preset_exports_match_keras(tmp_path):
    import tensorflow as tf

    model = tftrack.models.AGRCNN.from_preset("agrcnn_paper")
    assert_matches_keras(model, load_onnx_runtime(model.export_tracker(tmp_path / "onnx", "onnx")))

    signatures = tf.saved_model.load(model.export_tracker(tmp_path / "serving", "saved_model")).signatures
    tracker, (first, *frames) = tftrack.Tracker("agrcnn_paper"), CLIP
    tracker.init(first, CLIP.polygons[0])
    outputs = signatures["init"](image=first, polygon=np.float32(CLIP.polygons[0]))
    for frame in frames:
        outputs = signatures["update"](image=frame, state=outputs["state"])
        np.testing.assert_allclose(outputs["polygon"], tracker.update(frame).polygon, atol=0.5)
