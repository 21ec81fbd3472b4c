"""Generates labeled pairs: samples a short clip, and crops its frames as a tracker would."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tftrack.regions import polygon_to_box
from tftrack.regions.crop_geometry import CropConfig
from tftrack.training.data import affines, texture
from tftrack.training.data.compositor import Canvas
from tftrack.training.data.config import PairConfig
from tftrack.training.data.photometric import PhotometricAugmenter
from tftrack.training.data.sampling import Sample, SampleBuffer, WeightedSource
from tftrack.training.data.scenes import WHOLE_OBJECT_RADIUS, Scene, SceneSampler, sample_distractor_pose

#: One pair, or a batch of them, with the keys that `TrackingModel` documents.
Pair = dict[str, np.ndarray]

# Appearance.
_AUGMENT_TEMPLATE_PROBABILITY = 0.5  # Texture augmentation applies to the template, and not to the search frames.
_TEMPLATE_BLUR_PROBABILITY = 0.04
_SEARCH_BLUR_PROBABILITY = 0.2
_BLANK_PROBABILITY = 0.005
_REAL_AUGMENTATION_STRENGTH = 0.5  # Of a scene that is shown as recorded.

# Errors of the initial box, the prior and the memory.
_LARGE_JITTER_PROBABILITY = 0.3
_SMALL_ROTATION_PROBABILITY, _SMALL_ROTATION_FACTOR = 0.4, 0.35  # The prior is about as well aligned as in tracking.
_BOX_JITTER_SPREADS, _BOX_JITTER_PROBABILITIES = (0.2, 1.0, 1.6), (0.45, 0.4, 0.15)
_SHRINKING_DRIFT_PROBABILITY = 0.7
_MEMORY_ON_DISTRACTOR_PROBABILITY = 0.04
_ABSENT_MEMORY_PROBABILITY = 0.3  # A memory frame without the target is kept. Trackers rarely store such frames.

_MIN_VISIBILITY = 0.3
_CLIP_ID_COUNT = 2**20  # Sample IDs must be exact in float32.
_VELOCITY_CORRELATION = 0.7


class PairGenerator:
    """Generates an infinite stream of pairs, which `seed` determines. `on_skip` is that of `SampleBuffer`."""

    def __init__(
        self,
        sources: Sequence[WeightedSource],
        crop_config: CropConfig,
        config: PairConfig,
        seed: Sequence[int],
        on_skip: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.crop_config, self.config, self.rng = crop_config, config, np.random.default_rng(seed)
        target_size = crop_config.target_size if crop_config.rectify else crop_config.template_size / 2
        self.buffer = SampleBuffer(sources, 1.3 * target_size, config, self.rng, on_skip)
        self.augmenter = PhotometricAugmenter(self.rng)

    def generate_batches(self, batch_size: int) -> Iterator[Pair]:
        stream = itertools.chain.from_iterable(iter(self.generate_clip, None))
        while True:
            pairs = list(itertools.islice(stream, batch_size))
            yield {name: np.stack([pair[name] for pair in pairs]) for name in pairs[0]}

    def generate_clip(self) -> list[Pair]:
        """Returns one pair or, with `memory_frame_probability`, two that may be each other's memory frame."""
        rng, config, index = self.rng, self.config, self.buffer.sample_index()
        sample, has_two_frames = self.buffer.samples[index], config.memory_frame_probability > 0
        # Of two frames, only the second can lack the target.
        absent = rng.random() < config.absent_rate * (2 if has_two_frames else 1)
        sampler = SceneSampler(self.buffer, index, config, absent, rng)
        template, search, next_search = self._augment_texture(sample) if sampler.is_still else sample
        can_share = not sampler.is_real and template.has_mask and search.has_mask
        is_shared = can_share and rng.random() < config.shared_background_probability
        shared = sampler.sample_shared_scene(template) if is_shared else None
        scenes = [sampler.sample_search_scene(search, absent and not has_two_frames, shared)]
        use_memory = rng.random() < config.memory_frame_probability
        if has_two_frames:
            scenes.append(sampler.sample_next_scene(scenes[0], next_search, absent))
        can_replace_template = use_memory and not absent and not template.rigid
        if can_replace_template and rng.random() < config.texture_augmentation_probability / 4:
            template = texture.match_mean_color(self.buffer.sample_similar(index, 1)[0], template)

        # Users draw boxes loosely or tightly, and the tracker must keep the margin of the initial box.
        spread = rng.choice(_BOX_JITTER_SPREADS, p=_BOX_JITTER_PROBABILITIES)
        box_jitter = affines.make_matrix(*np.exp(spread * rng.normal(0.01, 0.07, 2)), *rng.normal(0, 0.02 * spread, 2))
        box_jitter = np.eye(3) if template.rigid else box_jitter
        drift = self._sample_box_drift()
        self.augmenter.resample_parameters(_REAL_AUGMENTATION_STRENGTH if sampler.is_real else 1.0)
        pairs = []
        for scene in scenes:
            prior = self._sample_prior(scene, scene.target.pose @ box_jitter @ drift)
            template_scene = sampler.sample_template_scene(template, scene, shared)
            pairs.append(self._render_pair(template_scene, scene, prior, box_jitter, drift))
        if rng.random() < _BLANK_PROBABILITY:
            self._erase_crops(pairs)
        if has_two_frames:
            self._link_memory_frames(pairs, use_memory)
        return pairs

    def _erase_crops(self, pairs: list[Pair]) -> None:
        """Replaces all crops by one color: a box on a surface without texture has no target."""
        color = self.rng.uniform(0, 255, 3)
        for pair in pairs:
            for name in ("template", "search"):
                pair[name] = self.augmenter.augment_crop(np.full(pair[name].shape, color, np.uint8), 0.0)
            for name in ("present", "mask", "template_mask"):
                pair[name] = np.zeros_like(pair[name])

    def _augment_texture(self, still: Sample) -> Sample:
        patch, rng = still.template, self.rng
        if not patch.has_mask or patch.rigid or rng.random() >= self.config.texture_augmentation_probability:
            return still
        warped = texture.warp_texture(patch, rng)
        # On a part of an object, the warped texture ends at the box, which would reveal the label in a search crop.
        if patch.alpha_radius > WHOLE_OBJECT_RADIUS or rng.random() < _AUGMENT_TEMPLATE_PROBABILITY:
            return still._replace(template=warped)
        return Sample(patch, warped, warped)

    def _render_pair(
        self, template_scene: Scene, scene: Scene, prior: np.ndarray, box_jitter: np.ndarray, drift: np.ndarray
    ) -> Pair:
        """Renders both crops and computes their labels. `box_jitter` and `drift` are in the target's coordinates."""
        template_pose, pose = template_scene.target.pose @ box_jitter, scene.target.pose @ box_jitter
        template = self._render_crop(template_scene, template_pose, self.crop_config.template_size)
        search = self._render_crop(scene, prior, self.crop_config.search_size)
        affine, template_mask, mask = search.to_crop @ pose, template.mask, search.mask
        view = search.to_scene[:2, :2] * affines.compute_size(search.to_crop)
        is_inside = all(0 < coordinate < search.size for coordinate in affine[:2, 2])
        labels = {
            "template_affine": (template.to_crop @ template_pose)[:2],
            "affine": affine[:2],
            "prior": (search.to_crop @ prior)[:2],
            "view": view,
            "box": polygon_to_box(affines.transform_points(affine, _get_outline(scene)) @ view.T),
            "present": is_inside and search.visibility > _MIN_VISIBILITY,
            "template_mask": template_mask if template_scene.target.patch.has_mask else np.full_like(template_mask, -1),
            "mask": mask if scene.target.patch.has_mask or scene.absent else np.full_like(mask, -1),
        }
        if self.config.history:
            labels["history"] = sample_history(
                labels["prior"], labels["affine"], self.config.history, self.config.shift, self.rng
            )
        if self.config.memory_frame_probability:
            labels["memory_affine"] = (search.to_crop @ self._sample_memory_pose(scene, pose @ drift))[:2]
        return {
            "template": self.augmenter.augment_crop(template.image, _TEMPLATE_BLUR_PROBABILITY),
            "search": self.augmenter.augment_crop(search.image, _SEARCH_BLUR_PROBABILITY),
            **{name: np.asarray(value, np.float32) for name, value in labels.items()},
        }

    def _render_crop(self, scene: Scene, pose: np.ndarray, size: int) -> Canvas:
        return Canvas(scene.layers, affines.to_homogeneous(self.crop_config.window(pose[:2], size)), size)

    def _sample_prior(self, scene: Scene, pose: np.ndarray) -> np.ndarray:
        """Samples the previous frame's box around `pose`."""
        rng, config = self.rng, self.config
        if config.upright_prior:
            # The bounding box of a rotated prior would be too large, and teach a tracker to shrink in every frame.
            pose = affines.fit_bounding_box(affines.transform_points(pose, _get_outline(scene)))
        # The jitter exceeds real motion: a network that can rely on its prior never corrects a drifted box.
        sigma = 1.0 if rng.random() < 1 - _LARGE_JITTER_PROBABILITY else 1.8
        scale, stretch, angle, shear = rng.normal(0, sigma, 4).clip((-3, -3, -4, -3), (3, 3, 4, 3)).tolist()
        log_scale, log_stretch = config.scale_jitter * scale, 0.8 * config.scale_jitter * stretch
        angle_sigma = 0.0 if config.upright_prior else math.radians(config.rotation_jitter)
        angle_sigma *= _SMALL_ROTATION_FACTOR if rng.random() < _SMALL_ROTATION_PROBABILITY else 1.0
        prior = (
            affines.make_matrix(shear=0.3 * angle_sigma * shear)
            @ affines.make_matrix(angle=angle_sigma * angle)
            @ pose
            @ affines.make_matrix(math.exp(log_scale + log_stretch), math.exp(log_scale - log_stretch))
        )
        if rng.random() < config.large_shift_probability:
            shift = rng.uniform(-config.max_shift, config.max_shift, 2)
        else:
            shift = rng.normal(0, config.shift, 2)
        # The shift is along the axes of the search crop.
        crop_axes = self.crop_config.window(prior[:2], 0)[:, :2]
        prior[:2, 2] = pose[:2, 2] + crop_axes @ shift * (affines.compute_size(prior) / affines.compute_size(crop_axes))
        return prior

    def _sample_box_drift(self) -> np.ndarray:
        """Samples an error, in the target's coordinates, that the prior and the memory box share."""
        rng, probability = self.rng, self.config.box_drift_probability
        if not probability or rng.random() >= probability:
            return np.eye(3)
        is_shrinking = rng.random() < _SHRINKING_DRIFT_PROBABILITY
        scales = np.exp(rng.uniform(-0.8, 0.1, 2) if is_shrinking else rng.uniform(-0.1, 0.6, 2))
        x, y = np.abs(1 - scales) * rng.uniform(-0.5, 0.5, 2)
        return affines.make_matrix(scales[0], scales[1], x, y, rng.normal(0, 0.25))

    def _sample_memory_pose(self, scene: Scene, pose: np.ndarray) -> np.ndarray:
        """Samples the box that a tracker would have stored: `pose` with accumulated error, or rarely a distractor."""
        rng = self.rng
        if rng.random() < _MEMORY_ON_DISTRACTOR_PROBABILITY:
            pose = sample_distractor_pose(scene.layers, pose, rng)
        errors = rng.normal(0, rng.choice([0.9, 1.5, 2.3]), 6) * (0.1, 0.09, 0.07, 0.07, 0.08, 0.04)
        log_scale, log_stretch, x, y, angle, shear = errors.tolist()
        width, height = math.exp(log_scale + log_stretch), math.exp(log_scale - log_stretch)
        return pose @ affines.make_matrix(width, height, x, y, angle, shear)

    def _link_memory_frames(self, pairs: list[Pair], use_memory: bool) -> None:
        """Numbers the two pairs of a clip 2n and 2n + 1, and makes each the other's memory frame if `use_memory`."""
        first_id = 2 * self.rng.integers(_CLIP_ID_COUNT)
        for offset, (pair, other) in enumerate([pairs, pairs[::-1]]):
            is_stored = other["present"] or pair["present"] and self.rng.random() < _ABSENT_MEMORY_PROBABILITY
            pair["sample_id"] = np.asarray(first_id + offset, np.float32)
            pair["memory_sample_id"] = np.asarray(first_id + 1 - offset if use_memory and is_stored else -1, np.float32)


def sample_history(
    prior: np.ndarray, affine: np.ndarray, length: int, sigma: float, rng: np.random.Generator
) -> np.ndarray:
    """Samples (length, 2, 3) previous affines, oldest first and ending in `prior`.

    Velocities form a stationary AR(1) series with standard deviation `sigma` in target sizes. Such a series is
    time-reversible, so it is sampled backward from the displacement between `prior` and `affine`.
    """
    noise_sigma = sigma * affines.compute_size(prior) * math.sqrt(1 - _VELOCITY_CORRELATION**2)
    history, velocity = [prior], affine[:, 2] - prior[:, 2]
    for _ in range(length - 1):
        velocity = _VELOCITY_CORRELATION * velocity + rng.normal(0, noise_sigma, 2)
        history.append(history[-1] - np.outer(velocity, (0, 0, 1)))
    return np.array(history[::-1])


def _get_outline(scene: Scene) -> np.ndarray:
    return (scene.target.deformation or scene.target.patch).outline
