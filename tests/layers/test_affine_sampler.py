import numpy as np
import scipy.linalg

from tftrack import geometry
from tftrack.layers import AffineSampler

AFFINE = np.array([[[30, -10, 200], [15, 50, 100]]], "float32")


def test_affine_sampler_adds_scaled_unit_noise_to_momentum():
    scales, velocity = (0.1, 0.2, 0.1, 0.05, 0.4, 0.3), np.array([[0.1, 0, 0, 0, 0.5, -0.2]], "float32")
    samples = np.asarray(AffineSampler(50, momentum=0.8, scales=scales)(AFFINE, velocity))[0]
    start, *ends = (np.vstack([affine, [0, 0, 1]]) for affine in (AFFINE[0], *samples))
    steps = np.array(
        [np.tensordot(geometry.GENERATORS, scipy.linalg.logm(np.linalg.solve(start, end))) for end in ends]
    )
    noise = (steps - 0.8 * velocity) / scales
    np.testing.assert_allclose(np.linalg.norm(noise, axis=1), 1, atol=1e-3)
    np.testing.assert_allclose(noise.mean(0), 0, atol=0.2)


def test_affine_sampler_is_reproducible_by_seed():
    sampler, same_seed_sampler, other_seed_sampler = (AffineSampler(4, seed=seed) for seed in (1, 1, 2))
    first = sampler(AFFINE)
    np.testing.assert_array_equal(first, same_seed_sampler(AFFINE))
    assert not np.allclose(first, other_seed_sampler(AFFINE))
    assert not np.allclose(first, sampler(AFFINE))


def test_affine_sampler_indexes_noise_table_by_counter():
    sampler = AffineSampler(4)
    first, repeated, next_draw = (sampler(AFFINE, draw=np.array([draw])) for draw in (3, 3, 4))
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, next_draw)
