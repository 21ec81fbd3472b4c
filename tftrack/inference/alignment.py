"""Refines a rigid target's affine by aligning its pixels with those of the first frame.

This is inverse compositional Lucas-Kanade (S. Baker and I. Matthews, 2004). Where it applies, it is more precise than
the network and cannot drift. Its weight against the network's estimate follows the correlation after alignment, and the
transition in either direction takes several frames, so that the center does not jump.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.configs.tracking import AlignmentConfig
from tftrack.geometry import Tensor
from tftrack.inference.predicates import greater_equal, lerp, logical_and, logical_or, modulo, run_if
from tftrack.inference.state import SearchPass

_GRID = 0.85 * geometry.make_unit_grid(12, 12)
_HOMOGENEOUS_GRID = np.column_stack([_GRID, np.ones(len(_GRID))]).astype("float32")
_GRADIENT_STEP = 0.04  # Half of the central difference's span, in side lengths of the target.
_DAMPING = 0.1  # Keeps the network's estimate along directions that the texture does not constrain.
_ITERATION_COUNT = 3
_MAX_CORRECTION = 0.25  # A larger change of any affine parameter counts as divergence.
_RETRY_INTERVAL = 8.0  # Frames between attempts after a failure.
_CORRELATION_RAMP = 0.1  # The weight falls from 1 to 0 over this range below `alignment_threshold`.
_MAX_WEIGHT_INCREASE = 0.15  # Per frame.
_OFFSET_RETENTION = 0.8  # Fraction of the last center offset that is kept in a frame without alignment.
_IDENTITY = np.eye(2, 3, dtype="float32")


class AlignmentState(NamedTuple):
    alignment_template: Tensor = None  # (1, N) standardized intensities on `_GRID`
    alignment_gradients: Tensor = None  # (1, 2, N)
    inverse_hessian: Tensor = None  # (1, 6, 6)
    alignment_weight: Tensor = None  # (1,) in [0, 1], in the last frame
    alignment_offset: Tensor = None  # (1, 2) from the network's center to the reported one, in frame pixels


def init(crop: Tensor, affine: Tensor) -> AlignmentState:
    """Precomputes the Gauss-Newton terms for a target at (1, 2, 3) `affine` in the template `crop`."""
    shifts = _GRADIENT_STEP * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]], "float32")
    points = geometry.transform(affine, np.concatenate(_GRID + shifts[:, None]))
    samples = ops.reshape(geometry.sample_scalar_map(_downsample_to_gray(crop), points / 2), (1, len(shifts), -1))
    template, gain = _standardize_samples(samples[:, 0])
    gradients = (samples[:, 1:3] - samples[:, 3:]) * gain / (2 * _GRADIENT_STEP)
    jacobian = ops.reshape(ops.expand_dims(gradients, 2) * _HOMOGENEOUS_GRID.T, (1, 6, -1))
    hessian = ops.matmul(jacobian, ops.swapaxes(jacobian, 1, 2)) + _DAMPING * np.eye(6, dtype="float32")
    return AlignmentState(template, gradients, _invert_matrix(hessian), ops.ones((1,)), ops.zeros((1, 2)))


def update(
    state: AlignmentState,
    crop_affine: Tensor,
    smoothed: Tensor,
    search: SearchPass,
    is_visible: Tensor,
    update_count: Tensor,
    config: AlignmentConfig,
) -> tuple[Tensor, AlignmentState]:
    """Returns the (1, 2, 3) blend of the `smoothed` and the aligned affine, in frame pixels, and the next state.

    Args:
        crop_affine: the network's estimate in crop pixels, from which alignment starts.
        is_visible: whether the crop contains the target.
    """

    def align_affine() -> tuple[Tensor, Tensor]:
        refined, correlation = refine_affine(state, search.crop, crop_affine)
        correction = ops.max(ops.abs(geometry.between(crop_affine, refined) - _IDENTITY), (1, 2))
        has_converged = greater_equal(_MAX_CORRECTION, correction)
        weight = ops.clip(1 + (correlation - config.alignment_threshold) / _CORRELATION_RAMP, 0.0, 1.0)
        weight = ops.minimum(weight, state.alignment_weight + _MAX_WEIGHT_INCREASE)
        return geometry.compose(search.window, refined), weight * has_converged

    is_active = greater_equal(state.alignment_weight, 1e-3)
    is_due = logical_or(is_active, greater_equal(0.0, modulo(update_count, _RETRY_INTERVAL)))
    should_align = logical_and(config.enable_alignment, is_visible, is_due)
    aligned, weight = run_if(should_align, align_affine, (smoothed, ops.zeros((1,))))
    offset = lerp(_OFFSET_RETENTION * state.alignment_offset, geometry.get_center(aligned - smoothed), weight)
    linear = lerp(smoothed, aligned, weight)[..., :2]
    affine = geometry.make_affine(linear, geometry.get_center(smoothed) + offset)
    return affine, state._replace(alignment_weight=weight, alignment_offset=offset)


def refine_affine(state: AlignmentState, crop: Tensor, affine: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the aligned (1, 2, 3) affine in `crop`, and its (1,) correlation with the template."""
    gray, refined = _downsample_to_gray(crop), affine
    for _ in range(_ITERATION_COUNT):
        samples, _ = _standardize_samples(geometry.sample_scalar_map(gray, geometry.transform(refined, _GRID) / 2))
        gradient = ops.matmul(state.alignment_gradients * (samples - state.alignment_template), _HOMOGENEOUS_GRID)
        increment = ops.reshape(ops.matmul(state.inverse_hessian, ops.reshape(gradient, (1, 6, 1))), (1, 2, 3))
        refined = geometry.compose(refined, _IDENTITY - increment)
    return refined, ops.sum(samples * state.alignment_template, -1)


def _downsample_to_gray(crop: Tensor) -> Tensor:
    """Returns a (1, H / 2, W / 2) image, which `_GRID` samples without aliasing."""
    _, height, width, _ = crop.shape
    # A convolution, because pooling and reducing over three channels are several times slower.
    gray = ops.conv(ops.cast(crop, "float32"), np.full((2, 2, 3, 1), 1 / 12, "float32"), 2)
    return ops.reshape(gray, (1, height // 2, width // 2))


def _standardize_samples(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Returns zero-mean samples of unit norm, and the gain applied. The norm of a flat patch stays near 0."""
    centered = samples - ops.mean(samples, -1, keepdims=True)
    gain = ops.rsqrt(ops.sum(centered * centered, -1, keepdims=True) + len(_GRID))
    return centered * gain, gain


def _invert_matrix(matrix: Tensor) -> Tensor:
    """Inverts a positive definite (1, n, n) matrix by Gauss-Jordan elimination: LiteRT and ONNX have no inverse."""
    size = matrix.shape[1]
    identity = np.eye(size, dtype="float32")[None]
    augmented = ops.concatenate([matrix, identity], -1)
    for pivot in range(size):
        row, column = augmented[:, pivot : pivot + 1], augmented[:, :, pivot : pivot + 1]
        augmented = augmented - (column - identity[:, :, pivot : pivot + 1]) * row / row[:, :, pivot : pivot + 1]
    return augmented[:, :, size:]
