"""The affine group GA(2), on tensors.

An element is (..., 2, 3), `[[r1, r2, r5], [r3, r4, r6]]`. A velocity is (..., 6), coordinates over `GENERATORS`.
All functions compute in float32, or in float64 for float64 inputs.
"""

import math

import numpy as np
from keras import ops

from tftrack.geometry.tensors import Tensor, cast_to_float32, multiply_matrices, promote_dtypes
from tftrack.regions import UNIT_CORNERS

#: (6, 3, 3) basis of the Lie algebra, AGRCNN's equation 3.
GENERATORS = np.eye(9, dtype="float32")[[0, 1, 3, 4, 2, 5]].reshape(6, 3, 3)
#: Broadcasts a (..., 2, 1) translation to an affine whose linear part is zero.
TRANSLATION_COLUMN = np.array([0, 0, 1], "float32")

_EYE = np.eye(2, dtype="float32")
_HALF_TURN_GENERATOR = np.array([[0, -math.pi], [math.pi, 0]], "float32")
_EPSILON = 1e-20
_MAX_SERIES_NORM = 0.5  # Up to this norm, `_integrate_exp` sums its series without scaling.


def determinant(affine: Tensor) -> Tensor:
    """Returns the (...) signed areas of affines or of (..., 2, 2) matrices."""
    return ops.sum(_compute_determinant(affine), (-2, -1))


def make_affine(linear: Tensor, translation: Tensor) -> Tensor:
    """Joins (..., 2, 2) linear parts and (..., 2) translations into (..., 2, 3) affines."""
    return ops.concatenate([linear, ops.expand_dims(translation, -1)], -1)


def compose(a: Tensor, b: Tensor) -> Tensor:
    """Returns AB, the affine that applies `b` and then `a`."""
    a, b = promote_dtypes(a, b)
    return multiply_matrices(a[..., :2], b) + a[..., 2:] * TRANSLATION_COLUMN


def invert_linear(matrix: Tensor) -> Tensor:
    """Inverts (..., 2, 2) matrices. The result is finite for a singular matrix."""
    area = _compute_determinant(matrix)
    trace = matrix[..., :1, :1] + matrix[..., 1:, 1:]
    return (trace * _EYE - matrix) * (area / ops.maximum(area * area, 1e-18))


def inverse(affine: Tensor) -> Tensor:
    """Returns the inverse affine. The result is finite, but meaningless, for a singular affine."""
    affine = cast_to_float32(affine)
    linear = invert_linear(affine[..., :2])
    return ops.concatenate([linear, -multiply_matrices(linear, affine[..., 2:])], -1)


def between(x: Tensor, y: Tensor) -> Tensor:
    """Returns X⁻¹Y, `y` in the coordinates of `x`. Centers are subtracted first, for precision far from the origin."""
    x, y = promote_dtypes(x, y)
    return multiply_matrices(invert_linear(x[..., :2]), y - x[..., 2:] * TRANSLATION_COLUMN)


def transform(affine: Tensor, points: Tensor) -> Tensor:
    """Applies (..., 2, 3) affines to (..., n, 2) points."""
    affine = cast_to_float32(affine)
    points = ops.cast(points, affine.dtype)
    columns = ops.swapaxes(affine, -1, -2)
    return multiply_matrices(points, columns[..., :2, :]) + columns[..., 2:, :]


def corners(affine: Tensor) -> Tensor:
    """Returns the (..., 4, 2) polygons of affines."""
    return transform(affine, UNIT_CORNERS)


def exp(velocity: Tensor, *, max_norm: float = 16.0) -> Tensor:
    """Maps velocities to (..., 2, 3) affines by the matrix exponential.

    Args:
        velocity: (..., 6) coordinates over `GENERATORS`.
        max_norm: the largest rotation in radians, or log scale, that is accurate to 1e-5. Smaller is faster.
    """
    velocity = cast_to_float32(velocity)
    generator = ops.concatenate([ops.expand_dims(row, -2) for row in (velocity[..., :2], velocity[..., 2:4])], -2)
    displacement = multiply_matrices(_integrate_exp(generator, max_norm), make_affine(generator, velocity[..., 4:]))
    return displacement + np.eye(2, 3, dtype="float32")


def log(affine: Tensor, *, max_norm: float = 16.0) -> Tensor:
    """Returns the (..., 6) principal logarithm: `exp(log(x))` is `x`, and the rotation is between -π and π.

    Its domain is the affines with no eigenvalue on the closed negative real axis. Outside it the result is finite.
    With two negative eigenvalues, as in diag(-2, -1), it is a rotation by π plus the logarithm of the negated matrix,
    which is exact for a uniform scale. For a reflection or a singular affine it is meaningless.
    """
    affine = cast_to_float32(affine)
    generator = _log_linear(affine[..., :2])
    translation = multiply_matrices(invert_linear(_integrate_exp(generator, max_norm)), affine[..., 2:])
    return ops.concatenate([generator[..., 0, :], generator[..., 1, :], translation[..., 0]], -1)


