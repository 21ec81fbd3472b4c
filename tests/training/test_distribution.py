"""Several devices, several machines and the JAX back end must reach the same weights as one device."""

import json
import os
import socket

import numpy as np
import pytest
import same_batches
import tiny

from tftrack.models import AGRCNN
from tftrack.training import PairConfig, TrainingConfig, train

# Each replica samples its own proposals, so their noise is off. Clipping would hide a wrongly scaled loss.
MODEL_SETTINGS = {"step_scales": "0,0,0,0,0,0"}
TRAINING_SETTINGS = {"clip_norm": 0, "learning_rate": 0.003, "final_learning_rate": 0.003, "backbone_share": 1}


def start_training(model_dir, **environment):
    flags = tiny.make_flags("AGRCNN", model_dir, **MODEL_SETTINGS, **TRAINING_SETTINGS, saved_model=False)
    return tiny.start_training(flags, same_batches.__file__, env=os.environ | environment)


def wait_for_output(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    return output


@pytest.fixture(scope="module")
def single_device_model(tmp_path_factory):
    tiny.register_backbones()
    config, model_dir = TrainingConfig(**tiny.TRAINING, **TRAINING_SETTINGS), tmp_path_factory.mktemp("one_device")
    with same_batches.patch_training():
        return train(
            AGRCNN, tiny.SETTINGS["AGRCNN"] | MODEL_SETTINGS, config, PairConfig(), model_dir, saved_model=False
        )


def assert_same_weights(model_dir, expected_model):
    model = tiny.create_model()
    model.build()
    model.load_weights(model_dir / "checkpoints" / "latest.weights.h5")
    initial, actual, expected = (
        np.concatenate([weight.ravel() for weight in weights])
        for weights in (same_batches.create_initial_weights(model), model.get_weights(), expected_model.get_weights())
    )
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected - initial)
    print(f"Distance from the single-device weights, relative to their change: {error:.1e}")
    assert error < 1e-3


def test_two_devices_match_one_and_share_overflow_and_clipping(single_device_model, tmp_path):
    output = wait_for_output(start_training(tmp_path, LOGICAL_DEVICES="2"))
    assert "Training on 2 devices" in output
    printed_loss = float(output.rpartition("val_loss: ")[2].split()[0])
    assert printed_loss == pytest.approx(single_device_model.history.history["val_loss"][-1], abs=0.05)
    assert_same_weights(tmp_path, single_device_model)
    assert "variable: [0.0, 0.0]\nvariable: [-0.6, -0.8]\n" in output


def start_two_workers(model_dir, **second_environment):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in (0, 1)]
    return [
        start_training(model_dir, TF_CONFIG=configs[0]),
        start_training(model_dir, TF_CONFIG=configs[1], **second_environment),
    ]


@pytest.mark.extended
def test_two_workers_resume_after_kill_and_match_one_device(single_device_model, tmp_path):
    workers = start_two_workers(tmp_path, KILL_AT_STEP="3")
    try:
        assert workers[1].wait(timeout=600) == -9, workers[1].stdout.read()
        output = workers[0].communicate(timeout=300)[0]
        assert workers[0].returncode == 1 and "another machine has stopped" in output.splitlines()[-1], output
        workers = start_two_workers(tmp_path)
        assert "Resuming from step 2 on 2 devices in 2 machines" in wait_for_output(workers[0])
        assert "Epoch" not in wait_for_output(workers[1])
    finally:
        for worker in workers:
            worker.kill()
    assert_same_weights(tmp_path, single_device_model)


def test_jax_matches_tensorflow_without_importing_it(single_device_model, tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    # Compiling takes far longer than the four steps.
    environment = {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "PYTHONPATH": path}
    output = wait_for_output(start_training(tmp_path / "run", **environment))
    assert "repeat the command with KERAS_BACKEND=tensorflow" in output
    assert_same_weights(tmp_path / "run", single_device_model)
