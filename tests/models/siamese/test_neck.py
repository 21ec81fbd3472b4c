import numpy as np
import pytest
from keras import ops

from tftrack.models.siamese.neck import NormalizedConv, project_jointly, resample_features


@pytest.mark.parametrize("positions", [[1.0, 2.0, 3.0], [-0.5, 0.25, 2.5, 4.0, 4.5]])
def test_resample_features_interpolates_ramp_and_repeats_edge(positions):
    ramp = np.stack(np.meshgrid(np.arange(5.0), np.arange(5.0)), -1).astype("float32")
    clipped = np.clip(positions, 0, 4)
    expected = np.stack(np.meshgrid(clipped, clipped), -1)
    actual = resample_features(ops.convert_to_tensor([ramp, 2 * ramp]), np.array(positions))
    np.testing.assert_allclose(actual, [expected, 2 * expected], atol=1e-6)


def test_project_jointly_matches_inference_for_crops_with_different_statistics():
    rng, neck = np.random.default_rng(0), NormalizedConv(4, relu=False)
    neck.norm.momentum = 0.0  # The moving averages equal the last batch's statistics.
    maps = [rng.normal(3, 1, (8, 3, 3, 2)).astype("float32"), rng.normal(-1, 2, (8, 7, 7, 2)).astype("float32")]
    training_outputs = project_jointly(neck, maps, training=True)
    for actual, expected in zip(project_jointly(neck, maps, training=False), training_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
