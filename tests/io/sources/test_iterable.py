import numpy as np
import pytest

from tftrack import InputError
from tftrack.io.sources.iterable import FrameIterable


def test_iterable_replays_frames_read_backward(make_frames):
    source = FrameIterable(iter(make_frames(5)), fps=10)
    assert [frame.time for frame in source.read_frames_backward(2)] == [0.2, 0.1, 0]
    np.testing.assert_array_equal([frame.image for frame in source.read_frames(1)], make_frames(5)[1:])


def test_iterable_maps_floats_only_with_intensity_range(gray_frames):
    frames = FrameIterable(gray_frames / 255, intensity_range=(0, 1)).read_frames()
    np.testing.assert_array_equal([frame.image for frame in frames], gray_frames)
    with pytest.raises(InputError, match="intensity_range"):
        next(FrameIterable(gray_frames / 255).read_frames())
