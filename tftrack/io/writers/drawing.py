"""Draws polygons, targets and a pixel grid on RGB frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from tftrack.io.writers.base import Pose, Poses

Color = tuple[int, int, int]

# Red is reserved for lost targets.
COLORS = ((0, 230, 118), (0, 176, 255), (255, 214, 0), (213, 110, 255), (24, 255, 255), (255, 158, 64), (198, 255, 0))
LOST_COLOR = (255, 70, 70)
_WHITE = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SUBPIXEL_BITS = 4
_DASHES_PER_SIDE = 5
_REFERENCE_SIDE = 720  # Line widths and font sizes scale with the frame's longer side relative to this.
_MAX_GRID_LINES = 20


def draw_polygon(
    canvas: np.ndarray, polygon: np.ndarray, color: Sequence[int], thickness: int, dashed: bool = False
) -> None:
    """Draws the antialiased outline of an (N, 2) polygon in place."""
    segments = np.stack([polygon, np.roll(polygon, -1, 0)], 1)
    if dashed:
        fractions = np.linspace(0, 1, 2 * _DASHES_PER_SIDE).reshape(-1, 1, 2, 1)
        segments = (segments[:, :1] * (1 - fractions) + segments[:, 1:] * fractions).reshape(-1, 2, 2)
    cv2.polylines(canvas, list(_to_fixed_point(segments)), False, color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_targets(image: np.ndarray, names: Sequence[str], poses: Poses) -> np.ndarray:
    """Returns a copy with each target's polygon, first corner, name and score. A lost target is red and dashed."""
    return draw_targets_in_place(image.copy(), names, poses)


def draw_targets_in_place(canvas: np.ndarray, names: Sequence[str], poses: Poses) -> np.ndarray:
    for index, (name, pose) in enumerate(zip(names, poses, strict=True)):
        if pose is not None:
            _draw_target(canvas, name, pose, LOST_COLOR if pose.lost else COLORS[index % len(COLORS)])
    return canvas


def draw_grid(image: np.ndarray) -> np.ndarray:
    """Returns a copy of the same size with labeled grid lines, for reading off pixel coordinates."""
    height, width = image.shape[:2]
    spacing = next((step for step in (50, 100, 200) if max(height, width) <= _MAX_GRID_LINES * step), 500)
    canvas = image.copy()
    for lines in (canvas[::spacing], canvas[:, ::spacing]):
        lines[:] = np.where(lines.mean(-1, keepdims=True) > 140, 0, 255)  # Black on bright pixels, white on dark.
    for x in range(spacing, width - spacing * 2 // 3, spacing):
        _draw_label(canvas, str(x), x, 0, _WHITE)
    for y in range(spacing, height - spacing // 3, spacing):
        _draw_label(canvas, str(y), 0, y, _WHITE)
    return canvas


def _draw_target(canvas: np.ndarray, name: str, pose: Pose, color: Color) -> None:
    polygon = pose.polygon
    thickness = max(1, round(1.7 * max(canvas.shape[:2]) / _REFERENCE_SIDE))
    draw_polygon(canvas, polygon, color, thickness, dashed=pose.lost)
    radius = (thickness + 2) << _SUBPIXEL_BITS
    cv2.circle(canvas, _to_fixed_point(polygon[0]).tolist(), radius, color, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
    left, top = polygon.min(0)
    status = "lost" if pose.lost else f"{pose.score:.2f}"
    _draw_label(canvas, f"{name}: {status}", round(left), round(top) - thickness - 3, color, above=True)


def _draw_label(canvas: np.ndarray, text: str, x: int, y: int, color: Color, above: bool = False) -> None:
    """Draws black text on a `color` rectangle, right of and below (or `above`) (x, y), clamped to the canvas."""
    font_scale = max(0.36, 0.45 * max(canvas.shape[:2]) / _REFERENCE_SIDE)
    (width, height), descent = cv2.getTextSize(text, _FONT, font_scale, 1)
    width, height = width + 4, height + descent + 2
    x = max(0, min(x, canvas.shape[1] - width))
    y = max(0, min(y - height if above else y, canvas.shape[0] - height))
    cv2.rectangle(canvas, (x, y), (x + width, y + height), color, cv2.FILLED)
    cv2.putText(canvas, text, (x + 2, y + height - descent - 1), _FONT, font_scale, (0, 0, 0), 1, cv2.LINE_AA)


def _to_fixed_point(points: np.ndarray) -> np.ndarray:
    """Converts to OpenCV's fixed-point coordinates, in which pixel centers are integers."""
    return np.clip((points - 0.5) * 2**_SUBPIXEL_BITS, -(2**24), 2**24).round().astype(np.int32)
