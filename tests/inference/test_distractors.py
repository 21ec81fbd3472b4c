import numpy as np
import pytest
from inference_inputs import make_candidate, make_search, make_settings, make_target, make_tensor, stack_candidates

from tftrack.inference import distractors
from tftrack.models.agrcnn.neck import Neck

BOX, DISTRACTOR_BOX = (0, 0, 16, 16), (100, 0, 16, 16)
FEATURES = make_tensor(np.random.default_rng(0).normal(size=(25, 8)))


def sample_identical_features(affines):
    return np.tile(FEATURES, (1, affines.shape[1], 1, 1))


def record_distractor(state=None, box=DISTRACTOR_BOX, score=0.9, target_score=1, is_verifying_distractor=1):
    return distractors.update(
        state or distractors.init(FEATURES),
        make_candidate(box, score),
        sample_identical_features,
        make_search(box, is_verifying_distractor=is_verifying_distractor),
        make_target(BOX, score=target_score),
        make_settings(),
    )


def test_distractor_recorded_twice_fills_one_slot():
    state = record_distractor(record_distractor(), box=(104, 0, 16, 16))
    np.testing.assert_allclose(state.distractor_offsets, [[(104, 0), (0, 0), (0, 0)]])


@pytest.mark.parametrize(
    "changes", [{"box": BOX}, {"score": 0.2}, {"target_score": 0.4}, {"is_verifying_distractor": 0}]
)
def test_distractor_requires_distance_confidence_and_verification(changes):
    assert not np.any(record_distractor(**changes).distractor_descriptors)


@pytest.mark.parametrize(("is_redetecting", "expected_scores"), [(1, (0.9, 0)), (0, (0.9, 0.9))])
def test_identical_distractor_is_rejected_by_position_during_redetection(is_redetecting, expected_scores):
    candidates, _ = distractors.reject_candidates(
        record_distractor(),
        stack_candidates(make_candidate(BOX, 0.9), make_candidate(DISTRACTOR_BOX, 0.9)),
        sample_identical_features,
        FEATURES,
        make_search(BOX, is_redetecting=is_redetecting),
        make_target(BOX),
        make_settings(),
    )
    np.testing.assert_allclose(candidates.score, [expected_scores])


def test_scan_masks_cells_of_target():
    search, features = make_search(BOX, is_scanning=1), [make_tensor(np.ones((3, 3, 1)))]
    (masked,) = distractors.mask_target_cells([Neck(1, 1, 1, stride=8, origin=4)], features, search, make_target(BOX))
    np.testing.assert_array_equal(masked[0, ..., 0], [(0, 0, 1), (0, 0, 1), (1, 1, 1)])
