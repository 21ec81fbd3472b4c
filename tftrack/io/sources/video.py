"""A video file as a frame source, readable from any frame in either direction."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np

from tftrack.errors import InputError
from tftrack.io.frames import Pixels
from tftrack.io.intensity import IntensityRange, measure_intensity_range
from tftrack.io.sources.base import Frame, Frames, Source, prefetch_frames
from tftrack.io.sources.decoder import DecodedFrame, Decoder
from tftrack.io.sources.frame_stack import FrameStack
from tftrack.io.sources.packet_index import PacketIndex, build_packet_index
from tftrack.io.sources.position import TIME_TOLERANCE, Position
from tftrack.io.sources.properties import Soundtrack, VideoProperties

MAX_BACKWARD_BYTES = 64 << 20  # Of decoded frames, buffered while reading backward.
MAX_SPOOL_BYTES = 768 << 20  # Of further ones, in a temporary file: a 1080p group of pictures of x264's default length.
MIN_INDEXED_FRAME, INDEX_GROWTH = 500, 4
MIN_SEEK_INDEX = 30  # Decoding this many frames is faster than indexing a long file.
SEEK_MARGINS = (0, 16, 300)  # Frames. Some containers seek by decoding time or approximately, and overshoot.


class VideoFile(Source):
    """A seekable file that FFmpeg decodes."""

    is_replayable = True

    def __init__(self, path: Path, fps: float | None = None, intensity_range: IntensityRange | None = None) -> None:
        super().__init__(str(path), fps, intensity_range)
        self._path = path.absolute()  # FFmpeg would parse the relative path "take:1.mp4" as a protocol.
        # The state of random access: an open decoder, the frames that it yields next, and the last one it yielded.
        self._lock = threading.RLock()
        self._decoder: Decoder | None = None
        self._next_frames: Iterator[DecodedFrame] = iter(())
        self._last_frame: DecodedFrame | None = None
        self._packet_index: PacketIndex | None = None
        self._max_indexed_frame = 0.0
        self._properties: VideoProperties | None = None
        decoder = self._get_random_access_decoder()
        self.fps = fps or decoder.fps
        duration = (decoder.container.duration or 0) / 1e6
        self.frame_count = decoder.stream.frames or round(duration * decoder.fps) or None
        self._time_base, self._is_high_depth_gray = decoder.time_base, decoder.is_high_depth_gray
        self._frame_bytes = decoder.frame_bytes
        self._has_discontinuities = bool(decoder.container.format.flags & av.format.Flags.ts_discont.value)

    @property
    def properties(self) -> VideoProperties:  # type: ignore[override]
        with self._lock:
            if self._properties is None:
                with suppress(InputError):
                    self._decode_frame(0)  # Sets them.
                self._properties = self._properties or self._read_properties(self._get_random_access_decoder(), None)
            return self._properties

    def read_frames(self, start: int = 0) -> Frames:
        self.close()  # Frees the reference frames of the random access decoder.
        return prefetch_frames(self._read_forward(start))

    def read_frames_backward(self, last: int) -> Frames:
        return prefetch_frames(self._read_backward(last))

    def read_frame(self, index: int) -> Frame:
        """Reads one frame, and keeps the decoder open. A later frame of the same group of pictures needs no seek."""
        time, image = self._decode_frame(index)
        return self._make_frame(index, image, time)

    def count_frames(self) -> int:
        """Counts the packets, and decodes only the last frames unless they contradict that count."""
        with closing(self._open_decoder()) as decoder:
            last_frames = self._decode_from(decoder, max(0, len(self._get_packet_index().timestamps) - 2))
            return 1 + max((frame.frame_index for frame in last_frames), default=-1)

    def compute_fingerprint(self) -> str:
        return self._hash_file(self._path)

    def close(self) -> None:
        with self._lock:
            if self._decoder is not None:
                self._decoder.close()
            self._decoder, self._next_frames, self._last_frame = None, iter(()), None

    def _open_decoder(self) -> Decoder:
        return Decoder(str(self._path), self.name)

    def _get_random_access_decoder(self) -> Decoder:
        # More threads would decode ahead, which is wasted work before a seek.
        self._decoder = self._decoder or Decoder(str(self._path), self.name, max_threads=1)
        return self._decoder

    def _get_packet_index(self, frame_index: float = math.inf) -> PacketIndex:
        """Returns an index that reaches `frame_index`. That of a long file is rebuilt with geometric growth."""
        with self._lock:
            if self._packet_index is None or frame_index > self._max_indexed_frame:
                self._last_frame = None  # Indexing moves the decoder.
                limit = INDEX_GROWTH * max(frame_index, MIN_INDEXED_FRAME)
                # Where timestamps may restart, only a complete index shows whether seeking is safe.
                if self._has_discontinuities or 2 * limit > (self.frame_count or 0):
                    limit = math.inf
                self._packet_index = build_packet_index(self._get_random_access_decoder(), limit)
                self._max_indexed_frame = limit
            return self._packet_index

    def _read_properties(self, decoder: Decoder, first_frame: av.VideoFrame | None) -> VideoProperties:
        properties = decoder.read_properties(first_frame)._replace(fps=self.fps)
        # A stream may have no decoder or, in MPEG-TS, be announced but never sent.
        streams = decoder.container.streams.audio
        indices = tuple(stream.index for stream in streams if stream.codec_context and stream.codec_context.sample_rate)
        if not indices or self._fps_override:
            return properties
        if first_frame is None:
            origin = (decoder.stream.start_time or 0) * self._time_base
        else:
            origin = (decoder.get_timestamp(first_frame) or 0) * self._time_base
        return properties._replace(soundtrack=Soundtrack(self._path, indices, partial(self._read_origins, origin)))

    def _measure_intensity_range(self) -> IntensityRange | None:
        if not self._is_high_depth_gray:
            return None
        with closing(self._open_decoder()) as decoder:
            packet_count = sum(1 for _ in decoder.read_packets())  # Unlike `count_frames`, tolerates corruption.
        with closing(self):
            return measure_intensity_range(lambda index: np.asarray(self._decode_frame(index)[1]), packet_count)

    def _read_frame_times(self, position: Position) -> Iterator[tuple[int, float]]:
        estimate = position.value * self.fps
        for _ in range(2):  # At a variable frame rate, the position may lie beyond a partial index.
            timestamps = self._get_packet_index(estimate).timestamps
            index = np.searchsorted((timestamps - timestamps[:1]) * self._time_base, position.value - TIME_TOLERANCE)
            estimate = int(index) if index < len(timestamps) else math.inf
        with closing(self._open_decoder()) as decoder:
            for frame in self._decode_from(decoder, max(0, int(index) - 1)):
                yield frame.frame_index, frame.time

    def _read_origins(self, origin: float) -> Iterator[float]:
        """Yields `origin`, and then the same shifts as `Decoder.assign_times` makes, without decoding."""
        yield origin
        end_time = -np.inf
        with closing(self._open_decoder()) as decoder:
            for packet in decoder.read_packets():
                time = (decoder.get_timestamp(packet) or 0) * self._time_base - origin
                if packet.is_keyframe and time < end_time - 0.5 / self.fps:
                    origin, time = origin + time - end_time, end_time
                    yield origin
                end_time = max(end_time, time + 1 / self.fps)

    def _read_forward(self, start: int) -> Frames:
        with closing(self._open_decoder()) as decoder:
            for index, time, video_frame in self._decode_from(decoder, start):
                yield self._make_frame(index, decoder.convert_to_image(video_frame), time)

    def _read_backward(self, last: int) -> Frames:
        """Decodes chunks forward, and yields each in reverse."""
        memory_length = max(1, MAX_BACKWARD_BYTES // self._frame_bytes)
        spool_length = 0  # Most corrections end within the first chunk, which spooling would delay.
        with closing(FrameStack(memory_length)) as stack:
            while last >= 0:
                first = self._find_chunk_start(last, memory_length, spool_length)
                # A decoder's frame pool is freed only with the decoder, so each chunk has its own.
                with closing(self._open_decoder()) as decoder:
                    for frame in islice(self._decode_from(decoder, first), last + 1 - first):
                        stack.push(frame)
                index = None
                for index, time, video_frame in stack.pop_all():
                    yield self._make_frame(index, decoder.convert_to_image(video_frame), time)
                last = (min(first, self.count_frames()) if index is None else index) - 1  # None: beyond the end.
                spool_length = MAX_SPOOL_BYTES // self._frame_bytes

    def _find_chunk_start(self, last: int, memory_length: int, spool_length: int) -> int:
        """Prefers a key frame, because the frames from the preceding one are decoded in any case."""
        first = last + 1 - memory_length
        if first <= 0:
            return 0
        key_indices = self._get_packet_index(last).key_frame_indices
        if (keys_in_memory := key_indices[(first <= key_indices) & (key_indices <= last)]).size:
            return int(keys_in_memory[0])
        return max(first - spool_length, self._get_packet_index(last).find_key_frame(first))

    def _decode_frame(self, index: int) -> tuple[float, Pixels]:
        """Returns the time and the unmapped image of a frame, using the random access decoder."""
        with self._lock:
            decoder = self._get_random_access_decoder()
            # Indexing takes a pass over the file, which would delay the start of tracking at frame 0.
            key_frame_index = self._get_packet_index(index).find_key_frame(index) if index else 0
            frame, self._last_frame = self._last_frame, None  # After an error, the next call seeks.
            if frame is None or not key_frame_index - 1 <= frame.frame_index <= index:
                self._next_frames = self._decode_from(decoder, index)
                frame = None
            if frame is None or frame.frame_index != index:
                frame = next((each for each in self._next_frames if each.frame_index == index), None)
            if frame is None:
                raise self.make_missing_frame_error(Position(index))
            self._last_frame = frame
            if index == 0 and self._properties is None:  # A trimmed file decodes many hidden frames before this one.
                self._properties = self._read_properties(decoder, frame.video_frame)
            return frame.time, decoder.convert_to_image(frame.video_frame)

    def _decode_from(self, decoder: Decoder, start: int) -> Iterator[DecodedFrame]:
        """Decodes from frame `start`: by seeking if the frames match the packet index, or else from frame 0."""
        if (start > MIN_SEEK_INDEX or decoder.is_used) and len(timestamps := self._get_packet_index(start).timestamps):
            for frame in self._seek(decoder, start):
                expected = timestamps[frame.frame_index : frame.frame_index + 1].tolist()
                if frame.frame_index <= start and [decoder.get_timestamp(frame.video_frame)] != expected:
                    break
                if frame.frame_index >= start:
                    yield frame
            else:
                return
        decoder.rewind()
        yield from islice(decoder.decode_with_times(), start, None)

    def _seek(self, decoder: Decoder, start: int) -> Iterator[DecodedFrame]:
        """Decodes from a key frame at or before frame `start`."""
        timestamps = self._get_packet_index(start).timestamps[: start + 1]
        for margin in SEEK_MARGINS:
            video_frames = decoder.seek(int(timestamps[max(0, len(timestamps) - 1 - margin)]))
            for first_frame in islice(video_frames, 1):
                for index in np.flatnonzero(timestamps == decoder.get_timestamp(first_frame)):
                    return decoder.assign_times(chain([first_frame], video_frames), int(index), int(timestamps[0]))
        decoder.rewind()
        return decoder.decode_with_times()
