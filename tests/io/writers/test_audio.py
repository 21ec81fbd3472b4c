"""The sound of video outputs. Each source has a beep that starts with its one white frame."""

from fractions import Fraction

import av
import numpy as np
import pytest

from tftrack.io.sources import open_source
from tftrack.io.writers.video import RenderedVideoWriter

RATE, FPS, FLASH_TIME = 48_000, 25, 0.8
CONSTANT_TIMESTAMPS = range(30)
VARIABLE_TIMESTAMPS = [0, 1, 2, 3, 4, 5, 11, 12, 13, 19, 20, 21, 27, 28, 29]


def write_source(path, codecs, timestamps=CONSTANT_TIMESTAMPS, audio_range=(0, 1.2), first_pts=0, layout="stereo"):
    """Writes an audio stream for each of `codecs`, over `audio_range` in seconds from the first frame."""
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", FPS, {"preset": "ultrafast"}, width=32, height=32)
        streams = [container.add_stream(codec, RATE, layout=layout) for codec in codecs]
        for stream, language in zip(streams, ("eng", "deu"), strict=False):
            stream.metadata["language"] = language
        packets = []
        for timestamp in timestamps:
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 255 * (timestamp == FLASH_TIME * FPS), np.uint8))
            frame.pts = first_pts + timestamp
            packets += video.encode(frame)
        times = np.arange(*np.multiply(audio_range, RATE)) / RATE
        beep = 0.5 * np.sin(6000 * times) * (abs(times - FLASH_TIME - 0.05) < 0.05)
        for stream in streams:
            frame = av.AudioFrame.from_ndarray(np.float32([beep] * stream.codec_context.channels), "fltp", layout)
            frame.rate, frame.time_base = RATE, Fraction(1, RATE)
            frame.pts = round((first_pts / FPS + audio_range[0]) * RATE)
            packets += stream.encode(frame) + stream.encode()
        container.mux(sorted(packets + video.encode(), key=lambda packet: packet.dts * packet.time_base))
    return path


def render(source_path, name, start=0, stop=None, has_reached_source_end=False):
    source = open_source(source_path)
    with RenderedVideoWriter(source_path.with_name(name), source.properties, []) as writer:
        for frame in list(source.read_frames(start))[: stop and stop - start]:
            writer.write(frame, [])
        writer.has_reached_source_end = has_reached_source_end
    writer.commit()
    return writer.path


def measure_timing(path, stream_index=0):
    """Returns the seconds by which the last beep follows the last flash, and the sound's end the last frame's start."""
    with av.open(path) as container:
        frames = [(frame.time, frame.to_ndarray(format="gray").mean()) for frame in container.decode(video=0)]
    with av.open(path) as container:
        resampler = av.AudioResampler("fltp", "mono")
        chunks = [chunk for frame in container.decode(audio=stream_index) for chunk in resampler.resample(frame)]
    times = np.concatenate([chunk.time + np.arange(chunk.samples) / chunk.rate for chunk in chunks])
    loud_times = times[np.abs(np.concatenate([chunk.to_ndarray()[0] for chunk in chunks])) > 0.2]
    beep_time = loud_times[loud_times > loud_times[-1] - 0.2][0]
    flash_time = max(time for time, brightness in frames if brightness > 128)
    return beep_time - flash_time, times[-1] - frames[-1][0]


def read_audio_packets(path):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(audio=0) if packet.size]


@pytest.mark.parametrize(("start", "stop"), [(0, None), (7, 13)])
@pytest.mark.parametrize("output_name", ["out.mp4", "out.mkv", "out.webm"])
@pytest.mark.parametrize(
    ("name", "codec"),
    [("in.mp4", "aac"), ("in.mov", "pcm_s16le"), ("in.mkv", "libopus"), ("in.ts", "aac"), ("in.ts", "ac3")],
)
def test_sound_stays_in_sync_at_variable_frame_rate(name, codec, output_name, start, stop, tmp_path):
    path = write_source(tmp_path / name, [codec], VARIABLE_TIMESTAMPS, first_pts=50)
    delay, overhang = measure_timing(render(path, output_name, start, stop))
    assert delay == pytest.approx(measure_timing(path)[0], abs=0.002) and abs(delay) < 0.01
    assert 1 / FPS - 0.005 < overhang < 1 / open_source(path).fps + 0.025  # A copy ends with a whole packet.


@pytest.mark.parametrize("output_name", ["out.mov", "out.webm"])
@pytest.mark.parametrize("audio_range", [(-0.5, 1.2), (0.5, 1.2)])
def test_sound_that_starts_before_or_after_video_stays_in_sync(audio_range, output_name, tmp_path):
    path = write_source(tmp_path / "in.mkv", ["aac"], audio_range=audio_range, first_pts=25)
    assert measure_timing(render(path, output_name))[0] == pytest.approx(measure_timing(path)[0], abs=0.002)


def test_sound_is_copied_whole_when_video_is_written_to_end(tmp_path):
    path = write_source(tmp_path / "in.mp4", ["aac"], audio_range=(0, 2))
    assert read_audio_packets(render(path, "out.mp4", has_reached_source_end=True)) == read_audio_packets(path)


@pytest.mark.parametrize("output_name", ["out.mp4", "out.webm"])
def test_sound_keeps_every_stream_with_language_and_channels(output_name, tmp_path):
    output_path = render(write_source(tmp_path / "in.mkv", ["aac", "ac3"], layout="5.1"), output_name)
    with av.open(output_path) as container:
        streams = [(stream.language, stream.codec_context.channels) for stream in container.streams.audio]
    assert streams == [("eng", 6), ("deu", 6)]
    assert abs(measure_timing(output_path, 1)[0]) < 0.01


@pytest.mark.parametrize(("codec", "layouts"), [("aac", ["stereo"] * 5), ("ac3", ["stereo", "5.1"] * 2)])
def test_sound_of_concatenated_transport_stream_stays_in_sync(codec, layouts, tmp_path):
    segments = [write_source(tmp_path / "0.ts", [codec], first_pts=9, layout=each).read_bytes() for each in layouts]
    (tmp_path / "in.ts").write_bytes(b"".join(segments))
    assert abs(measure_timing(render(tmp_path / "in.ts", "out.mp4"))[0]) < 0.03


def test_source_with_fps_override_has_no_soundtrack(tmp_path):
    properties = open_source(write_source(tmp_path / "in.mp4", ["aac"]), fps=240).properties
    assert (properties.fps, properties.has_sound, properties.soundtrack) == (240, True, None)
