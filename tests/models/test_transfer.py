import numpy as np
import tiny
from keras import ops

from tftrack.inference.network import Memory
from tftrack.models.transfer import HEAD_NAMES, freeze_all_but_head, transfer_weights

RNG = np.random.default_rng(0)


def create_random_model(**settings):
    model = tiny.create_model(backbone="tiny_two_levels", fine_features=True, **settings)
    model.build()
    for weight in model.trainable_weights:
        weight.assign(RNG.normal(0, 0.1, weight.shape))
    return model


def compare_weights(first, second):
    return [np.array_equal(*weights) for weights in zip(first.get_weights(), second.get_weights(), strict=True)]


def test_transfer_weights_copies_weights_of_equal_shape():
    source, model = create_random_model(dense_proposals=1), create_random_model(pools="2x2")
    transfer_weights(source, model)
    assert all(compare_weights(source.backbone, model.backbone) + compare_weights(source.fusion, model.fusion))
    assert compare_weights(source.roi_head, model.roi_head).count(False) == 1  # The kernel that reads the pools.


def test_transfer_weights_folds_dynamic_template_into_template():
    source, model = create_random_model(memory=True), create_random_model()
    transfer_weights(source, model)
    features = model.extract_features(np.random.default_rng(0).uniform(0, 255, (1, 72, 72, 3)))
    template, _ = model.encode_template(features, np.array([[[20, 0, 36], [0, 20, 36]]], "float32"))
    doubled = [ops.concatenate([level, level], 1) for level in template.template_features]
    readouts = [ops.zeros((1, level.shape[1] * level.shape[2], 6)) for level in features]
    expected = source.fusion(features, doubled, readouts)
    np.testing.assert_allclose(model.fuse_features(features, template, Memory([])), expected, atol=1e-5)


def test_head_only_transfer_trains_only_new_head():
    source, model = create_random_model(), create_random_model()
    transfer_weights(source, model, HEAD_NAMES)
    freeze_all_but_head(model)
    assert not any(compare_weights(source.roi_head, model.roi_head))
    assert [weight.path for weight in model.trainable_weights] == [weight.path for weight in model.roi_head.weights]
