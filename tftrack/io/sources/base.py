"""The interface of a frame source."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np

from tftrack.errors import InputError
from tftrack.io.frames import LazyImage, Pixels, to_rgb
from tftrack.io.intensity import IntensityRange, convert_to_uint8, validate_intensity_range
from tftrack.io.sources.position import TIME_TOLERANCE, Position
from tftrack.io.sources.properties import VideoProperties

DEFAULT_FPS = 30.0
MIN_FPS, MAX_FPS = 1e-4, 1000
PREFETCH_FRAME_COUNT = 3  # Covers the decoding time of a key frame. A 1080p frame takes 6 MB.
_FINGERPRINT_BLOCK_COUNT, _FINGERPRINT_BLOCK_BYTES = 16, 1 << 16


@dataclass(frozen=True, slots=True)
class Frame:
    """An image with its 0-based index and its time in seconds since the first frame.

    Attributes:
        pixels: the image, which may not be converted to RGB yet. Slicing it converts only that region.
    """

    index: int
    time: float
    pixels: Pixels

    @property
    def image(self) -> np.ndarray:
        """The whole image as an array."""
        return np.asarray(self.pixels)


Frames = Generator[Frame, None, None]
EMPTY_IMAGE = np.zeros((0, 0, 3), np.uint8)  # For a frame of which only the index and time are needed.


class Source(ABC):
    """A sequence of frames.

    Attributes:
        name: identifies the source in messages.
        fps: the nominal frame rate. Each frame has its own exact time.
        frame_count: an estimate for progress bars, or None. A header can be wrong: `count_frames` is exact.
        is_live: whether the source runs until the user stops it.
        is_replayable: whether its frames can be read more than once.
    """

    frame_count: int | None = None
    is_live = False
    is_replayable = False

    def __init__(self, name: str, fps: float | None, intensity_range: IntensityRange | None) -> None:
        if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
            raise InputError(f"fps must be between {MIN_FPS:g} and {MAX_FPS:g}, got {fps:g}")
        self.name = name
        self.fps = fps or DEFAULT_FPS
        self._fps_override = fps
        self._range_override = validate_intensity_range(intensity_range)

    @cached_property
    def properties(self) -> VideoProperties:
        """Reading them may decode a frame."""
        return VideoProperties(self.fps)

    @property
    def pixel_aspect_ratio(self) -> Fraction:
        """The displayed width of a pixel divided by its height."""
        return self.properties.pixel_aspect_ratio

    @cached_property
    def intensity_range(self) -> IntensityRange | None:
        """The stored values that map to 0 and 255, or None if the frames are not mapped."""
        return self._range_override or self._measure_intensity_range()

    @abstractmethod
    def read_frames(self, start: int = 0) -> Frames:
        """Yields the frames from index `start` onward. Raises `InputError` at the first corrupt frame."""

    def read_frames_backward(self, last: int) -> Frames:
        """Yields the frames from index `last` down to 0, in bounded memory."""
        raise InputError(f"{self.name} is not seekable, so it cannot be tracked backward")

    def read_frame(self, index: int) -> Frame:
        with closing(self.read_frames(index)) as frames:
            for frame in frames:
                return frame
        raise self.make_missing_frame_error(Position(index))

    def count_frames(self) -> int:
        return sum(1 for _ in self.read_frames())

    def find_index(self, position: Position) -> int:
        """Returns the index of the first frame at or after `position`."""
        if not position.is_time:
            return int(position.value)
        if self._fps_override or (frame_times := self._read_frame_times(position)) is None:
            return math.ceil((position.value - TIME_TOLERANCE) * self.fps)
        for index, time in frame_times:
            if not position.is_after(index, time):
                return index
        raise self.make_missing_frame_error(position)

    def compute_fingerprint(self) -> str | None:
        """Hashes the input, so that a run resumes only on the same frames. Returns None if it is not seekable."""
        return None

    def make_missing_frame_error(self, position: Position) -> InputError:
        return InputError(f"{self.name} ends before {position}" if position.value else f"{self.name} has no frames")

    def close(self) -> None:  # noqa: B027
        """Releases the file that `read_frame` keeps open."""

    def _read_frame_times(self, position: Position) -> Iterator[tuple[int, float]] | None:
        """Returns each frame's index and time from some frame before `position` on, or None without timestamps."""
        return None

    def _measure_intensity_range(self) -> IntensityRange | None:
        return None

    def _make_frame(self, index: int, image: Pixels, time: float | None = None) -> Frame:
        """Converts a decoded image to RGB uint8. `time` is its timestamp in seconds, if it has one."""
        if time is None or self._fps_override:
            time = index / self.fps
        if isinstance(image, LazyImage) and self.intensity_range is None:
            return Frame(index, time, image)
        return Frame(index, time, to_rgb(convert_to_uint8(np.asarray(image), self.intensity_range)))

    def _hash_file(self, path: Path) -> str:
        """Hashes a file's size, evenly spaced blocks of its content, and the overrides."""
        size = path.stat().st_size
        digest = sha256(str(size).encode())
        with path.open("rb") as file:
            for block_index in range(_FINGERPRINT_BLOCK_COUNT):
                file.seek(size * block_index // _FINGERPRINT_BLOCK_COUNT)
                digest.update(file.read(_FINGERPRINT_BLOCK_BYTES))
        if self._fps_override or self._range_override:
            digest.update(ascii((float(self.fps), self._range_override)).encode())
        return digest.hexdigest()


def prefetch_frames(frames: Frames) -> Frames:
    """Yields `frames`, and re-raises their error, while a background thread decodes the next ones."""
    with closing(frames), ThreadPoolExecutor(1, "tftrack-read") as executor:

        def read_next_frame() -> Frame | None:
            return next(frames, None)

        pending = deque([executor.submit(read_next_frame)])
        while (frame := pending.popleft().result()) is not None:
            yield frame
            pending.extend(executor.submit(read_next_frame) for _ in range(PREFETCH_FRAME_COUNT - len(pending)))
