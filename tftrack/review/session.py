"""What the page shows and edits in both of its modes, the review and the box picker."""

import base64
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2

from tftrack.io.frames import check_frame
from tftrack.io.marks import Mark
from tftrack.io.sources.base import Frame
from tftrack.io.writers.drawing import COLORS
from tftrack.regions import region_to_polygon
from tftrack.review.editor import AnnotationEditor, Annotations

Json = dict[str, Any]

# Without chroma subsampling, a small target keeps its edges when the user zooms in.
_FULL_SIZE_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
_PLAYBACK_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 80)


class Session(ABC):
    """The state behind one page. Request threads call its methods concurrently.

    Attributes:
        frame_count: one more than the last frame index that the page may request.
    """

    def __init__(
        self, name: str, first_frame: Frame, fps: float, pixel_aspect_ratio: Fraction, annotations: Annotations
    ) -> None:
        height, width = check_frame(first_frame.image).shape[:2]
        self.frame_count = first_frame.index + 1
        self._first_index = first_frame.index
        self._video = {
            "name": format_path(Path(name).name or name),
            "width": width,
            "height": height,
            "fps": fps,
            "pixel_aspect_ratio": float(pixel_aspect_ratio),
        }
        self._lock = threading.RLock()
        self._editor = AnnotationEditor(annotations, (width, height), self._commit_annotations)

    @property
    def marks(self) -> list[Mark]:
        return list(self._editor.annotations.marks)

    @contextmanager
    def edit(self) -> Iterator[AnnotationEditor]:
        """Gives the caller exclusive use of the editor."""
        with self._lock:
            yield self._editor

    def get_state(self, known_revision: int | None = None) -> Json:
        """Returns what the page polls. The marks are omitted if the page has them, at `known_revision`."""
        with self._lock:
            editor, annotations = self._editor, self._editor.annotations
            state: Json = {
                "video": self._video | {"frame_count": self.frame_count},
                "first_index": self._first_index,
                "colors": [f"#{bytes(color).hex()}" for color in COLORS],
                "revision": editor.revision,
                "can_undo": editor.can_undo,
                "can_redo": editor.can_redo,
                "calibration": _describe_calibration(annotations),
            }
            if known_revision != editor.revision:
                marks = sorted(annotations.marks, key=lambda mark: mark.frame or 0)
                state |= {"names": annotations.names, "marks": list(map(_describe_mark, marks))}
            return state

    @abstractmethod
    def read_frames(self, indices: range, max_side: int | None = None) -> list[Json]:
        """Returns the results of `encode_frame`, for at least the first of `indices`."""

    def _commit_annotations(self, annotations: Annotations) -> None:  # noqa: B027
        """Is called before each change, and may raise to reject it."""


def encode_frame(frame: Frame, max_side: int | None) -> Json:
    """Returns a frame's index, time and base64 JPEG. `max_side`, in pixels, selects a faster encoding for playback."""
    image = frame.image
    if max_side and (scale := max_side / max(image.shape[:2])) < 1:
        image = cv2.resize(image, [max(1, round(side * scale)) for side in image.shape[1::-1]])
    options = _PLAYBACK_JPEG if max_side else _FULL_SIZE_JPEG
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)
    return {"index": frame.index, "time": frame.time, "jpeg": base64.b64encode(jpeg.tobytes()).decode()}


def format_path(path: str | Path) -> str:
    """Returns a path for display. Bytes that are not UTF-8 become U+FFFD."""
    return os.fsencode(path).decode(errors="replace")


def _describe_mark(mark: Mark) -> Json:
    if not mark.has_region:
        return {"name": mark.name, "frame": mark.frame, "kind": mark.region, "polygon": None}
    return {"name": mark.name, "frame": mark.frame, "kind": "box", "polygon": region_to_polygon(mark.region).tolist()}


def _describe_calibration(annotations: Annotations) -> Json | None:
    if (config := annotations.parse_calibration()) is None:
        return None
    return {"points": [config.points[:2], config.points[2:]], "length": f"{config.lengths[0]:.10g}{config.unit}"}
