import itertools

import numpy as np
import pytest

from tftrack.regions import affine_to_polygon, polygon_to_box
from tftrack.regions.crop_geometry import CropConfig
from tftrack.training.data.config import PairConfig
from tftrack.training.data.generator import PairGenerator
from tftrack.training.data.replay import mirror_batch, recolor_batch, replay_batches
from tftrack.training.data.sampling import WeightedSource

TEMPLATE_SIZE, SEARCH_SIZE = 40, 72


@pytest.fixture(scope="module")
def batch():
    config = PairConfig(memory_frame_probability=1, history=3, full_rotation_probability=1)
    crop_config = CropConfig(TEMPLATE_SIZE, SEARCH_SIZE, rectify=True, target_size=24)
    return next(PairGenerator([WeightedSource()], crop_config, config, (0,)).generate_batches(8))


def test_mirror_batch_mirrors_crops_masks_and_corners(batch):
    mirrored = mirror_batch(batch)
    for name in ("template", "search", "template_mask", "mask"):
        np.testing.assert_array_equal(mirrored[name], batch[name][:, :, ::-1])
    for name in ("template_affine", "affine", "prior", "history", "memory_affine"):
        size = TEMPLATE_SIZE if name == "template_affine" else SEARCH_SIZE
        expected = (affine_to_polygon(batch[name]) * (-1, 1) + (size, 0))[..., [1, 0, 3, 2], :]
        np.testing.assert_allclose(affine_to_polygon(mirrored[name]), expected, atol=1e-4)
    for name in ("present", "sample_id", "memory_sample_id"):
        np.testing.assert_array_equal(mirrored[name], batch[name])


def test_mirror_batch_keeps_box_around_outline_in_mirrored_view(batch):
    outline = np.random.default_rng(0).uniform(10, 60, (8, 4, 2))
    in_view = outline @ batch["view"].swapaxes(1, 2)
    mirrored = mirror_batch(batch | {"box": polygon_to_box(in_view)})
    in_mirrored_view = (outline * (-1, 1) + (SEARCH_SIZE, 0)) @ mirrored["view"].swapaxes(1, 2)
    np.testing.assert_allclose(np.diff(in_mirrored_view, axis=1), np.diff(in_view, axis=1) * (-1, 1), atol=1e-4)
    np.testing.assert_allclose(mirrored["box"], polygon_to_box(in_mirrored_view), atol=1e-4)


def test_recolor_batch_shares_transform_within_clip(batch):
    uniform = batch | {name: np.full_like(batch[name], (60, 120, 180)) for name in ("template", "search")}
    recolored = recolor_batch(uniform, np.random.default_rng(0))
    colors = recolored["search"][:, 0, 0]
    np.testing.assert_array_equal(recolored["template"][:, 0, 0], colors)
    np.testing.assert_array_equal(colors[::2], colors[1::2])
    assert len(np.unique(colors, axis=0)) == 4
    assert (uniform["search"] == (60, 120, 180)).all()


@pytest.mark.parametrize("replay_count", [1, 2, 5])
def test_replay_batches_spaces_and_alternates_repetitions(batch, replay_count):
    numbered = (batch | {"number": number} for number in itertools.count())
    steps = list(itertools.islice(replay_batches(numbered, replay_count, np.random.default_rng(0)), 200))
    indices = [index for index, step in enumerate(steps) if step["number"] == 20]
    assert len(indices) == replay_count
    assert (np.diff(indices) >= 16).all()
    for repetition, index in enumerate(indices):
        expected = mirror_batch(batch) if repetition % 2 else batch
        np.testing.assert_array_equal(steps[index]["affine"], expected["affine"])
        assert np.array_equal(steps[index]["search"], expected["search"]) == (repetition == 0)