def step(affine: Tensor, velocity: Tensor, *, max_norm: float = 16.0) -> Tensor:
    """Moves affines along the manifold, in their local coordinates: S·exp(v), AGRCNN's equation 6."""
    return compose(affine, exp(velocity, max_norm=max_norm))


def motion(start: Tensor, end: Tensor, *, max_norm: float = 16.0) -> Tensor:
    """Returns log(X⁻¹Y), the velocity with which `step` moves `start` to `end`."""
    return log(between(start, end), max_norm=max_norm)


def distance(x: Tensor, y: Tensor, *, own_frame: bool = False) -> Tensor:
    """Returns the (...) Riemannian distance ‖log(YX⁻¹)‖, AGRCNN's equation 4.

    That formula depends on the origin of the image. `own_frame` gives ‖log(X⁻¹Y)‖, which does not.
    """
    velocity = motion(x, y) if own_frame else log(compose(y, inverse(x)))
    return ops.sqrt(ops.sum(velocity * velocity, -1) + _EPSILON)


def mean(
    affines: Tensor,
    weights: Tensor | None = None,
    *,
    start: Tensor | None = None,
    iterations: int = 5,
    max_norm: float = 16.0,
) -> Tensor:
    """Returns the intrinsic mean. AGRCNN's equation 5 holds near the identity, so it is iterated around the estimate.

    Args:
        affines: (..., n, 2, 3).
        weights: (..., n), non-negative; uniform by default.
        start: (..., 2, 3) initial estimate; the first affine by default.
        iterations: the number of updates of the estimate.
        max_norm: see `exp`.
    """
    affines = cast_to_float32(affines)
    weights = ops.ones_like(affines[..., 0, 0]) if weights is None else ops.cast(weights, affines.dtype)
    normalized_weights = (weights / ops.maximum(ops.sum(weights, -1, keepdims=True), _EPSILON))[..., None]
    estimate = affines[..., 0, :, :] if start is None else start
    for _ in range(iterations):
        velocities = motion(estimate[..., None, :, :], affines, max_norm=max_norm)
        estimate = step(estimate, ops.sum(normalized_weights * velocities, -2), max_norm=max_norm)
    return estimate


def _compute_determinant(matrix: Tensor) -> Tensor:
    """Returns the determinant with shape (..., 1, 1), which broadcasts against the matrix."""
    return matrix[..., :1, :1] * matrix[..., 1:, 1:2] - matrix[..., :1, 1:2] * matrix[..., 1:, :1]


def _integrate_exp(generator: Tensor, max_norm: float) -> Tensor:
    """Computes φ(A) = ∫₀¹ exp(sA) ds, so that exp(A) = I + φ(A)·A.

    The closed form divides by zero at every repeated or vanishing eigenvalue. A short series on A / 2ⁿ, doubled
    n times with φ(2A) = φ(A)(I + φ(A)·A / 2), is smooth everywhere.
    """
    doubling_count = max(0, math.ceil(math.log2(max_norm / _MAX_SERIES_NORM)))
    scaled = generator / 2**doubling_count
    series = scaled / 720 + _EYE / 120
    for factorial in (24, 6, 2, 1):
        series = multiply_matrices(scaled, series) + _EYE / factorial
    for _ in range(doubling_count):
        series = multiply_matrices(series, multiply_matrices(series, scaled) / 2 + _EYE)
        scaled = scaled * 2
    return series


def _log_linear(matrix: Tensor) -> Tensor:
    """Returns the logarithm of (..., 2, 2) matrices.

    A matrix with determinant 1 is cI + B with B² = δI. Its logarithm is B times a factor that depends only on c and δ.
    """
    scale = ops.sqrt(ops.maximum(ops.abs(_compute_determinant(matrix)), 1e-12))
    unit = matrix / scale
    c = (unit[..., :1, :1] + unit[..., 1:, 1:]) / 2
    traceless = unit - c * _EYE
    delta = -_compute_determinant(traceless)
    sign = ops.where(c < 0, -ops.ones_like(c), ops.ones_like(c))

    root = ops.sqrt(ops.maximum(ops.abs(delta), 1e-12))
    is_rotation = delta < -1e-12
    closed_form = ops.where(is_rotation, ops.arctan2(root, c), sign * ops.log(root + ops.sqrt(root * root + 1))) / root
    use_series = ops.logical_and(ops.abs(delta) < 1e-2, ops.logical_or(c > 0, ops.logical_not(is_rotation)))
    factor = ops.where(use_series, sign * (1 + delta * (delta * 0.075 - 1 / 6)), closed_form)
    is_outside_domain = ops.cast(ops.logical_and(c < 0, ops.logical_not(is_rotation)), c.dtype)
    return ops.log(scale) * _EYE + factor * traceless + is_outside_domain * _HALF_TURN_GENERATOR
