import numpy as np
import pytest
import tiny

from tftrack.configs.model import ModelConfig
from tftrack.models.agrcnn.model import center_crop_pairs
from tftrack.training import PairConfig
from tftrack.training.data.generator import PairGenerator
from tftrack.training.data.sampling import WeightedSource


@pytest.mark.parametrize(("search_size", "expected"), [(144, 96), (150, 102), (104, 0), (80, 0)])
def test_small_search_size_differs_from_search_size_by_whole_cells(search_size, expected):
    model = tiny.create_model(backbone="tiny_two_levels", rectify=True, search_size=search_size, small_search_size=96)
    assert model.small_search_size == expected


def generate_batch(search_size):
    config = PairConfig(large_shift_probability=1, max_shift=1.4, absent_rate=0, full_rotation_probability=1)
    generator = PairGenerator([WeightedSource()], ModelConfig(80, search_size, rectify=True), config, (0,))
    return {name: value[None] for name, value in generator.generate_clip()[0].items()}


def test_center_crop_pairs_matches_pairs_generated_at_that_size():
    actual, expected = center_crop_pairs(generate_batch(144), 96), generate_batch(96)
    for name in ("affine", "prior", "box", "mask"):
        np.testing.assert_allclose(actual[name], expected[name], atol=0.1, err_msg=name)
    assert actual["search"].shape == (1, 96, 96, 3)


@pytest.mark.parametrize(("x", "present"), [(25, 1), (23, 0), (121, 0)])
def test_center_crop_pairs_marks_target_outside_as_absent(x, present):
    pair = generate_batch(144) | {"present": np.ones(1, "float32")}
    pair["affine"][..., 2] = x, 72
    assert center_crop_pairs(pair, 96)["present"] == present
