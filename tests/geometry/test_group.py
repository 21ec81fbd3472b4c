import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf

from tftrack import geometry

RNG = np.random.default_rng(0)
# Rotations of nearly ±π, with scale, shear and translation.
ROTATIONS = np.linspace(-2.9, 2.9, 60)[:, None] * [0, -1, 1, 0, 0, 0]
VELOCITIES = (ROTATIONS + RNG.normal(0, 1, (60, 6)) * [0.3, 0.05, 0.05, 0.3, 3, 3]).astype("float32")


def make_homogeneous(affine):
    return np.vstack([np.asarray(affine, float), [0, 0, 1]])


def compute_expected_exp(velocity):
    return scipy.linalg.expm(np.tensordot(np.asarray(velocity, float), geometry.GENERATORS, 1))


AFFINES = np.array([compute_expected_exp(velocity)[:2] for velocity in VELOCITIES], "float32")


def test_generators_match_equation_3():
    assert [tuple(np.argwhere(g)[0]) for g in geometry.GENERATORS] == [(0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (1, 2)]


def test_exp_matches_scipy_up_to_two_rotations():
    velocities = np.concatenate([VELOCITIES, VELOCITIES * 1e-4, [[0, -4 * np.pi, 4 * np.pi, 0, 1, 2]]])
    expected = [compute_expected_exp(velocity)[:2] for velocity in velocities]
    np.testing.assert_allclose(geometry.exp(velocities.astype("float32")), expected, atol=5e-5, rtol=1e-5)


@pytest.mark.parametrize("scale", [1, 0.1, 0.03, 1e-3])
def test_log_inverts_exp(scale):
    affines = np.array([compute_expected_exp(scale * velocity)[:2] for velocity in VELOCITIES], "float32")
    np.testing.assert_allclose(geometry.log(affines), scale * VELOCITIES, atol=1e-4)


@pytest.mark.parametrize("linear", [[[1, 2], [0, 1]], [[40, 0], [0, 0.1]], [[300, 20], [5, 100]], [[0, -9], [0.2, 0]]])
def test_log_matches_scipy_for_shears_and_pixel_boxes(linear):
    affine = np.column_stack([linear, [30, -20]]).astype("float32")
    expected = np.tensordot(geometry.GENERATORS, scipy.linalg.logm(make_homogeneous(affine)).real)
    np.testing.assert_allclose(geometry.log(affine), expected, atol=1e-3, rtol=1e-4)


def test_log_handles_rotation_by_pi():
    half_turn = np.array([[-2, 0, 3], [0, -2, 1]], "float32")
    np.testing.assert_allclose(geometry.exp(geometry.log(half_turn)), half_turn, atol=1e-4)


@pytest.mark.parametrize("linear", [[[-2, 0], [0, -1]], [[-1, 1], [0, -1]], [[1, 0], [0, -1]], [[0, 0], [0, 0]]])
def test_log_is_finite_outside_domain(linear):
    assert np.isfinite(geometry.log(np.column_stack([linear, [1, 2]]).astype("float32"))).all()


def test_compose_and_inverse_match_matrices():
    a, b = AFFINES[:30], AFFINES[30:]
    np.testing.assert_allclose(
        geometry.compose(a, b),
        [(make_homogeneous(x) @ make_homogeneous(y))[:2] for x, y in zip(a, b, strict=True)],
        atol=1e-5,
    )
    np.testing.assert_allclose(geometry.inverse(a), [np.linalg.inv(make_homogeneous(x))[:2] for x in a], atol=1e-5)


def test_distance_matches_equation_4():
    x, y = AFFINES[20], AFFINES[35]
    expected = np.linalg.norm(scipy.linalg.logm(make_homogeneous(y) @ np.linalg.inv(make_homogeneous(x))))
    assert float(geometry.distance(x, y)) == pytest.approx(expected, rel=1e-4)


def test_distance_in_own_frame_ignores_origin():
    x, y, translation = AFFINES[20], AFFINES[35], np.array([[1, 0, 500], [0, 1, -300]], "float32")
    translated_distance = geometry.distance(
        geometry.compose(translation, x), geometry.compose(translation, y), own_frame=True
    )
    assert float(translated_distance) == pytest.approx(float(geometry.distance(x, y, own_frame=True)), rel=1e-3)


def test_mean_handles_angle_wraparound():
    def make_rotated_affine(degrees):
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return [[40 * cos, -20 * sin, 900], [40 * sin, 20 * cos, 500]]

    mean = geometry.mean(
        np.array([make_rotated_affine(150), make_rotated_affine(-170)], "float32"), np.array([1, 3], "float32")
    )
    np.testing.assert_allclose(mean, make_rotated_affine(180), atol=1e-2)


def test_mean_has_zero_residual_velocity():
    affines = AFFINES[24:36]
    mean = np.linalg.inv(make_homogeneous(geometry.mean(affines, iterations=10)))
    np.testing.assert_allclose(sum(scipy.linalg.logm(mean @ make_homogeneous(x)) for x in affines), 0, atol=1e-3)


def test_gradients_are_correct_at_identity():
    zero = tf.zeros(6)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(zero)
        identity = geometry.exp(zero)
        recovered_velocity = geometry.log(identity)
        distance_plus_mean = geometry.distance(identity, identity) + tf.reduce_sum(
            geometry.mean(identity[None], iterations=1)
        )
    np.testing.assert_allclose(
        [tape.gradient(recovered_velocity, zero, tf.constant(row)) for row in np.eye(6, dtype="f")],
        np.eye(6),
        atol=1e-5,
    )
    assert np.isfinite(tape.gradient(distance_plus_mean, zero)).all()
