"""Tests of each architecture through the Keras API."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tiny

import tftrack
from tftrack.errors import InputError
from tftrack.models import ARCHITECTURES
from tftrack.models.base import use_dtype_policy
from tftrack.regions import box_to_affine
from tftrack.training import load_pairs


def make_pairs(count=8):
    """Returns a batch with only the required keys."""
    rng = np.random.default_rng(0)
    crops = {name: rng.integers(0, 256, (count, side, side, 3), np.uint8) for name, side in CROP_SIZES.items()}
    boxes = {"template_affine": np.tile([10, 10, 20, 20], (count, 1)), "affine": rng.uniform(20, 28, (count, 4))}
    return crops | {name: box_to_affine(value) for name, value in boxes.items()}


CROP_SIZES = {"template": 40, "search": 72}
PAIRS = make_pairs()


@pytest.fixture(scope="module", params=ARCHITECTURES)
def fitted(request):
    keras.utils.set_random_seed(0)
    model = tiny.create_model(request.param, tracking={"lost_threshold": 0.01}, provenance={"trained_on": "noise"})
    model.compile(keras.optimizers.Adam(3e-3))
    pairs = tf.data.Dataset.from_tensor_slices(PAIRS).batch(4).repeat(10)
    return model, model.fit(pairs, epochs=3, shuffle=False, verbose=0).history["loss"]


def assert_same_model(loaded, model):
    assert type(loaded) is type(model)
    assert (loaded.config, loaded.tracking, loaded.provenance) == (model.config, model.tracking, model.provenance)
    np.testing.assert_allclose(loaded(PAIRS)["affine"], model(PAIRS)["affine"], atol=1e-4)


def test_model_fits_and_evaluates_minimal_pairs(fitted):
    model, losses = fitted
    assert losses[-1] < 0.9 * losses[0]
    expected_iou = np.mean(tftrack.geometry.affine_iou(model(PAIRS)["affine"], np.float32(PAIRS["affine"])))
    assert model.evaluate(PAIRS, batch_size=4, verbose=0, return_dict=True)["iou"] == pytest.approx(
        expected_iou, abs=1e-4
    )


def test_keras_file_keeps_settings_weights_and_optimizer(fitted, tmp_path):
    model, _ = fitted
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_same_model(loaded, model)
    np.testing.assert_array_equal(loaded.optimizer.variables[-1].numpy(), model.optimizer.variables[-1].numpy())


def test_model_directory_loads_and_tracks_like_keras_model(fitted, tmp_path):
    model, _ = fitted
    model.save_to_preset(tmp_path)
    assert_same_model(type(model).from_preset(tmp_path), model)
    results = []
    for tracker in (tftrack.Tracker(tmp_path), tftrack.Tracker(model)):
        tracker.init(PAIRS["search"][0], (20, 24, 22, 20))
        results.append(tracker.update(PAIRS["search"][1]).polygon)
    np.testing.assert_allclose(*results, atol=1e-2)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_summary_counts_weights_of_unbuilt_model(architecture):
    model, lines = tiny.create_model(architecture), []
    model.summary(print_fn=lambda text, **_: lines.append(text))
    assert f"Total params: {sum(weight.size for weight in model.get_weights()):,}" in "".join(lines)


@pytest.mark.extended
def test_fit_supports_mixed_precision_and_xla():
    with use_dtype_policy("mixed_float16"):
        model = tiny.create_model("IGTrack")
    model.compile("adam", jit_compile=True)
    pairs = load_pairs("synthetic", model, batch_size=2)
    history = model.fit(pairs, steps_per_epoch=2, shuffle=False, verbose=0).history
    assert model.backbone.layers[-1].compute_dtype == "float16" and np.isfinite(history["loss"]).all()


def test_model_rejects_invalid_pairs_and_preset():
    model = tiny.create_model("SiamRPNPP")
    with pytest.raises(InputError, match=r"\(B, 72, 72, 3\), got \(8, 64, 72, 3\)"):
        model(PAIRS | {"search": PAIRS["search"][:, :64]})
    with pytest.raises(InputError, match="a dictionary with `template`"):
        model(PAIRS["search"])
    with pytest.raises(InputError, match="of class AGRCNN, not SiamRPNPP"):
        type(model).from_preset(tftrack.presets.DEFAULT_PRESET)
