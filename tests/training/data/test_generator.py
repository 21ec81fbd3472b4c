import dataclasses
import math

import cv2
import numpy as np
import pytest

from tftrack.errors import InputError
from tftrack.regions import affine_to_polygon, polygon_to_box
from tftrack.regions.crop_geometry import CropConfig
from tftrack.training.data.config import PairConfig
from tftrack.training.data.generator import PairGenerator, sample_history
from tftrack.training.data.sampling import WeightedSource

RECTIFIED, AXIS_ALIGNED = CropConfig(80, 160, rectify=True), CropConfig(63, 127)
NUMERIC_FIELDS = [field for field in dataclasses.fields(PairConfig) if field.type is not bool]


def generate_batch(crop_config=RECTIFIED, seed=0, batch_size=80, **settings):
    generator = PairGenerator([WeightedSource()], crop_config, PairConfig(**settings), (seed,))
    return next(generator.generate_batches(batch_size))


def extract_targets(crops, affines):
    """Returns the pixels within each affine, as standardized 16 × 16 gray images."""
    to_unit_square, flags = [[1 / 16, 0, -0.47], [0, 1 / 16, -0.47], [0, 0, 1]], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    gray = np.array(
        [
            cv2.warpAffine(cv2.blur(crop, (3, 3)), affine @ to_unit_square - [0, 0, 0.5], (16, 16), flags=flags)
            for crop, affine in zip(crops, affines, strict=True)
        ]
    ).mean(-1)
    return (gray - gray.mean((1, 2), keepdims=True)) / (gray.std((1, 2), keepdims=True) + 1e-6)


def compute_median_correlation(first, second):
    return np.median((first * second).mean((1, 2)))


@pytest.mark.parametrize("crop_config", [RECTIFIED, AXIS_ALIGNED])
def test_generator_affine_contains_template_target(crop_config):
    batch = generate_batch(crop_config, batch_size=200, deformation=0, absent_rate=0)
    templates = extract_targets(batch["template"], batch["template_affine"])
    at_label, at_prior = (
        compute_median_correlation(templates, extract_targets(batch["search"], batch[name]))
        for name in ("affine", "prior")
    )
    assert at_label > 0.5
    assert at_label > at_prior + 0.25


def test_generator_box_lies_within_bounding_box_of_rotated_affine():
    batch = generate_batch(full_rotation_probability=1, deformation=0)
    bounding_boxes = polygon_to_box(affine_to_polygon(batch["view"] @ batch["affine"]))
    size_ratios = batch["box"][:, 2:] / bounding_boxes[:, 2:]
    assert size_ratios.max() < 1.001
    assert 0.6 < np.median(size_ratios) < 0.9


def test_generator_absent_target_has_empty_mask():
    batch = generate_batch(absent_rate=1, batch_size=10)
    assert not batch["present"].any()
    assert not batch["mask"].any()


def test_generator_blank_pair_is_absent(monkeypatch):
    monkeypatch.setattr("tftrack.training.data.generator._BLANK_PROBABILITY", 1)
    batch = generate_batch(absent_rate=0, memory_frame_probability=1, batch_size=20)
    assert not any(batch[name].any() for name in ("present", "mask", "template_mask"))
    assert (batch["memory_sample_id"] == -1).all()
    assert np.median(batch["search"].std((1, 2))) < 5  # Only noise and shading remain.


def test_generator_memory_frame_shows_same_target():
    batch = generate_batch(memory_frame_probability=1, absent_rate=0, deformation=0)
    linked = np.flatnonzero(batch["memory_sample_id"] >= 0)
    assert len(linked) > 60
    np.testing.assert_array_equal(batch["memory_sample_id"][linked], batch["sample_id"][linked ^ 1])
    stored, labeled = (extract_targets(batch["search"], batch[name]) for name in ("memory_affine", "affine"))
    assert compute_median_correlation(stored[linked ^ 1], labeled[linked]) > 0.35
    assert compute_median_correlation(stored[linked - 2], labeled[linked]) < 0.15


def test_generator_is_deterministic_per_seed():
    first, repeated, other = (generate_batch(seed=seed, batch_size=3)["search"] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, repeated)
    assert (first != other).any()


@pytest.mark.parametrize("limit", ["minimum", "maximum"])
def test_generator_labels_are_finite_at_range_limits(limit):
    settings = {field.name: field.metadata[limit] for field in NUMERIC_FIELDS if math.isfinite(field.metadata[limit])}
    batch = generate_batch(**settings | {"absent_rate": 0})
    assert all(np.isfinite(values).all() for values in batch.values())
    assert (np.linalg.det(batch["prior"][..., :2]) > 0).all() and (np.linalg.det(batch["affine"][..., :2]) > 0).all()


@pytest.mark.parametrize("field", NUMERIC_FIELDS, ids=lambda field: field.name)
@pytest.mark.parametrize("value", [-1, math.nan])
def test_pair_config_rejects_invalid_value(field, value):
    with pytest.raises(InputError, match=f"{field.name} must be .*, got {value}"):
        PairConfig(**{field.name: value})


def test_sample_history_velocities_correlate_with_next_displacement():
    prior, rng = np.array([[50.0, 0, 80], [0, 50, 80]]), np.random.default_rng(0)
    shifts = rng.normal(0, 0.2 * 50, (1000, 2))
    histories = np.array([sample_history(prior, prior + np.outer(shift, (0, 0, 1)), 8, 0.2, rng) for shift in shifts])
    assert histories.shape == (1000, 8, 2, 3) and (histories[:, -1] == prior).all()
    velocities = np.diff(histories[..., 2], axis=1)
    assert velocities.std((0, 2)) == pytest.approx([10] * 7, rel=0.1)
    assert 0.6 < np.corrcoef(velocities[:, -1].ravel(), shifts.ravel())[0, 1] < 0.8
