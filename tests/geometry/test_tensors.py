import numpy as np
import pytest

from tftrack import geometry


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_l2_normalize_handles_large_and_zero_vectors(dtype):
    vectors = np.array([[3000, -4000], [0, 0]], dtype)
    np.testing.assert_allclose(geometry.l2_normalize(vectors), [[0.6, -0.8], [0, 0]], atol=1e-3)
