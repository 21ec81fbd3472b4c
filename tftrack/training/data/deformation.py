"""Elastic warps that simulate articulation and out-of-plane rotation."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tftrack.training.data import affines
from tftrack.training.data.patches import ObjectPatch

_BEND_PROBABILITY = 0.4
_MAX_BEND = 0.45  # Rotates each end by about 50°.
_KERNEL_COUNT = 5


@dataclass(frozen=True)
class Deformation:
    """A Gaussian displacement field and a bend, rescaled so that the unit square still bounds the target.

    Attributes:
        source_outline: (n, 2) outline of the target before the warp.
        centers, displacements, sigmas: of the Gaussian kernels.
        axis_signs: (2,), with -1 for a mirrored axis.
        joint: (2,) center of the bend.
        bend: complex, of magnitude below 1. Directions from `joint` rotate toward its argument.
        side_lengths: (2,) width and height of the target, in which angles are measured.
    """

    source_outline: np.ndarray
    centers: np.ndarray
    displacements: np.ndarray
    sigmas: np.ndarray
    axis_signs: np.ndarray
    joint: np.ndarray
    bend: complex
    side_lengths: np.ndarray

    @classmethod
    def sample(cls, patch: ObjectPatch, strength: float, mirrored: bool, rng: np.random.Generator) -> Self:
        """Returns a random warp whose displacements have the standard deviation `strength`."""
        centers, sigmas = rng.uniform(-0.55, 0.55, (_KERNEL_COUNT, 2)), rng.uniform(0.22, 0.5, _KERNEL_COUNT)
        displacements = rng.normal(0, 1, (_KERNEL_COUNT, 2)).clip(-2, 2) * strength
        # A central, mostly horizontal kernel moves the interior but not the outline, as when a head turns.
        centers[0], displacements[0], sigmas[0] = 0, displacements[0] * (1.3, 0.6), 0.3
        side_lengths = affines.compute_side_lengths(patch.affine)
        # Objects bend across their longer axis. Without a mask, the background would bend too.
        magnitude = min(max(rng.normal(0, 1.6 * strength), -_MAX_BEND), _MAX_BEND) * (rng.random() < _BEND_PROBABILITY)
        bend = magnitude * patch.has_mask * (1 if side_lengths[1] > side_lengths[0] else 1j)
        axis_signs = np.array([-1.0 if mirrored else 1.0, 1.0])
        return cls(patch.outline, centers, displacements, sigmas, axis_signs, rng.normal(0, 0.1, 2), bend, side_lengths)

    def perturb(self, strength: float, rng: np.random.Generator) -> Self:
        """Returns a similar warp, for a nearby frame."""
        displacements = (1 - 2 * strength) * self.displacements + rng.normal(0, strength, self.displacements.shape)
        bend = self.bend * min(math.exp(rng.normal(0, 4 * strength)), 1.3)
        return dataclasses.replace(self, displacements=displacements, bend=bend)

    @property
    def outline(self) -> np.ndarray:
        """The warped outline, rescaled to the unit square."""
        return (self._warped_outline - self._bounding_box[:2, 2]) / self._bounding_box.diagonal()[:2]

    @property
    def scaling(self) -> np.ndarray:
        """The 3 × 3 scaling from the unit square to the bounding box of the warped outline."""
        return np.diag(self._bounding_box.diagonal())

    def map_to_source(self, points: np.ndarray) -> np.ndarray:
        """Maps (n, 2) points of the warped target to the undeformed target."""
        points = self._bend_points(affines.transform_points(self._bounding_box, points), -self.bend)
        return self._displace_points(points) * self.axis_signs

    @cached_property
    def _warped_outline(self) -> np.ndarray:
        # The field maps warped points to source points, so it is inverted by fixed-point iteration.
        points = source_points = self.source_outline * self.axis_signs
        for _ in range(5):
            points = points + 0.7 * (source_points - self._displace_points(points))
        return self._bend_points(points, self.bend)

    @cached_property
    def _bounding_box(self) -> np.ndarray:
        return affines.fit_bounding_box(self._warped_outline)

    def _displace_points(self, points: np.ndarray) -> np.ndarray:
        squared_distances = (points[:, :1] - self.centers[:, 0]) ** 2 + (points[:, 1:] - self.centers[:, 1]) ** 2
        return points + np.exp(squared_distances / (-2 * self.sigmas**2)) @ self.displacements

    def _bend_points(self, points: np.ndarray, bend: complex) -> np.ndarray:
        """Applies a Möbius map to the directions from `joint`. Its inverse is the same map with `-bend`."""
        if not bend:
            return points
        offsets = (points - self.joint) * self.side_lengths @ (1, 1j)
        directions = np.exp(1j * np.angle(offsets))
        offsets = np.abs(offsets) * (directions + bend) / (1 + np.conj(bend) * directions)
        return np.stack([offsets.real, offsets.imag], -1) / self.side_lengths + self.joint
