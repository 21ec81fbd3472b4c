import numpy as np
import pytest

from tftrack.configs import SiamRPNPPConfig
from tftrack.errors import InputError
from tftrack.models.siamese.heads import LightDepthwiseHead


def compute_kernel(box):
    head = LightDepthwiseHead(SiamRPNPPConfig(channels=9, light_head=True), 1)
    (kernel,) = head.compute_kernels([np.ones((1, 11, 11, 9), "float32")], np.array([box], "float32"))
    return np.array(kernel)[0]


def test_light_head_starts_with_one_part_per_channel():
    kernel = compute_kernel((0, 0, 11, 11))
    peaks = [np.unravel_index(kernel[..., channel].argmax(), (7, 7)) for channel in range(9)]
    assert peaks == [(row, column) for row in (1, 3, 5) for column in (1, 3, 5)]


def test_light_head_halves_kernel_outside_box():
    expected = np.full((7, 7), 0.5)
    expected[1:6, 2:5], expected[1:6, 5] = 1, 0.75
    actual = compute_kernel((4, 3, 3.5, 5)) / compute_kernel((0, 0, 11, 11))
    np.testing.assert_allclose(actual[..., 4], expected, atol=1e-5)


def test_light_head_requires_depthwise_correlation():
    with pytest.raises(InputError, match="got pixelwise"):
        SiamRPNPPConfig(light_head=True, correlation="pixelwise")
