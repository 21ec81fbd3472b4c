import numpy as np
import tiny
from inference_inputs import make_affine, make_search, make_target, make_tensor

from tftrack.inference import proposals
from tftrack.inference.scoring import Window

BOX = (26, 26, 20, 20)


def test_manifold_samples_continue_last_motion():
    network, window = tiny.create_model(momentum=0.5), Window(make_affine(BOX), make_tensor(0))
    at_rest = proposals.init(network)
    moving = proposals.update(at_rest, make_affine((34, 26, 20, 20)), make_search(BOX), make_target(BOX))
    (before, _), (after, _) = (
        proposals.generate_proposals(network, state, None, window, make_tensor(0)) for state in (at_rest, moving)
    )
    np.testing.assert_allclose(np.mean((after - before)[0, :, :, 2], 0), (4, 0), atol=0.1)


def test_dense_proposal_is_at_highest_penalized_peak():
    network, logits = tiny.create_model(samples=0, dense_proposals=1), np.full((9, 9), -9, "float32")
    logits[4, 5], logits[0, 0] = 1, 2
    network.predict_dense = lambda _: {"logits": make_tensor(logits.ravel()), "offsets": make_tensor(np.zeros((81, 6)))}
    fused = make_tensor(np.zeros((9, 9, 1)))
    for influence, expected_center in ((0, (4, 4)), (0.7, (44, 36))):
        window = Window(make_affine(BOX), make_tensor(influence))
        affines, _ = proposals.generate_proposals(network, proposals.init(network), fused, window, make_tensor(0))
        np.testing.assert_allclose(affines[0, 0], np.c_[20 * np.eye(2), expected_center], atol=1e-4)
