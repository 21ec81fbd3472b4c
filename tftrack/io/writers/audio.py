"""Adds a source's sound to a video output."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Generator, Iterator
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.stream import Discard

from tftrack.io.sources.properties import Soundtrack

_SAMPLE_RATE = 48_000  # Both AAC and Opus support it.
_BIT_RATE_PER_CHANNEL = 80_000
_LAYOUTS = {1: "mono", 6: "5.1"}  # By channel count. Any other count is mixed to stereo.
_MAX_TIMESTAMP_ERROR = 0.02  # Seconds. A smaller gap or overlap is rounding, and correcting it would click.
_MIN_RESTART_STEP = 0.1  # Seconds. A larger step backward is the start of a concatenated file.


class AudioTrack(ABC):
    """Transfers one audio stream to an output, in step with its video frames. Corrupt sound is skipped.

    Args:
        origins: for each of `Soundtrack.read_origins`, the timestamp in seconds that is time 0 of the output.
    """

    def __init__(self, stream: av.AudioStream, origins: Iterator[float], output: OutputContainer) -> None:
        self._input_stream, self._output = stream, output
        self._packets = _read_packets(stream, origins)
        self._next_packet = next(self._packets, None)

    def write_until(self, time: float) -> None:
        """Writes the sound up to `time`, in seconds of the output."""
        while (packet := self._next_packet) is not None and _get_seconds(packet, packet.pts) < time:
            self._next_packet = next(self._packets, None)
            # The decoder needs the packet before the first audible one.
            if _get_seconds(packet, (packet.pts or 0) + 2 * (packet.duration or 0)) > 0:
                self._write_packet(packet)

    def finish(self, end_time: float) -> None:
        """Writes the remaining sound up to `end_time`, which may be infinite."""
        self.write_until(end_time)

    def close(self) -> None:
        self._packets.close()
        self._input_stream.container.close()

    @abstractmethod
    def _write_packet(self, packet: av.Packet) -> None: ...


class _CopiedTrack(AudioTrack):
    """Copies the packets, so the sound ends within one packet of the video."""

    def __init__(self, stream: av.AudioStream, origins: Iterator[float], output: OutputContainer) -> None:
        self._stream = output.add_stream_from_template(stream)
        _copy_labels(stream, self._stream)
        super().__init__(stream, origins, output)

    def _write_packet(self, packet: av.Packet) -> None:
        packet.stream = self._stream
        self._output.mux(packet)


class _TranscodedTrack(AudioTrack):
    """Decodes and encodes the sound, cut to the sample. Gaps in its timestamps become silence."""

    def __init__(
        self, stream: av.AudioStream, origins: Iterator[float], output: OutputContainer, codec_name: str
    ) -> None:
        self._layout = av.AudioLayout(_LAYOUTS.get(stream.codec_context.channels, "stereo"))
        bit_rate = _BIT_RATE_PER_CHANNEL * self._layout.nb_channels
        output_stream = output.add_stream(codec_name, _SAMPLE_RATE, layout=self._layout, bit_rate=bit_rate)
        assert isinstance(output_stream, av.AudioStream)
        _copy_labels(stream, output_stream)
        self._stream = output_stream
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple[object, ...] = ()
        self._fifo = av.AudioFifo()  # Its samples are contiguous from time 0.
        super().__init__(stream, origins, output)

    def finish(self, end_time: float) -> None:
        self.write_until(end_time)
        self._resample(None)
        self._encode_until(end_time)
        self._output.mux(self._stream.encode(None))

    def _write_packet(self, packet: av.Packet) -> None:
        self._encode_until(_get_seconds(packet, packet.pts))
        frames: list[av.AudioFrame] = []
        with suppress(av.FFmpegError):
            frames = self._input_stream.decode(packet)
        for frame in frames:
            # A broadcast switches between stereo and surround, which a resampler cannot follow.
            if (input_format := (frame.format.name, frame.layout.name, frame.rate)) != self._input_format:
                self._resample(None)
                self._resampler = av.AudioResampler("fltp", self._layout, _SAMPLE_RATE)
                self._input_format = input_format
            self._resample(frame)

    def _resample(self, frame: av.AudioFrame | None) -> None:
        """Appends a frame to the FIFO, at its timestamp. None flushes the resampler."""
        for resampled in self._resampler.resample(frame) if self._resampler else ():
            position = self._fifo.samples_written
            gap = 0 if resampled.time is None else round(resampled.time * _SAMPLE_RATE) - position
            if position and abs(gap) < _MAX_TIMESTAMP_ERROR * _SAMPLE_RATE:
                gap = 0
            for start in range(0, gap, _SAMPLE_RATE):  # A second at a time, to bound memory.
                self._append_samples(np.zeros((self._layout.nb_channels, min(gap - start, _SAMPLE_RATE)), np.float32))
                self._encode_until(math.inf)
            self._append_samples(resampled.to_ndarray()[:, max(0, -gap) :])

    def _append_samples(self, samples: np.ndarray) -> None:
        if samples.size:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", self._layout)
            frame.rate = _SAMPLE_RATE
            self._fifo.write(frame)

    def _encode_until(self, time: float) -> None:
        first_sample = self._fifo.samples_read
        if (sample_count := round(min(time * _SAMPLE_RATE - first_sample, self._fifo.samples))) > 0:
            frame = self._fifo.read(sample_count)
            assert frame is not None
            frame.pts, frame.time_base = first_sample, Fraction(1, _SAMPLE_RATE)
            self._output.mux(self._stream.encode(frame))


def open_audio_track(
    soundtrack: Soundtrack,
    stream_index: int,
    start_time: float,
    output: OutputContainer,
    copied_codecs: Container[str],
    codec_name: str,
) -> AudioTrack:
    """Adds a stream to `output`: a copy if its codec is in `copied_codecs`, or else encoded with `codec_name`.

    Args:
        start_time: the time of the source's frame that is the output's first.
    """
    container = av.open(str(soundtrack.path))  # One per stream, so that the file's interleaving does not matter.
    for other in container.streams:
        other.discard = Discard.default if other.index == stream_index else Discard.all
    stream = container.streams[stream_index]
    assert isinstance(stream, av.AudioStream)
    origins = (origin + start_time for origin in soundtrack.read_origins())
    if stream.codec_context.codec.canonical_name in copied_codecs:
        return _CopiedTrack(stream, origins, output)
    return _TranscodedTrack(stream, origins, output, codec_name)


def _read_packets(stream: av.AudioStream, origins: Iterator[float]) -> Generator[av.Packet, None, None]:
    """Yields a stream's packets with increasing timestamps, which count from the origin of their segment."""
    time_base = float(stream.time_base or 1)
    offset = end = -round(next(origins) / time_base)
    last_timestamp, segment_start = -math.inf, -math.inf
    with suppress(av.FFmpegError):  # Reading the frames reports a truncated file.
        for packet in stream.container.demux(stream):  # type: ignore[attr-defined]
            if not packet.size:
                continue
            timestamp, duration = end if packet.pts is None else packet.pts + offset, packet.duration or 0
            if (last_timestamp - timestamp) * time_base > _MIN_RESTART_STEP:
                origin = next(origins, None)
                shift = end - timestamp if origin is None else -round(origin / time_base) - offset
                offset, timestamp, segment_start = offset + shift, timestamp + shift, end
            end = timestamp + duration
            if timestamp + duration / 2 >= segment_start:  # The previous segment's sound may outlast its video.
                packet.pts = packet.dts = timestamp = max(timestamp, last_timestamp + 1)
                yield packet
            last_timestamp = timestamp


def _get_seconds(packet: av.Packet, timestamp: int | None) -> float:
    return (timestamp or 0) * float(packet.time_base)


def _copy_labels(source: av.AudioStream, destination: av.AudioStream) -> None:
    destination.metadata.update({key: source.metadata[key] for key in ("language", "title") if key in source.metadata})
    destination.disposition = source.disposition
