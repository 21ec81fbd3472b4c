import pickle

import av
import numpy as np
import pytest

from tftrack.io.frames import LazyImage, check_frame
from tftrack.io.sources import open_source
from tftrack.io.sources.video_image import SAMPLE_BYTES, Orientation, VideoImage, supports_regions

NOISE = np.random.default_rng(0).integers(0, 256, (482, 650, 3), np.uint8)
REGIONS = [
    np.s_[:9, :7],
    np.s_[-1:, -3:],
    np.s_[33:80, 17:49],
    np.s_[16:32, 400:9999],
    np.s_[201:, 3:30],
    np.s_[5:5, :],
]


def create_video_frame(pixel_format, image=NOISE):
    return av.VideoFrame.from_ndarray(image).reformat(format=pixel_format, dst_colorspace="itu709")


@pytest.mark.parametrize("pixel_format", SAMPLE_BYTES)
def test_video_image_region_equals_whole_conversion(pixel_format):
    video_frame = create_video_frame(pixel_format)
    expected = video_frame.to_ndarray(format="rgb24")
    for region in [*REGIONS, np.s_[::7, ::-5], np.s_[:, :]]:
        np.testing.assert_array_equal(VideoImage(video_frame, Orientation())[region], expected[region])


@pytest.mark.parametrize("flags", list(np.ndindex(2, 2, 2)))
def test_video_image_region_is_in_display_orientation(flags):
    video_frame = create_video_frame("yuv420p")
    expected = video_frame.to_ndarray(format="rgb24").swapaxes(0, flags[0])[:: 1 - 2 * flags[2], :: 1 - 2 * flags[1]]
    image = VideoImage(video_frame, Orientation(*map(bool, flags)))
    assert image.shape == expected.shape
    for region in REGIONS:
        np.testing.assert_array_equal(image[region], expected[region])
    np.testing.assert_array_equal(image, expected)


def test_supports_regions_rejects_odd_height():
    assert supports_regions(create_video_frame("yuv420p"))
    assert not supports_regions(create_video_frame("yuv420p", NOISE[:-1]))


def test_large_video_frame_is_lazy_and_pickles(write_video):
    path = write_video("large.mp4", [NOISE], options={"preset": "ultrafast"})
    frame = open_source(path).read_frame(0)
    assert isinstance(check_frame(frame.pixels, keep_lazy=True), LazyImage)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(frame)).image, check_frame(frame.pixels))
    halved = open_source(path, intensity_range=(0, 510)).read_frame(0)
    np.testing.assert_allclose(halved.pixels[:9, :9], frame.image[:9, :9] / 2, atol=0.5)
