from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from unittest import mock

import av
import cv2
import numpy as np
import pytest

from tftrack import InputError
from tftrack.io import read_frames
from tftrack.io.sources import open_source, packet_index, video
from tftrack.io.sources.position import Position

HEVC = {"codec": "libx265", "options": {"x265-params": "log-level=none"}}
MJPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p"}
FORMATS = {
    "h264.mp4": {},
    "open_gop.mp4": {"options": {"x264-params": "open-gop=1"}},
    "ten_bit.mov": {**HEVC, "pixel_format": "yuv420p10le"},
    "longer_audio.mkv": {"audio_seconds": 5},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "crf": "20", "b": "0"}},
    "h264.avi": {},
    "mjpeg.avi": MJPEG,
    "animated.gif": {"codec": "gif", "pixel_format": "rgb8"},
    "transport.ts": {},
    "raw.h264": {},
}


def compute_mean_error(actual, expected):
    return np.abs(np.asarray(actual, float) - expected).mean()


def find_nearest_indices(actual_images, original_images):
    return [np.argmin([compute_mean_error(actual, image) for image in original_images]) for actual in actual_images]


def overwrite_bytes(path, position):
    """Zeroes 5% of a file, from the fraction `position` of its length."""
    data = bytearray(path.read_bytes())
    start, length = int(position * len(data)), len(data) // 20
    data[start : start + length] = bytes(length)
    path.write_bytes(data)


def assert_frames_equal(actual, expected):
    actual = list(actual)
    assert [frame.index for frame in actual] == [frame.index for frame in expected]
    np.testing.assert_allclose([frame.time for frame in actual], [frame.time for frame in expected], atol=1e-9)
    np.testing.assert_array_equal([frame.image for frame in actual], [frame.image for frame in expected])


@pytest.mark.parametrize("name", FORMATS)
def test_video_frames_match_in_any_read_order(name, make_frames, write_video, monkeypatch):
    images = make_frames(70)
    source = open_source(write_video(name, images, **FORMATS[name]))
    frames = list(source.read_frames())
    assert find_nearest_indices([frame.image for frame in frames[::9]], images) == list(range(0, 70, 9))
    np.testing.assert_allclose([frame.time for frame in frames], np.arange(70) / 25, atol=1e-6)
    assert source.count_frames() == 70
    for start in (39, 40, 57, 69, 200):
        assert_frames_equal(source.read_frames(start), frames[start:])
    indices = [3, 3, 4, 9, 69, 0, 20, 19, 68, 69, *np.random.default_rng(0).integers(70, size=10)]
    assert_frames_equal(map(source.read_frame, indices), [frames[index] for index in indices])
    monkeypatch.setattr(video, "MAX_BACKWARD_BYTES", 200_000)
    assert_frames_equal(source.read_frames_backward(65), frames[65::-1])
    assert_frames_equal(source.read_frames_backward(10**9), frames[::-1])


