import json
import math
import shutil

import cv2
import numpy as np
import pytest
import tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tftrack
from tftrack.atomic import lock_output
from tftrack.errors import InputError
from tftrack.evaluation import evaluate
from tftrack.models import AGRCNN, SiamRPNPP
from tftrack.models.backbones import Backbone, PortedConv, register_backbone
from tftrack.training import PairConfig, TrainingConfig, load_validation_pairs, train, trainer
from tftrack.training.optimizers import Schedule

EASY_PAIRS = PairConfig(
    large_shift_probability=0,
    full_rotation_probability=0,
    absent_rate=0,
    rotation_jitter=0,
    scale_jitter=0.05,
    deformation=0,
)


def run_training(model_dir, architecture=SiamRPNPP, pairs=EASY_PAIRS, settings=None, xla=True, **changes):
    tiny.register_backbones()
    settings = tiny.SETTINGS[architecture.__name__] if settings is None else settings
    config = TrainingConfig(**tiny.TRAINING | changes)
    return train(architecture, settings, config, pairs, model_dir, verbose=0, saved_model=False, xla=xla)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A patch that moves over a uniform background, as a `folder` data set."""
    directory = tmp_path_factory.mktemp("clips") / "drift"
    directory.mkdir()
    patch = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 3, 3), np.uint8), (24, 24))
    boxes = [(20 + 3 * index, 30 + 2 * index, 24, 24) for index in range(16)]
    for index, (x, y, w, h) in enumerate(boxes):
        frame = np.full((110, 120, 3), 30, np.uint8)
        frame[y : y + h, x : x + w] = patch
        cv2.imwrite(str(directory / f"{index}.png"), frame)
    np.savetxt(directory / "groundtruth.txt", boxes, "%d", ",")
    return f"folder:{directory}"


@pytest.fixture(scope="module")
def overfitted(clip, tmp_path_factory):
    model_dir = tmp_path_factory.mktemp("overfitted")
    schedule = {"optimizer": "muon", "learning_rate": 0.03, "final_learning_rate": 0.003, "decay": "linear"}
    length = {"epochs": 2, "steps_per_epoch": 100, "batch_size": 8, "validation_pairs": 32}
    return run_training(model_dir, AGRCNN, train_data=(clip,), backbone_share=1, **schedule, **length), model_dir


def test_train_overfits_clip_with_custom_backbone(overfitted, clip):
    model, model_dir = overfitted
    pairs = load_validation_pairs(clip, model, 32, EASY_PAIRS)
    prior_iou = np.average(tftrack.geometry.affine_iou(pairs["prior"], pairs["affine"]), weights=pairs["present"])
    assert model.history.history["val_iou"][-1] > prior_iou + 0.1
    scores = evaluate(tftrack.Tracker(model_dir, settings={"lost_threshold": 0}), clip)
    assert scores["success_auc"] > 0.5


def test_train_writes_tensorboard_scalars_and_image(overfitted):
    model, model_dir = overfitted
    events = EventAccumulator(str(model_dir / "logs")).Reload()
    assert set(events.Tags()["tensors"]) == {"iou", "loss", "val_iou", "val_loss", "learning_rate", "pairs"}
    logged = {event.step: np.frombuffer(event.tensor_proto.tensor_content, "f4")[0] for event in events.Tensors("loss")}
    assert logged == pytest.approx(dict(zip((100, 200), model.history.history["loss"], strict=True)))
    png = events.Tensors("pairs")[-1].tensor_proto.string_val[-1]
    assert cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR).std() > 10


def test_train_rejects_changed_settings_without_writing(overfitted):
    _, model_dir = overfitted
    before = {path: path.stat().st_mtime_ns for path in model_dir.rglob("*")}
    with pytest.raises(InputError, match="cannot resume .*steps_per_epoch was 100, got 2"):
        run_training(model_dir, AGRCNN)
    assert {path: path.stat().st_mtime_ns for path in model_dir.rglob("*")} == before


def test_train_rejects_directory_of_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("draft")
    with pytest.raises(InputError, match="holds no training run"):
        run_training(tmp_path)


def test_train_keeps_last_valid_checkpoint_on_divergence(tmp_path, monkeypatch):
    monkeypatch.setattr(Schedule, "__call__", lambda _, step: 1e-3 + 1e30 * tftrack.geometry.cast_to_float32(step // 3))
    with pytest.raises(InputError, match="not finite at step [45].*last valid checkpoint"):
        run_training(tmp_path, epochs=4)
    model = tiny.create_model("SiamRPNPP")
    model.build()
    model.load_weights(tmp_path / "checkpoints" / "latest.weights.h5")
    assert all(np.abs(weight).max() < 1e3 for weight in model.get_weights())
    with pytest.raises(InputError, match="unfinished training run"):
        tftrack.Tracker(tmp_path)


@pytest.fixture
def skip_export(monkeypatch):
    monkeypatch.setattr(AGRCNN, "save_to_preset", lambda *_: None)


@pytest.fixture(scope="module")
def fine_tuned(overfitted, clip, tmp_path_factory):
    """A finished fine-tuning run whose `init_from` directory has been deleted, and the arguments that repeat it."""
    root = tmp_path_factory.mktemp("fine_tuned")
    shutil.copytree(overfitted[1], root / "base")
    options = {"init_from": str(root / "base"), "train_data": (clip,), "learning_rate": 1e-5}
    options |= {"epochs": 1, "frozen_epochs": 1, "architecture": None, "settings": {}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AGRCNN, "save_to_preset", lambda *_: None)
        model = run_training(root / "run", **options | {"settings": {"tracking": {"lost_threshold": 0.125}}})
    shutil.rmtree(root / "base")
    return model, root / "run", options


def test_init_from_provides_settings_and_weights(overfitted, fine_tuned):
    base_model, model = overfitted[0], fine_tuned[0]
    assert model.config == base_model.config and "after base (" in model.provenance["trained_on"]
    np.testing.assert_array_equal(model.backbone.get_weights()[0], base_model.backbone.get_weights()[0])
    changes = [np.abs(a - b).max() for a, b in zip(model.get_weights(), base_model.get_weights(), strict=True)]
    assert 0 < max(changes) < 1e-2


def test_train_resumes_without_init_from_directory(fine_tuned, skip_export):
    expected, model_dir, options = fine_tuned
    actual = run_training(model_dir, **options)
    assert actual.get_config() | {"name": ""} == expected.get_config() | {"name": ""}
    np.testing.assert_array_equal(actual.get_weights()[-1], expected.get_weights()[-1])


def test_train_disables_xla_on_request(fine_tuned, skip_export, monkeypatch):
    _, model_dir, options = fine_tuned
    monkeypatch.setattr(AGRCNN, "_resolve_auto_jit_compile", lambda _: True)  # As on a GPU.
    assert run_training(model_dir, **options).jit_compile
    assert not run_training(model_dir, xla=False, **options).jit_compile


@pytest.mark.parametrize("section, name", [("pairs", "shift"), ("training", "clip_norm"), ("model", "nms")])
def test_train_rejects_record_with_missing_key(fine_tuned, tmp_path, section, name):
    _, model_dir, options = fine_tuned
    record = json.loads((model_dir / "run.json").read_text())
    del record[section][name]
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=f"{name} was missing, got"):
        run_training(tmp_path, **options)


def test_train_reports_corrupt_checkpoint(fine_tuned, tmp_path):
    _, model_dir, options = fine_tuned
    shutil.copytree(model_dir, tmp_path / "run")
    (tmp_path / "run" / "checkpoints" / "latest.weights.h5").write_bytes(b"truncated")
    with pytest.raises(InputError, match="latest.weights.h5 is corrupt"):
        run_training(tmp_path / "run", **options)


def test_train_depthwise_updates_kernels_outside_frozen_layers(tmp_path, monkeypatch):
    def build_layers(x):
        return [PortedConv(None, 3, 2)(PortedConv(8, 3, 2)(PortedConv(None, 3, 2)(x)))]

    initial = []
    register_backbone("depthwise", Backbone(build_layers, strides=(8,), origins=(0.5,)))
    monkeypatch.setattr(trainer, "load_initial_weights", lambda model, _: initial.extend(get_kernels(model)))
    monkeypatch.setattr(SiamRPNPP, "save_to_preset", lambda *_: None)
    settings = tiny.SETTINGS["SiamRPNPP"] | {"backbone": "depthwise", "frozen_layers": 1}
    model = run_training(tmp_path, settings=settings, train_depthwise=True, epochs=1, backbone_share=1)
    changed = [(before != after).any() for before, after in zip(initial, get_kernels(model), strict=True)]
    assert changed == [False, True, True]


def get_kernels(model):
    return [layer.kernel.numpy() for layer in model.backbone.layers if isinstance(layer, PortedConv)]


def test_train_rejects_locked_model_dir(tmp_path):
    with lock_output(tmp_path, is_directory=True), pytest.raises(InputError, match="locked by another run"):
        run_training(tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("precision", ["mixed_float16", pytest.param("mixed_bfloat16", marks=pytest.mark.extended)])
def test_mixed_precision_matches_float32(precision, overfitted, clip, tmp_path, skip_export):
    base_model, model_dir = overfitted
    options = {"precision": precision, "epochs": 1, "learning_rate": 1e-5, "validation_pairs": 32, "batch_size": 8}
    model = run_training(tmp_path, AGRCNN, settings={}, init_from=str(model_dir), train_data=(clip,), **options)
    assert model.backbone.layers[-1].compute_dtype == precision.removeprefix("mixed_")
    assert model.history.history["val_loss"][-1] == pytest.approx(base_model.history.history["val_loss"][-1], rel=0.05)
    assert tiny.create_model().compute_dtype == "float32"


@pytest.mark.parametrize(
    "name, value",
    [("epochs", 0), ("precision", "half"), ("seed", -1), ("train_data", ()), ("learning_rate", math.nan)],
)
def test_training_config_rejects_invalid_value(name, value):
    with pytest.raises(InputError, match=f"{name} must .*, got"):
        TrainingConfig(**{name: value})
