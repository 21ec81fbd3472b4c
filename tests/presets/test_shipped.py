import dataclasses
import itertools

import numpy as np
import pytest

import tftrack
from tftrack import presets
from tftrack.cli.flagfiles import expand_flagfiles
from tftrack.cli.program import parse_settings
from tftrack.io.demo_clip import DemoClip
from tftrack.settings import override_fields

INT8_BOX_TOLERANCE = 3  # Pixels.


def assert_states_match(actual, expected, quantized):
    assert actual.keys() == expected.keys() | {"weights_id"}
    for key, value in expected.items():
        if quantized and key == "alignment_offset":
            # It is relative to the network's center, so it has the absolute error of the box.
            np.testing.assert_allclose(actual[key], value, atol=INT8_BOX_TOLERANCE)
        elif quantized and key == "coarse_proposals":
            # The newest is an argmax over the background, in a crop that moves with the box. Float32 checks it.
            np.testing.assert_allclose(actual[key][:, 1:], value[:, 1:], atol=2e-3)
        elif quantized:
            absolute_tolerance = 1 if key == "angle" else 0.1
            assert np.linalg.norm(actual[key] - value) <= 0.15 * np.linalg.norm(value) + absolute_tolerance, key
        else:
            np.testing.assert_allclose(actual[key], value, atol=2e-3, rtol=1e-3, err_msg=key)
    np.testing.assert_allclose(actual["box"], expected["box"], atol=INT8_BOX_TOLERANCE if quantized else 1)


@pytest.mark.parametrize("name", presets.list_presets())
def test_compiled_graphs_match_keras_weights_and_current_code(name):
    architecture = tftrack.models.ARCHITECTURES[presets.locate_model(name).config["architecture"]]
    reference, clip = tftrack.Tracker(architecture.from_preset(name)), DemoClip(width=480, height=270)
    first, *frames = itertools.islice(clip, 0, 24, 3)
    trackers = [tftrack.Tracker(name, quantized=quantized) for quantized in (False, True)]
    for quantized, compiled in {tracker.quantized: tracker for tracker in trackers}.items():
        compiled.init(first, clip.polygons[0])
        reference.init(first, clip.polygons[0])
        assert_states_match(compiled.state, reference.state, quantized)
        for frame in [*frames, np.zeros_like(first)]:
            reference.state = compiled.state  # Rounding errors must not accumulate over frames.
            result = compiled.update(frame)
            reference.update(frame)
            assert_states_match(compiled.state, reference.state, quantized)
        assert result.lost == (compiled.settings.get("lost_threshold", 0) > 0)


@pytest.mark.parametrize("name", presets.list_presets())
def test_preset_documents_training_data(name):
    directory = presets.locate_model(name)
    assert "pairs" in directory.config["provenance"]["trained_on"]
    assert "published for research" in (directory.path / "README.md").read_text()


@pytest.mark.parametrize("name", presets.list_presets())
def test_preset_flagfile_reproduces_tracking_settings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = presets.locate_model(name).config
    arguments = [line.removeprefix("--") for line in expand_flagfiles([f"--flagfile=experiments/{name}.flags"])]
    changes = parse_settings([line.removeprefix("set=") for line in arguments if line.startswith("set=")])
    architecture = tftrack.models.ARCHITECTURES[stored["architecture"]]
    tracking_class = architecture.get_tracking_class(override_fields(architecture.config_class(), stored["model"]))
    assert dataclasses.asdict(override_fields(tracking_class(), changes)) == stored["tracking"]
