import cv2
import numpy as np
import pytest
from inference_inputs import make_affine, make_search, make_target, make_tensor
from numpy.lib.stride_tricks import sliding_window_view

from tftrack.inference import coarse_search

BOX, REGION, CROP_SIZE = (24, 24, 24, 12), (0, 0, 200, 100), 60
TEXTURE = np.random.default_rng(0).integers(0, 256, (6, 6, 3)).astype("float32")


@pytest.mark.parametrize("size", [32, 37])
def test_compute_concordance_matches_definition(size):
    image = np.random.default_rng(1).uniform(0, 255, (size, size, 3)).astype("float32")
    patches = sliding_window_view(image, TEXTURE.shape)[:, :, 0]
    means, template_mean = patches.mean((2, 3), keepdims=True), TEXTURE.mean((0, 1))
    covariance = ((patches - means) * (TEXTURE - template_mean)).mean((2, 3, 4))
    variances = patches.var((2, 3)).mean(-1) + TEXTURE.var((0, 1)).mean() + 20
    expected = 2 * covariance / (variances + np.square(means - template_mean).mean((2, 3, 4)))
    np.testing.assert_allclose(coarse_search.compute_concordance(image[None], TEXTURE[None])[0], expected, atol=1e-4)


def list_proposals(region, count):
    """Returns the centers proposed in a frame with the target at `BOX`, and two copies of lower contrast."""
    frame = np.full((120, 240, 3), 128, "float32")
    for (x, y), contrast in (((24, 24), 1), ((160, 60), 0.9), ((80, 10), 0.6)):
        frame[y : y + 12, x : x + 24] = 128 + contrast * (TEXTURE.repeat(2, 0).repeat(4, 1) - 128)
    state = coarse_search.init(frame[None], make_tensor(np.eye(2, 3)), make_affine(BOX))
    frame_center_box = (108, 54, 24, 12)
    window = coarse_search.compute_window(make_affine(frame_center_box), CROP_SIZE)
    crop = cv2.resize(frame, (CROP_SIZE, CROP_SIZE), interpolation=cv2.INTER_AREA)
    search, centers = make_search(frame_center_box, crop[None], np.asarray(window[0])), []
    for _ in range(count):
        detection, state = coarse_search.propose(state, search, make_target(BOX), make_tensor(region))
        centers.append(tuple(np.round(detection.affine[0, :, 2]).tolist()))
    return centers


def test_propose_cycles_through_best_matches_apart_from_target():
    centers = list_proposals(REGION, 5)
    assert centers[:2] == [(172, 66), (92, 16)]
    assert centers[4] == centers[0] and len(set(centers)) == 4


def test_propose_stays_inside_region():
    assert list_proposals((0, 0, 150, 100), 1) == [(92, 16)]
