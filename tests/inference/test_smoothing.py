import numpy as np
import pytest
from inference_inputs import make_affine, make_candidate, make_search, make_settings, make_target, make_tensor

from tftrack.inference import smoothing

BOX = (80, 80, 40, 40)


@pytest.mark.parametrize("is_affine", [False, True])
def test_smoothing_follows_center_and_interpolates_size_geometrically(is_affine):
    target, candidate = make_target(BOX), make_candidate((50, 100, 160, 40))
    detection, _ = smoothing.update(
        smoothing.init(target.affine), candidate, make_search(BOX), target, make_settings(scale_rate=0.5), is_affine
    )
    np.testing.assert_allclose(detection.box, [(90, 100, 80, 40)], atol=0.01)
    np.testing.assert_allclose(detection.affine, make_affine((90, 100, 80, 40)), atol=0.01)


@pytest.mark.parametrize(("uncertainty", "expected_shear"), [(0.001, 4), (1, 0)])
def test_smooth_affine_follows_shear_only_at_low_uncertainty(uncertainty, expected_shear):
    measured = make_candidate(BOX, uncertainty=uncertainty)._replace(affine=make_tensor([[40, 2, 100], [2, 40, 100]]))
    affine = np.asarray(smoothing.smooth_affine(make_affine(BOX), measured, make_affine(BOX), make_settings()))[0]
    assert affine[0, 1] + affine[1, 0] == pytest.approx(expected_shear, abs=0.05)


@pytest.mark.parametrize(("side", "score", "grows"), [(20, 0.5, True), (20, 1.0, False), (80, 0.5, False)])
def test_recover_scale_grows_only_shrunken_box_with_low_score(side, score, grows):
    factor, state = smoothing.recover_scale(
        smoothing.init(make_affine(BOX)),
        make_affine((0, 0, side, side)),
        make_tensor(score),
        make_settings(scale_recovery_rate=1),
    )
    assert 1.2 < float(factor[0]) < 2 if grows else float(factor[0]) == 1
    assert (abs(np.exp(state.confident_log_size[0]) - 40) < 0.1) == (score < 1)
