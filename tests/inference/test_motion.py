import numpy as np
import pytest
from inference_inputs import make_affine, make_target, make_tensor

import tftrack
from tftrack.inference import motion
from tftrack.io.demo_clip import DemoClip


@pytest.mark.parametrize("velocity_gain", [0, 1])
def test_motion_moves_next_crop_ahead_of_aligned_target(velocity_gain):
    clip = DemoClip(width=480, height=270)
    frame, tracker = next(iter(clip)), tftrack.Tracker(settings={"velocity_gain": velocity_gain})
    tracker.init(frame, clip.polygons[0])
    for index in range(1, 15):
        result = tracker.update(np.roll(frame, 5 * index, 1))
    assert tracker.state["alignment_weight"] == 1
    np.testing.assert_allclose(
        tracker.state["search_affine"][0, :, 2] - result.center, (5 * velocity_gain, 0), atol=0.5
    )


def test_motion_resets_velocity_after_redetection():
    state, previous = motion.MotionState(make_tensor((3, 4))), make_target((0, 0, 10, 10), lost=1)
    np.testing.assert_array_equal(
        motion.update(state, make_affine((200, 0, 10, 10)), previous).center_velocity, [(0, 0)]
    )
