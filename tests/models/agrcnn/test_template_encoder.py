import numpy as np
import tiny

import tftrack
from tftrack.inference.network import Memory
from tftrack.models.agrcnn.template_encoder import ENCODER_GRID
from tftrack.training import load_pairs


def load_batch(model, size):
    return {name: value.numpy() for name, value in next(iter(load_pairs("synthetic", model, size))).items()}


def test_template_encoder_is_initialized_to_identity():
    model = tiny.create_model(template_encoder=True)
    pairs = load_batch(model, 2)
    template_levels, features = model.extract_features(pairs["template"]), model.extract_features(pairs["search"])
    template, _ = model.encode_template(template_levels, pairs["template_affine"])
    expected = model.fusion(features, [model.necks[0].sample_features(template_levels[0], pairs["template_affine"])])
    np.testing.assert_allclose(model.fuse_features(features, template, Memory([])), expected, atol=2e-3)


def test_template_encoder_of_default_preset_segments_and_weights_target(default_model):
    pairs = load_batch(default_model, 64)
    template, logits = default_model.encode_template(
        default_model.extract_features(pairs["template"]), pairs["template_affine"]
    )
    points = ENCODER_GRID.reshape(9, 9, 2)[1:-1, 1:-1].reshape(-1, 2)
    cells = (np.asarray(tftrack.geometry.transform(pairs["template_affine"], points)) / 4).astype(int)
    cells = cells.clip(0, pairs["template_mask"].shape[1] - 1)
    is_target = pairs["template_mask"][np.arange(64)[:, None], cells[..., 1], cells[..., 0]] > 0.5

    def measure_effect_size(values):
        values = values - values.mean(0)  # Removes what the position in the box alone predicts.
        return (values[is_target].mean() - values[~is_target].mean()) / values.std()

    assert measure_effect_size(np.reshape(logits, (64, 9, 9))[:, 1:-1, 1:-1].reshape(64, -1)) > 0.3
    assert measure_effect_size(np.asarray(template.template_weights[0])[..., 0]) > 0.1
