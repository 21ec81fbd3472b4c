"""The base class of video outputs, and the video with the targets drawn."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tftrack.io.sources.base import Frame
from tftrack.io.sources.properties import VideoProperties
from tftrack.io.writers.base import Poses, Writer
from tftrack.io.writers.drawing import draw_targets_in_place
from tftrack.io.writers.encoder import Encoder


class VideoWriter(Writer):
    """Writes a video with the timing, the pixel aspect ratio, the colors and the sound of `properties`.

    Attributes:
        has_reached_source_end: set it before `close` to keep the sound that follows the source's last frame.
    """

    needs_images = True

    def __init__(self, path: Path, properties: VideoProperties) -> None:
        super().__init__(path)
        self.has_reached_source_end = False
        self._has_last_frame = False
        self._canvas = np.empty(0, np.uint8)
        self._encoder = Encoder(
            self.partial_path,
            path.suffix,
            properties.fps,
            properties.pixel_aspect_ratio,
            properties.colors,
            properties.soundtrack,
        )

    def close(self) -> None:
        self._encoder.close(keeps_trailing_sound=self.has_reached_source_end and self._has_last_frame)

    def _copy_to_canvas(self, frame: Frame) -> np.ndarray:
        """Copies the image to a reused array. The page faults of a new one would cost more than the copy."""
        if self._canvas.shape != frame.pixels.shape:
            self._canvas = np.empty(frame.pixels.shape, np.uint8)
        np.copyto(self._canvas, frame.image)
        return self._canvas

    def _encode_image(self, image: np.ndarray | None, time: float) -> None:
        """Encodes the next frame. None omits it."""
        self._has_last_frame = image is not None
        if image is not None:
            self._encoder.write(image, time)


class RenderedVideoWriter(VideoWriter):
    """Writes each frame with its targets' polygons, names and scores."""

    def __init__(self, path: Path, properties: VideoProperties, names: Sequence[str]) -> None:
        super().__init__(path, properties)
        self._names = names

    def _write_frame(self, frame: Frame, poses: Poses) -> None:
        self._encode_image(draw_targets_in_place(self._copy_to_canvas(frame), self._names, poses), frame.time)
