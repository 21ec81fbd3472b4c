import itertools

import numpy as np
import pytest

import tftrack
from tftrack.io.demo_clip import DemoClip

CLIP = DemoClip(width=480, height=270)


def flip_polygon(polygon):
    return polygon[[1, 0, 3, 2]] * (-1, 1) + (480, 0)


def measure_asymmetry(model):
    """Returns the distance in pixels between a track and the flipped track of the flipped video."""
    first, *frames = itertools.islice(CLIP, 0, 9, 3)
    tracker = tftrack.Tracker(model, search=False)
    flipped_tracker = tracker.spawn()
    tracker.init(first, CLIP.polygons[0])
    flipped_tracker.init(first[:, ::-1], flip_polygon(CLIP.polygons[0]))
    return max(
        np.abs(tracker.update(frame).polygon - flip_polygon(flipped_tracker.update(frame[:, ::-1]).polygon)).max()
        for frame in frames
    )


@pytest.mark.parametrize(
    ("architecture", "preset", "settings", "tolerance"),
    [
        ("AGRCNN", "agrcnn_mobile", {"enable_alignment": False}, 0.2),
        pytest.param("IGTrack", "igtrack_mobile", {}, 0.1, marks=pytest.mark.extended),
    ],
)
def test_flip_makes_tracking_symmetric(architecture, preset, settings, tolerance):
    model = tftrack.models.ARCHITECTURES[architecture].from_preset(preset, mirror=True, tracking=settings)
    assert measure_asymmetry(model) < tolerance