@pytest.mark.parametrize("is_disk_full", [False, True])
def test_backward_reading_spools_long_group_of_pictures(is_disk_full, make_frames, write_video, monkeypatch):
    source = open_source(write_video("clip.mp4", make_frames(100), options={"x264-params": "keyint=50:scenecut=0"}))
    expected = list(source.read_frames())[::-1]
    monkeypatch.setattr(video, "MAX_BACKWARD_BYTES", 5 * 96 * 64 * 3 // 2)
    if is_disk_full:
        monkeypatch.setattr("tempfile.TemporaryFile", partial(open, "/dev/full", "wb"))
    with mock.patch("av.open", wraps=av.open) as open_video:
        assert_frames_equal(source.read_frames_backward(99), expected)
    assert open_video.call_count > 15 if is_disk_full else open_video.call_count < 6


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_long_video_is_indexed_only_as_far_as_needed(name, make_frames, write_video, monkeypatch):
    timestamps = [*range(100), *range(100, 1300, 12)]
    path = write_video(name, make_frames(100, 32, 32) * 2, timestamps=timestamps, options={"x264-params": "open-gop=1"})
    expected = list(open_source(path).read_frames())
    monkeypatch.setattr(video, "MIN_INDEXED_FRAME", 2)
    monkeypatch.setattr(packet_index, "_REORDER_MARGIN", 8)
    source = open_source(path)
    with mock.patch.object(video, "build_packet_index", wraps=video.build_packet_index) as build_index:
        indices = [1, 8, 9, 36, 37, 150, 199]
        assert_frames_equal(map(source.read_frame, indices), [expected[index] for index in indices])
    assert [call.args[1] for call in build_index.call_args_list][:2] == [8, 36]
    for index in (3, 60, 150):
        assert open_source(path).find_index(Position(expected[index].time, is_time=True)) == index
    assert_frames_equal(open_source(path).read_frames_backward(8), expected[8::-1])
    assert open_source(path).count_frames() == 200


def test_read_frame_opens_file_once_until_closed(make_frames, write_video):
    path = write_video("clip.mp4", make_frames(70))
    expected = list(open_source(path).read_frames())
    with mock.patch("av.open", wraps=av.open) as open_video:
        source = open_source(path)
        with ThreadPoolExecutor(3) as executor:
            assert_frames_equal(executor.map(source.read_frame, range(69, 0, -7)), expected[69:0:-7])
        with pytest.raises(InputError, match="ends before frame 70"):
            source.read_frame(70)
        assert open_video.call_count == 1
        source.close()
        assert_frames_equal([source.read_frame(50)], expected[50:51])


@pytest.mark.parametrize(
    ("name", "options"), [("raw.h264", {}), ("raw.hevc", HEVC), ("raw.m2v", {"codec": "mpeg2video"})]
)
def test_raw_stream_uses_header_frame_rate(name, options, make_frames, write_video):
    source = open_source(write_video(name, make_frames(60), fps=60, **options))
    assert source.fps == 60
    assert source.read_frame(59).time == pytest.approx(59 / 60)


@pytest.mark.parametrize(("name", "options", "fps"), [("bare.mjpeg", MJPEG, 10), ("clip.mp4", {}, 240)])
def test_fps_overrides_timestamps(name, options, fps, make_frames, write_video):
    path = write_video(name, make_frames(60), **options)
    source = open_source(path, fps)
    assert source.fps == fps
    np.testing.assert_allclose([frame.time for frame in source.read_frames()], np.arange(60) / fps)
    assert source.find_index(Position(48 / fps, is_time=True)) == 48
    assert source.compute_fingerprint() != open_source(path).compute_fingerprint()


def test_variable_frame_rate_keeps_timestamps(make_frames, write_video):
    timestamps = (5 + np.cumsum([1, 1, 7, 2] * 15)).tolist()
    source = open_source(write_video("phone.mp4", make_frames(60), timestamps=timestamps))
    times = (np.array(timestamps) - timestamps[0]) / 25
    np.testing.assert_allclose([frame.time for frame in source.read_frames()], times, atol=1e-6)
    assert source.find_index(Position.parse(f"{times[50]}s")) == 50
    assert source.find_index(Position.parse(f"{times[50] + 0.01}s")) == 51
    with pytest.raises(InputError, match="ends before 60 s"):
        source.find_index(Position.parse("1:00"))


@pytest.mark.parametrize("name", ["longer_audio.mkv", "vp9.webm", "mjpeg.avi", "transport.ts"])
def test_variable_frame_rate_is_not_reported_as_corrupt(name, make_frames, write_video):
    timestamps = np.cumsum([1, 1, 7, 2] * 15).tolist()
    assert len(list(read_frames(write_video(name, make_frames(60), timestamps=timestamps, **FORMATS[name])))) == 60


@pytest.mark.parametrize("segment_starts", [(4, 4, 4), (4, 24, 44), (4, 54, 104)])
def test_concatenated_transport_stream_yields_all_segments(segment_starts, make_frames, write_video, tmp_path):
    images, path = make_frames(60), tmp_path / "joined.ts"
    with path.open("wb") as file:
        for index, start in enumerate(segment_starts):
            segment = write_video("segment.ts", images[20 * index :][:20], timestamps=range(start, start + 20))
            file.write(segment.read_bytes())
    source = open_source(path)
    frames = list(source.read_frames())
    assert find_nearest_indices([frame.image for frame in frames], images) == list(range(60))
    assert frames[59].time == pytest.approx(max(59, segment_starts[2] + 15) / 25)
    assert_frames_equal(source.read_frames(45), frames[45:])


@pytest.mark.parametrize("name", [name for name in FORMATS if not name.endswith((".ts", ".h264"))])
def test_truncated_video_yields_first_frames_then_raises(name, make_frames, write_video):
    path = write_video(name, make_frames(100), **FORMATS[name])
    expected = list(read_frames(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    actual = []
    with pytest.raises(InputError, match="truncated"):
        actual.extend(read_frames(path))
    assert 10 < len(actual) < 100
    np.testing.assert_array_equal(actual[:-1], expected[: len(actual) - 1])


@pytest.mark.parametrize("position", [0.3, 0.5, 0.6])
@pytest.mark.parametrize(
    ("name", "options"), [("h264.mp4", {}), ("mjpeg.avi", MJPEG), ("mjpeg.mkv", MJPEG), ("hevc.ts", HEVC)]
)
def test_overwritten_frames_raise_before_renumbering(name, options, position, make_frames, write_video):
    path = write_video(name, make_frames(100), **options)
    expected = list(read_frames(path))
    overwrite_bytes(path, position)
    actual = []
    with pytest.raises(InputError, match="corrupt"):
        actual.extend(read_frames(path))
    assert len(actual) > 10
    np.testing.assert_array_equal(actual[:-1], expected[: len(actual) - 1])


@pytest.mark.parametrize(
    ("name", "options"), [("mjpeg.avi", MJPEG), ("mjpeg.mkv", MJPEG), ("h264.mkv", {}), ("h264.ts", {})]
)
def test_frames_after_corrupt_data_keep_their_index(name, options, make_frames, write_video):
    path = write_video(name, make_frames(120), **options)
    expected = list(open_source(path).read_frames())
    overwrite_bytes(path, 0.3)
    assert_frames_equal(open_source(path).read_frames(100), expected[100:])


@pytest.mark.parametrize("start", [0, 40])
def test_avi_with_overwritten_first_frame_raises_before_renumbering(start, make_frames, write_video):
    path = write_video("clip.avi", make_frames(60), **MJPEG)
    data = path.read_bytes()
    offset = data.index(b"movi") + 4
    path.write_bytes(data[:offset] + bytes(100) + data[offset + 100 :])
    with pytest.raises(InputError, match="its first frame is missing"):
        next(open_source(path).read_frames(start))


def test_transport_stream_with_removed_frame_raises(make_frames, write_video):
    path = write_video("clip.ts", make_frames(60), **HEVC)
    with av.open(path) as container:
        positions = [packet.pos for packet in container.demux()]
    data = path.read_bytes()
    path.write_bytes(data[: positions[30]] + data[positions[31] :])
    with pytest.raises(InputError, match="corrupt"):
        list(read_frames(path))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_metadata_matches_opencv(degrees, make_frames, write_video):
    path = write_video(
        "phone.mov", make_frames(3), configure_stream=lambda stream: stream.set_display_rotation(degrees)
    )
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Off by default in OpenCV 4.11.
    expected = capture.read()[1][..., ::-1]
    assert expected.shape[0] == (96 if degrees % 180 else 64)
    assert compute_mean_error(list(read_frames(path))[0], expected) < 3


def test_mirror_metadata_is_applied(make_frames, write_video):
    images = make_frames(1)
    path = write_video("selfie.mp4", images, configure_stream=lambda stream: stream.set_display_rotation(0, hflip=True))
    assert compute_mean_error(next(read_frames(path)), images[0][:, ::-1]) < 12


@pytest.mark.parametrize(("stored", "degrees", "expected"), [(0, 0, 1), (2, 0, 2), (2, 90, Fraction(1, 2))])
def test_pixel_aspect_ratio_follows_rotation(stored, degrees, expected, make_frames, write_video):
    def configure_stream(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(stored)
        stream.set_display_rotation(degrees)

    path = write_video("anamorphic.mp4", make_frames(2), configure_stream=configure_stream)
    assert open_source(path).pixel_aspect_ratio == expected


@pytest.mark.parametrize("pixel_format", ["gray", "yuv444p", "yuv444p10le", "yuv420p"])
def test_odd_size_decodes_to_rgb(pixel_format, make_frames, write_video):
    gray = np.repeat(make_frames(1, 95, 63)[0][..., :1], 3, -1)
    (image,) = read_frames(write_video("odd.mkv", [gray], "ffv1", pixel_format))
    assert (image.shape, image.dtype) == ((63, 95, 3), np.uint8)
    assert compute_mean_error(image, gray) < 2


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "gain", "offset"),
    [
        ("10_bit.mkv", "ffv1", "gray10le", 1, 300),
        ("12_bit.mkv", "ffv1", "gray12le", 16, 0),
        ("thermal.avi", "ffv1", "gray16le", 1, 7694),
        ("big_endian.mov", "png", "gray16be", 4, 0),
    ],
)
def test_high_depth_gray_video_has_one_mapping(name, codec, pixel_format, gain, offset, gray_frames, write_video):
    path = write_video(name, gray_frames * np.uint16(gain) + np.uint16(offset), codec, pixel_format)
    expected = np.repeat(gray_frames[..., None], 3, -1)
    np.testing.assert_array_equal(list(read_frames(path)), expected)
    np.testing.assert_array_equal(open_source(path).read_frame(1).image, expected[1])
    np.testing.assert_allclose(list(read_frames(path, (offset, offset + 510 * gain))), expected / 2, atol=0.5)
