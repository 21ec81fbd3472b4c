"""Samples the layers that the compositor renders: the target, its background, distractors and occluders.

The target is at the origin, and the unit of length is its size, √(area).
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tftrack.training.data import affines, texture
from tftrack.training.data.compositor import (
    Background,
    Layer,
    PastedObject,
    PatchLayer,
    SolidOccluder,
    TargetInContext,
    TexturedOccluder,
)
from tftrack.training.data.config import PairConfig
from tftrack.training.data.deformation import Deformation
from tftrack.training.data.patches import ObjectPatch
from tftrack.training.data.photometric import sample_color_transform
from tftrack.training.data.sampling import SampleBuffer

#: A patch whose `alpha_radius` is below this is a whole object, not a part of one.
WHOLE_OBJECT_RADIUS = 0.8

# The target in a search frame.
_PASTE_TARGET_PROBABILITY = 0.8  # A masked target is pasted onto another background.
_UNDEFORMED_STILL_PROBABILITY = 0.2
_UNDEFORMED_VIDEO_PROBABILITY = 0.6
_MIRROR_TARGET_PROBABILITY = 0.15  # Of a deformed target.

# A scene that is shown as recorded.
_REAL_STILL_FACTOR = 0.3  # Scales `real_scene_probability` for stills.
_REAL_ROTATION_FACTOR = 0.4
_REAL_OCCLUDERS_PROBABILITY = 0.3

# Background and distractors.
_SIMILAR_BACKGROUND_PROBABILITY = 0.25
_DISTRACTOR_COUNT_PROBABILITIES = (0.25, 0.35, 0.25, 0.15)  # Of 0 to 3 similar objects.
_TARGET_COPY_PROBABILITY = 0.2  # A recolored, deformed copy of the target is a further distractor.
_MIRROR_TARGET_COPY_PROBABILITY = 0.5

# Occluders in a search frame.
_OBJECT_OCCLUDER_PROBABILITY = 0.27
_DISSIMILAR_OCCLUDER_PROBABILITY = 0.6  # That object is a random one, not a similar one.
_TEXTURED_OCCLUDER_PROBABILITY = 0.15
_POLE_PROBABILITY = 0.05
_FRAME_BORDER_PROBABILITY = 0.15

# The template frame.
_PASTE_TEMPLATE_PROBABILITY = 0.65  # If the search frame's target is pasted too.
_PASTE_TEMPLATE_ONLY_PROBABILITY = 0.4  # If it is not.
_TEMPLATE_DISTRACTOR_PROBABILITY = 0.3

# A background that the template and the search frames share.
_ORIGINAL_BACKGROUND_PROBABILITY = 0.6
_SHARED_DISTRACTOR_PROBABILITY = 0.3
_SHARED_POLE_PROBABILITY = 0.2
_NEAR_VERTICAL_POLE_PROBABILITY = 0.7
_SHARED_OCCLUDER_PROBABILITY = 0.15  # If there is no pole.

# The second search frame of a clip.
_BACKGROUND_CHANGE_PROBABILITY = 0.12
_ABSENT_EXTRA_DISTRACTORS_PROBABILITY = 0.5
_ABSENT_CENTER_ON_DISTRACTOR_PROBABILITY = 0.6


@dataclass(frozen=True)
class Scene:
    """One frame. An `absent` target is not rendered, but its pose still positions the crop."""

    background: Sequence[Layer]
    target: PatchLayer
    foreground: Sequence[Layer] = ()
    absent: bool = False

    @property
    def layers(self) -> list[Layer]:
        return [*self.background, *([] if self.absent else [self.target]), *self.foreground]


class SceneSampler:
    """Samples the scenes of one clip, whose target is the sample at `index` of `buffer`.

    Attributes:
        is_still: whether the template and the search frames show the same source frame.
        is_real: whether the target stays in its recorded background. A clip whose target is `absent` cannot.
    """

    def __init__(
        self, buffer: SampleBuffer, index: int, config: PairConfig, absent: bool, rng: np.random.Generator
    ) -> None:
        self.buffer, self.index, self.config, self.rng = buffer, index, config, rng
        self.is_still = buffer.samples[index].template is buffer.samples[index].search
        real_probability = config.real_scene_probability * (_REAL_STILL_FACTOR if self.is_still else 1)
        self.is_real = not absent and rng.random() < real_probability

    def sample_template_scene(self, patch: ObjectPatch, search_scene: Scene, shared: Scene | None) -> Scene:
        """Samples the template frame. It often has the search frame's background, which a model must not match."""
        rng = self.rng
        target = PastedObject(affines.normalize_affine(patch.affine), patch, is_target=True)
        if shared:
            return dataclasses.replace(shared, target=target)
        # Pasting only the template keeps a seamless search crop from implying the template's background.
        probability = _PASTE_TEMPLATE_PROBABILITY if search_scene.background else _PASTE_TEMPLATE_ONLY_PROBABILITY
        if self.is_real or not patch.has_mask or rng.random() > probability:
            return Scene([], TargetInContext(target.pose, patch))
        background = search_scene.background[0] if search_scene.background else self._sample_background()
        layers = [background.move(affines.make_matrix(1, 1, *rng.normal(0, rng.choice([0.15, 0.7]), 2)))]
        if rng.random() < _TEMPLATE_DISTRACTOR_PROBABILITY:
            layers.append(self._sample_adjacent_object(self.buffer.sample_other(self.index), target.pose, 0.5, 1.1))
        return Scene(layers, target)

    def sample_shared_scene(self, patch: ObjectPatch) -> Scene:
        """Samples a template frame whose background and foreground also appear in the search frames."""
        rng, pose = self.rng, affines.normalize_affine(patch.affine)
        is_whole_object = patch.alpha_radius < WHOLE_OBJECT_RADIUS and not patch.rigid
        if is_whole_object and rng.random() < _ORIGINAL_BACKGROUND_PROBABILITY:
            background: list[Layer] = [Background(pose, texture.remove_object(patch))]
        else:
            background = [self._sample_background()]
        if rng.random() < _SHARED_DISTRACTOR_PROBABILITY:
            background.append(self._sample_adjacent_object(self.buffer.sample_other(self.index), pose, 0.2, 0.9))
        foreground: list[Layer] = []
        if rng.random() < _SHARED_POLE_PROBABILITY:
            pole_texture = self._sample_background()
            angle = rng.normal(0, 0.25) if rng.random() < _NEAR_VERTICAL_POLE_PROBABILITY else rng.uniform(0, np.pi)
            pole = affines.make_matrix(rng.uniform(0.08, 0.35), 12, rng.normal(0, 0.22))
            foreground.append(TexturedOccluder(pose @ affines.make_matrix(angle=angle) @ pole, pole_texture))
        elif rng.random() < _SHARED_OCCLUDER_PROBABILITY:
            occluder = self.buffer.sample_other(self.index)
            if occluder.alpha_radius < WHOLE_OBJECT_RADIUS:
                foreground.append(self._sample_adjacent_object(occluder, pose, 0.5, 0.9))
        return Scene(background, PastedObject(pose, patch, is_target=True), foreground)

    def sample_search_scene(self, patch: ObjectPatch, absent: bool, shared: Scene | None) -> Scene:
        """Samples the first search frame."""
        rng = self.rng
        deformation = self._sample_deformation(patch, self.is_still)
        pose = self._sample_target_transform() @ _get_normalized_shape(patch, deformation)
        if self.is_real:
            foreground = self._sample_occluders(pose) if rng.random() < _REAL_OCCLUDERS_PROBABILITY else []
            return Scene([], TargetInContext(pose, patch, deformation), foreground)
        if not (absent or shared or patch.has_mask and rng.random() < _PASTE_TARGET_PROBABILITY):
            foreground = [*self._sample_distractors(pose, min_distance=0.9), *self._sample_occluders(pose)]
            return Scene([], TargetInContext(pose, patch, deformation), foreground)
        color_transform = sample_color_transform(rng.choice([0.02, 0.12]), rng)
        if shared:
            # The motion is often small, because a tracker drifts onto the background gradually.
            log_scale, x, y = rng.normal(0, rng.choice([0.12, 0.3, 0.6]), 3) * (0.2, 1, 0.8)
            motion = affines.make_matrix(math.exp(log_scale), math.exp(log_scale), x, y)
            background = [layer.move(motion) for layer in shared.background]
            foreground = [layer.move(motion) for layer in shared.foreground]
        else:
            background, foreground = [self._sample_background()], []
        background += self._sample_distractors(pose, min_distance=0.0 if absent else 0.45)
        target = PastedObject(pose, patch, deformation, color_transform, is_target=True)
        return Scene(background, target, foreground + self._sample_occluders(pose), absent)

    def sample_next_scene(self, scene: Scene, patch: ObjectPatch, absent: bool) -> Scene:
        """Advances `scene` by between one frame and a few seconds. `patch` is the target's new appearance."""
        rng, target = self.rng, scene.target
        time_step = math.exp(rng.uniform(-1.8, 0.9))
        log_stretch, angle, shear = rng.normal(0, math.sqrt(time_step), 3) * (0.05, 0.15, 0.03)
        motion = affines.make_matrix(math.exp(log_stretch), math.exp(-log_stretch), angle=angle, shear=shear)
        if patch is not target.patch or time_step > 1.8:
            deformation = self._sample_deformation(patch, is_still=patch is target.patch)
        else:
            deformation = target.deformation and target.deformation.perturb(0.08 * math.sqrt(time_step), rng)
        transform = motion @ target.pose @ affines.inverse(_get_normalized_shape(target.patch, target.deformation))
        pose = transform @ _get_normalized_shape(patch, deformation)

        background = [self._advance_layer(layer, time_step) for layer in scene.background]
        foreground = [self._advance_layer(layer, time_step) for layer in scene.foreground]
        if rng.random() < _BACKGROUND_CHANGE_PROBABILITY if background else absent:
            background[:1] = [self._sample_background()]
        if absent and rng.random() < _ABSENT_EXTRA_DISTRACTORS_PROBABILITY:
            background += self._sample_distractors(pose, min_distance=0.0)
        if absent and rng.random() < _ABSENT_CENTER_ON_DISTRACTOR_PROBABILITY:
            pose = sample_distractor_pose([*background, *foreground], pose, rng)
        target = dataclasses.replace(target, pose=pose, patch=patch, deformation=deformation)
        return Scene(background, target, foreground, absent)

    def _sample_target_transform(self) -> np.ndarray:
        """Samples the target's rotation, aspect change and shear relative to the template."""
        rng, config, factor = self.rng, self.config, _REAL_ROTATION_FACTOR if self.is_real else 1.0
        if rng.random() < factor * config.full_rotation_probability:
            angle, shear_sigma = rng.uniform(-math.pi, math.pi), 0.15
        else:
            angle, shear_sigma = rng.normal(0, math.radians(factor * config.rotation_jitter)), 0.04
        stretch = math.exp(rng.normal(0, rng.choice([0.05, 0.22])))
        return affines.make_matrix(stretch, 1 / stretch, angle=angle, shear=rng.normal(0, shear_sigma))

    def _sample_deformation(self, patch: ObjectPatch, is_still: bool) -> Deformation | None:
        rng = self.rng
        undeformed_probability = _UNDEFORMED_STILL_PROBABILITY if is_still else _UNDEFORMED_VIDEO_PROBABILITY
        is_undeformed = patch.rigid or self.is_real and not self.is_still or not self.config.deformation
        if is_undeformed or rng.random() < undeformed_probability:
            return None
        strength = self.config.deformation * rng.uniform(0.15, 1 if is_still else 0.5)
        return Deformation.sample(patch, strength, rng.random() < _MIRROR_TARGET_PROBABILITY, rng)

    def _sample_background(self) -> Background:
        is_similar = self.rng.random() < _SIMILAR_BACKGROUND_PROBABILITY
        patch = self.buffer.sample_similar(self.index, 1)[0] if is_similar else self.buffer.sample_other(self.index)
        return self._position_background(patch, math.exp(self.rng.uniform(0, 0.85)), offset_sigma=1.3)

    def _position_background(self, patch: ObjectPatch, scale: float, offset_sigma: float) -> Background:
        transform = affines.make_matrix(scale, scale, *self.rng.normal(0, offset_sigma, 2))
        return Background(transform @ affines.normalize_affine(patch.affine), patch)

    def _sample_distractors(self, pose: np.ndarray, min_distance: float) -> list[Layer]:
        """Samples other pasted objects, without which a network would learn to detect blending artifacts."""
        rng, target = self.rng, self.buffer.samples[self.index].template
        count = rng.choice(len(_DISTRACTOR_COUNT_PROBABILITIES), p=_DISTRACTOR_COUNT_PROBABILITIES)
        layers: list[Layer] = [
            PastedObject(
                self._sample_adjacent_pose(pose, min_distance, 2.0), patch, None, sample_color_transform(0.1, rng)
            )
            for patch in self.buffer.sample_similar(self.index, count)
            # Distant distractors are in the foreground, where the whole object around a part would hide the target.
            if min_distance < 0.9 or patch.alpha_radius < 1
        ]
        if target.has_mask and min_distance and rng.random() < _TARGET_COPY_PROBABILITY and target.alpha_radius < 1:
            deformation = Deformation.sample(target, 0.18, rng.random() < _MIRROR_TARGET_COPY_PROBABILITY, rng)
            color_transform = sample_color_transform(rng.choice([0.08, 0.2, 0.45]), rng)
            layers.append(
                PastedObject(self._sample_adjacent_pose(pose, 0.8, 1.7), target, deformation, color_transform)
            )
        return layers

    def _sample_occluders(self, pose: np.ndarray) -> list[Layer]:
        rng, buffer, layers = self.rng, self.buffer, list[Layer]()
        if rng.random() < _OBJECT_OCCLUDER_PROBABILITY:
            is_dissimilar = rng.random() < _DISSIMILAR_OCCLUDER_PROBABILITY
            patch = buffer.sample_other(self.index) if is_dissimilar else buffer.sample_similar(self.index, 1)[0]
            if patch.alpha_radius < 1.5:
                layers.append(self._sample_adjacent_object(patch, pose, 0.25, 0.9))
        if rng.random() < _TEXTURED_OCCLUDER_PROBABILITY:
            # This often hides the whole target but not its context, which a model must not take for the target.
            patch, scale = buffer.sample_other(self.index), rng.uniform(0.7, 3)
            region = self._sample_adjacent_pose(pose, 0.1, 1.2) @ affines.make_matrix(*rng.uniform(1.1, 2, 2))
            layers.append(TexturedOccluder(region, self._position_background(patch, scale, offset_sigma=1.5)))
        if rng.random() < _POLE_PROBABILITY:
            pole = affines.make_matrix(rng.uniform(0.08, 0.35), 12, rng.normal(0, 0.3), angle=rng.normal(0, 0.5))
            layers.append(SolidOccluder(pole, rng.uniform(0.2, 1.6)))
        if rng.random() < _FRAME_BORDER_PROBABILITY:
            rotation = affines.make_matrix(angle=rng.integers(4) * math.pi / 2)
            layers.append(SolidOccluder(rotation @ affines.make_matrix(12, 24, 6 + rng.uniform(0, 1.6))))
        return layers

    def _sample_adjacent_object(
        self, patch: ObjectPatch, pose: np.ndarray, min_distance: float, max_distance: float
    ) -> PastedObject:
        return PastedObject(self._sample_adjacent_pose(pose, min_distance, max_distance), patch)

    def _sample_adjacent_pose(self, pose: np.ndarray, min_distance: float, max_distance: float) -> np.ndarray:
        """Samples a pose of about the same shape, at a distance measured in the side lengths of `pose`."""
        rng = self.rng
        direction, distance = rng.uniform(0, 2 * math.pi), rng.uniform(min_distance, max_distance)
        x, y = distance * math.cos(direction), distance * math.sin(direction)
        width, height = np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.08, 2)).tolist()
        return pose @ affines.make_matrix(width, height, x, y, rng.normal(0, 0.08))

    def _advance_layer(self, layer: Layer, time_step: float) -> Layer:
        """Moves a layer relative to the target, by about a third of the target's size per unit of `time_step`."""
        log_scale, x, y, angle = (self.rng.normal(0, time_step, 4) * (0.03, 0.35, 0.2, 0.04)).tolist()
        return layer.move(affines.make_matrix(math.exp(log_scale), math.exp(log_scale), x, y, angle))


def sample_distractor_pose(layers: Sequence[Layer], default: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the pose of a random pasted object other than the target, or `default` if there is none."""
    poses = [layer.pose for layer in layers if isinstance(layer, PastedObject) and not layer.is_target]
    return poses[rng.integers(len(poses))] if poses else default


def _get_normalized_shape(patch: ObjectPatch, deformation: Deformation | None) -> np.ndarray:
    """Returns the pose of the deformed target at the origin, with area 1."""
    return affines.normalize_affine(patch.affine if deformation is None else patch.affine @ deformation.scaling)
