import types

import keras
import pytest

from tftrack.training import TrainingConfig, callbacks


@pytest.mark.parametrize("verbose, expected_steps", [(2, [3, 6, 9]), (0, [])])
def test_progress_logger_prints_line_every_five_seconds(verbose, expected_steps, capsys, monkeypatch):
    step = keras.Variable(0, dtype="int32")
    monkeypatch.setattr(callbacks, "time", types.SimpleNamespace(monotonic=lambda: 2.0 * int(step.numpy())))
    logger = callbacks.ProgressLogger(TrainingConfig(epochs=2, steps_per_epoch=10, batch_size=8))
    logger.set_model(types.SimpleNamespace(optimizer=types.SimpleNamespace(iterations=step)))
    logger.set_params({"verbose": verbose, "steps": 10})
    logger.on_epoch_begin(0)
    for batch in range(10):
        step.assign_add(1)
        logger.on_train_batch_end(batch, {"loss": 1.5})
    lines = [line for line in capsys.readouterr().out.splitlines() if line != "Epoch 1/2"]
    assert lines == [f"Step {step}/20 - 4.0 pairs/s - loss: 1.5000" for step in expected_steps]
