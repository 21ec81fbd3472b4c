"""An iterable of arrays or PIL images as a frame source."""

import tempfile
from collections.abc import Iterable
from itertools import islice
from typing import IO, Any

import numpy as np

from tftrack.errors import InputError
from tftrack.io.frames import check_frame
from tftrack.io.intensity import IntensityRange
from tftrack.io.sources.base import Frame, Frames, Source


class FrameIterable(Source):
    """Iterates once, in the caller's thread. Frames that are read backward are spooled to a temporary file."""

    def __init__(
        self, images: Iterable[Any], fps: float | None = None, intensity_range: IntensityRange | None = None
    ) -> None:
        super().__init__("the iterable", fps, intensity_range)
        if isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4:
            raise InputError(f"an array of shape {images.shape} is one frame: pass a list or an iterable of frames")
        self._indexed_images = enumerate(images)
        self._spool: IO[bytes] | None = None
        self._spool_offsets: list[int] = []

    def read_frames(self, start: int = 0) -> Frames:
        if self._spool is not None:
            with self._spool:
                yield from map(self._read_spooled_frame, range(start, len(self._spool_offsets)))
        for index, image in self._indexed_images:
            if index >= start:
                yield Frame(index, index / self.fps, check_frame(image, self.intensity_range))

    def read_frames_backward(self, last: int) -> Frames:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        for _, image in islice(self._indexed_images, last + 1):
            self._spool_offsets.append(self._spool.tell())
            np.save(self._spool, check_frame(image, self.intensity_range))
        yield from map(self._read_spooled_frame, reversed(range(len(self._spool_offsets))))

    def _read_spooled_frame(self, index: int) -> Frame:
        assert self._spool is not None
        self._spool.seek(self._spool_offsets[index])
        return Frame(index, index / self.fps, np.load(self._spool))
