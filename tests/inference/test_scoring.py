import numpy as np
import pytest
from inference_inputs import make_candidate, make_search, make_settings, make_target, stack_candidates

from tftrack.inference import scoring
from tftrack.layers import AffineNMS

BOX, DISTANT_BOX = (80, 80, 40, 40), (180, 80, 40, 40)


def select_candidate(candidates, lost=0, is_scanning=0, **changes):
    search, target = make_search(BOX, is_scanning=is_scanning), make_target(BOX, lost)
    window = scoring.create_window(search, target, make_settings(**changes))
    return scoring.select_candidate(stack_candidates(*candidates), window, AffineNMS())


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, BOX), ({"lost": 1}, DISTANT_BOX), ({"is_scanning": 1}, DISTANT_BOX), ({"window_influence": 0}, DISTANT_BOX)],
)
def test_select_candidate_penalizes_displacement_of_tracked_target(options, expected):
    best = select_candidate([make_candidate(BOX, 0.6), make_candidate(DISTANT_BOX, 0.9)], **options)
    np.testing.assert_allclose(best.box, [expected], atol=1e-3)


def test_select_candidate_merges_overlapping_candidates():
    best = select_candidate([make_candidate((78, 80, 40, 40), 0.8), make_candidate((82, 80, 40, 40), 0.8)])
    np.testing.assert_allclose(best.box, [BOX], atol=1e-3)
    np.testing.assert_allclose(best.score, [0.8], atol=1e-5)


@pytest.mark.parametrize(("contrast", "expected"), [(0, 0), (8, 1)])
def test_detect_texture_ignores_noise_and_gradient_but_not_faint_object(contrast, expected):
    crop = np.random.default_rng(0).normal(100, 2, (1, 80, 80, 3)) + np.arange(80)[:, None]
    crop[:, 16:64, 16:64] += contrast
    assert scoring.detect_texture(crop.astype("uint8"))[0] == expected
