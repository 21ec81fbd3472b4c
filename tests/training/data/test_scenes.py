import cv2
import numpy as np
import pytest

from tftrack.regions import box_to_polygon
from tftrack.training.data import affines, patches, texture
from tftrack.training.data.compositor import Canvas, TargetInContext
from tftrack.training.data.config import PairConfig
from tftrack.training.data.deformation import Deformation
from tftrack.training.data.sampling import Sample, SampleBuffer, WeightedSource
from tftrack.training.data.scenes import SceneSampler


@pytest.fixture
def buffer():
    return SampleBuffer([WeightedSource()], 60, PairConfig(), np.random.default_rng(0))


def render_layers(layers):
    return Canvas(layers, affines.make_matrix(1 / 30, 1 / 30, -1.5, -1.5), 90).image.astype(int)


def test_shared_scene_removes_target_from_original_background(buffer):
    mask = np.pad(np.ones((30, 30), bool), 45)
    image = np.uint8(np.where(mask[..., None], (255, 0, 0), buffer.rng.integers(0, 256, (120, 120, 1)) * (0, 1, 0)))
    patch = patches.extract_patch(image, mask, box_to_polygon((45, 45, 30, 30)), 60)
    sampler = SceneSampler(buffer, 0, PairConfig(), False, buffer.rng)
    backgrounds = [sampler.sample_shared_scene(patch).background[0] for _ in range(20)]
    originals = [render_layers([layer]) for layer in backgrounds if layer.patch.affine is patch.affine]
    assert len(originals) > 5
    assert all(not crop[..., 0].any() and crop[35:55, 35:55, 1].std() > 30 for crop in originals)


def test_shared_scene_moves_rigidly_and_sometimes_occludes_template(buffer):
    occluded_count = 0
    for index, (patch, *_) in [*enumerate(buffer.samples)] * 2:
        sampler = SceneSampler(buffer, index, PairConfig(), False, buffer.rng)
        shared = sampler.sample_shared_scene(patch)
        search = sampler.sample_search_scene(patch, absent=False, shared=shared)
        # The search scene appends its own distractors and occluders to the shared layers.
        layer_pairs = [
            *zip(shared.background, search.background, strict=False),
            *zip(shared.foreground, search.foreground, strict=False),
        ]
        motions = [moved.pose @ np.linalg.inv(layer.pose) for layer, moved in layer_pairs]
        assert np.allclose(motions, motions[0]) and not np.allclose(motions[0], np.eye(3))
        difference = render_layers(shared.layers) != render_layers([*shared.background, shared.target])
        occluded_count += difference[35:55, 35:55].any()
    assert 2 < occluded_count < 16


@pytest.mark.parametrize("absent", [False, True])
def test_real_scene_keeps_recorded_background_unless_absent(buffer, absent):
    config, (template, *_), (search, *_) = PairConfig(real_scene_probability=1), *buffer.samples[:2]
    buffer.samples[0] = Sample(template, search, search)
    for _ in range(20):
        sampler = SceneSampler(buffer, 0, config, absent, buffer.rng)
        scenes = [sampler.sample_search_scene(search, False, None)]
        scenes += [sampler.sample_next_scene(scenes[0], search, absent)]
        if absent:
            assert not sampler.is_real and scenes[1].background
        else:
            scenes += [sampler.sample_template_scene(template, scenes[0], None)]
            assert all(isinstance(scene.target, TargetInContext) and not scene.background for scene in scenes)
            assert all(scene.target.deformation is None for scene in scenes)


@pytest.mark.parametrize("semi_axes, expected_degrees", [((40, 10), 30), ((40, 36), 0)])
def test_sample_track_patches_rotates_box_of_elongated_mask(buffer, semi_axes, expected_degrees):
    masks = [
        cv2.ellipse(np.zeros((120, 120), np.uint8), (60, 60), semi_axes, degrees, 0, 360, 1, cv2.FILLED).view(bool)
        for degrees in (10, 40)
    ]
    for _ in range(10):
        track = patches.sample_track_patches([np.zeros((120, 120, 3), np.uint8)] * 2, masks, 100, buffer.rng)
        first, second = (np.degrees(np.arctan2(patch.affine[1, 0], patch.affine[0, 0])) for patch in track)
        assert second - first == pytest.approx(expected_degrees, abs=1)


def test_deformation_maps_warped_outline_to_source(buffer):
    deformations = [Deformation.sample(sample.template, 0.1, False, buffer.rng) for sample in buffer.samples]
    assert any(deformation.bend for deformation in deformations)
    for deformation in deformations:
        actual = deformation.map_to_source(deformation.outline)
        np.testing.assert_allclose(actual, deformation.source_outline, atol=0.05)
        np.testing.assert_allclose(np.ptp(deformation.outline, axis=0), 1)


def test_warp_texture_changes_only_pixels_within_mask(buffer):
    changed_count = 0
    for patch, *_ in buffer.samples:
        changed = (texture.warp_texture(patch, buffer.rng).image != patch.image).any(-1)
        assert not changed[patch.image[..., 3] == 0].any()
        changed_count += changed.any()
    assert changed_count > 0.8 * len(buffer.samples)
