"""Cameras, network streams and pipes, which are not seekable."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count

import cv2
import numpy as np

from tftrack.errors import InputError
from tftrack.io.intensity import IntensityRange, measure_intensity_range
from tftrack.io.sources.base import DEFAULT_FPS, Frame, Frames, Source
from tftrack.io.sources.decoder import Decoder
from tftrack.io.sources.position import Position

READ_TIMEOUT = 15.0  # Seconds.
MAX_CAMERA_INDEX = 99  # OpenCV reads the hundreds of an index as the choice of a back end.


class SequentialSource(Source):
    """Keeps its latest frame, so that the frame on which the user draws a box can still be tracked."""

    _incoming_frames: Iterator[Frame]
    _latest_frame: Frame | None

    def read_frames(self, start: int = 0) -> Frames:
        while self._latest_frame is not None:
            if self._latest_frame.index >= start:
                yield self._latest_frame
            self._latest_frame = next(self._incoming_frames, None)

    def _start_reading(self, frames: Iterator[Frame]) -> None:
        self._incoming_frames = frames
        self._latest_frame = next(frames, None)

    def _read_frame_times(self, position: Position) -> Iterator[tuple[int, float]]:
        return ((frame.index, frame.time) for frame in self.read_frames())


class Stream(SequentialSource):
    """A URL or a named pipe. High-depth gray video is mapped from the intensity range of its first frame."""

    def __init__(self, location: str, fps: float | None, intensity_range: IntensityRange | None) -> None:
        name = re.sub(r"(?<=//)[^/]*@|\?.*", "", location)  # Keeps passwords and tokens out of messages.
        super().__init__(name, fps, intensity_range)
        self._decoder = Decoder(location, name, READ_TIMEOUT)
        self.fps = fps or self._decoder.fps
        self.is_live = "://" in location and self._decoder.container.duration is None
        self._start_reading(self._receive_frames())

    def _receive_frames(self) -> Frames:
        with closing(self._decoder) as decoder:
            for index, seconds, video_frame in decoder.decode_with_times(skip_corrupt=self.is_live):
                image = decoder.convert_to_image(video_frame)
                if index == 0:
                    self.properties = decoder.read_properties(video_frame)._replace(fps=self.fps)
                    if self.intensity_range is None:
                        self.intensity_range = measure_intensity_range([np.asarray(image)].__getitem__, 1)
                yield self._make_frame(index, image, seconds)


class Camera(SequentialSource):
    """A local camera. A frame's time is the time at which it was read."""

    is_live = True

    def __init__(self, camera_index: int, fps: float | None, intensity_range: IntensityRange | None) -> None:
        super().__init__(f"camera {camera_index}", fps, intensity_range)
        capture = cv2.VideoCapture(camera_index) if 0 <= camera_index <= MAX_CAMERA_INDEX else None
        if capture is None or not capture.isOpened():
            raise InputError(f"there is no file named {camera_index}, and {self.name} cannot be opened")
        self.fps = fps or max(0, capture.get(cv2.CAP_PROP_FPS)) or DEFAULT_FPS
        self._start_reading(self._capture_frames(capture))

    def _capture_frames(self, capture: cv2.VideoCapture) -> Frames:
        start_time = 0.0
        try:
            for index in count():
                is_received, image = capture.read()
                if not is_received:
                    raise InputError(f"{self.name} stopped sending frames")
                now = time.perf_counter()
                start_time = start_time or now
                yield self._make_frame(index, cv2.cvtColor(image, cv2.COLOR_BGR2RGB), now - start_time)
        finally:
            capture.release()
