"""Videos in which one target stays still: a view of the target, or the full frame."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from tftrack.io.frames import Pixels
from tftrack.io.sources.base import Frame
from tftrack.io.sources.properties import BT709, UNSPECIFIED, VideoProperties
from tftrack.io.writers.base import Poses
from tftrack.io.writers.video import VideoWriter

STABILIZE_MODES = ("target", "position", "frame", "frame_position")
VIEW_SCALE = 2.0  # The view's size relative to the target's.
VIEW_SIDE_RANGE = (256, 1080)  # Bounds on the view's longer side, in pixels.


class TargetViewWriter(VideoWriter):
    """Writes a view with square pixels that is centered on the target, for the frames in which it has a pose.

    Args:
        marked_affine: (2, 3), the target's first mark, which sets the view's size and shape.
        position_only: if False, the view also cancels the target's rotation, scale and shear.
    """

    def __init__(
        self, path: Path, properties: VideoProperties, target_index: int, marked_affine: np.ndarray, position_only: bool
    ) -> None:
        colors = properties.colors
        if colors.matrix == UNSPECIFIED:  # Players assume BT.709 for the HD source, but would not for a small view.
            colors = colors._replace(matrix=BT709)
        super().__init__(path, properties._replace(pixel_aspect_ratio=Fraction(1), colors=colors))
        self._target_index = target_index
        pixel_size = np.array([float(properties.pixel_aspect_ratio), 1])
        displayed_sides = marked_affine[:, :2] * pixel_size[:, None]
        view_size = VIEW_SCALE * (np.abs(displayed_sides).sum(1) if position_only else np.hypot(*displayed_sides))
        zoom = np.clip(view_size.max(), *VIEW_SIDE_RANGE) / view_size.max()
        self._view_size = 2 * np.maximum(8, np.round(zoom * view_size / 2)).astype(int)
        self._target_size = zoom * view_size / VIEW_SCALE
        self._fixed_linear = np.diag(1 / (zoom * pixel_size)) if position_only else None

    def _write_frame(self, frame: Frame, poses: Poses) -> None:
        view = None
        if (pose := poses[self._target_index]) is not None:
            linear = pose.affine[:, :2] / self._target_size if self._fixed_linear is None else self._fixed_linear
            view = _warp_view(frame.pixels, linear, pose.affine[:, 2] - linear @ self._view_size / 2, self._view_size)
        self._encode_image(view, frame.time)


class FullFrameWriter(VideoWriter):
    """Writes every frame at its own size, moved so that the target stays where it was marked.

    Shear and changes of the target's aspect ratio are not canceled, because that would distort the whole scene.

    Args:
        marked_affine: (2, 3), the target's first mark.
        position_only: if False, the frame is also rotated and scaled.
    """

    def __init__(
        self, path: Path, properties: VideoProperties, target_index: int, marked_affine: np.ndarray, position_only: bool
    ) -> None:
        super().__init__(path, properties)
        self._target_index, self._position_only = target_index, position_only
        self._marked_affine = self._last_affine = marked_affine
        self._pixel_size = np.array([float(properties.pixel_aspect_ratio), 1])

    def _write_frame(self, frame: Frame, poses: Poses) -> None:
        if (pose := poses[self._target_index]) is not None:
            self._last_affine = pose.affine
        linear = np.eye(2) if self._position_only else self._fit_similarity(self._last_affine)
        origin = self._last_affine[:, 2] - linear @ self._marked_affine[:, 2]
        self._encode_image(_warp_view(frame.pixels, linear, origin, np.array(frame.pixels.shape[1::-1])), frame.time)

    def _fit_similarity(self, affine: np.ndarray) -> np.ndarray:
        """Returns the (2, 2) on-screen rotation and scaling that best maps the marked sides to those of `affine`."""
        marked_sides, sides = ((self._pixel_size * [1, 1j]) @ each[:, :2] for each in (self._marked_affine, affine))
        ratio = np.vdot(marked_sides, sides) / np.vdot(marked_sides, marked_sides)
        displayed = np.array([[ratio.real, -ratio.imag], [ratio.imag, ratio.real]])
        return displayed * self._pixel_size / self._pixel_size[:, None]


def create_stabilized_writer(
    path: Path, properties: VideoProperties, target_index: int, marked_affine: np.ndarray, mode: str
) -> VideoWriter:
    """Returns the writer for one of `STABILIZE_MODES`."""
    writer_type = FullFrameWriter if mode.startswith("frame") else TargetViewWriter
    return writer_type(path, properties, target_index, marked_affine, position_only=mode.endswith("position"))


def _warp_view(pixels: Pixels, linear: np.ndarray, origin: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Returns the view of `size` (width, height) whose point p shows the frame's `linear @ p + origin`."""
    corners = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * size) @ linear.T + origin
    max_index = np.array(pixels.shape[1::-1]) - 1
    (left, top), (right, bottom) = np.clip([corners.min(0) - 2, corners.max(0) + 2], 0, max_index).astype(int)
    # OpenCV's pixel centers are at integer coordinates, in both images.
    matrix = np.column_stack([linear, origin + linear.sum(1) / 2 - 0.5 - (left, top)])
    region = pixels[top : bottom + 1, left : right + 1]
    return cv2.warpAffine(region, matrix, size.tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
