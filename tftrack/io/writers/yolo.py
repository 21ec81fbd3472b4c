"""Tracks as a zipped Ultralytics YOLO data set, of boxes or of oriented boxes."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from tftrack.io.sources.base import Frame
from tftrack.io.writers.base import OUTPUT_TAG, Pose, Poses, Writer, get_class_name
from tftrack.io.writers.image import encode_image
from tftrack.io.writers.text import TextFormat
from tftrack.regions import box_to_polygon, polygon_to_box
from tftrack.regions.formats import affine_to_xywhr, xywhr_to_polygon

_IMAGE_DIRECTORY, _LABEL_DIRECTORY = "images/train", "labels/train"
_MIN_VISIBLE_AREA = 1.0  # Square pixels.


class YoloFormat(TextFormat):
    """A frame's label file: a line per visible target, clipped to the frame and normalized by its size.

    Args:
        frame_size: width and height.
        is_oriented: whether a line has the four corners of a rotated rectangle, instead of the box's center and size.
    """

    def __init__(self, names: Sequence[str], frame_size: Sequence[int], is_oriented: bool) -> None:
        self.class_names = list(dict.fromkeys(map(get_class_name, names)))
        self._class_indices = [self.class_names.index(get_class_name(name)) for name in names]
        self._frame_size, self._is_oriented = np.array(frame_size), is_oriented

    def format_frame(self, frame: Frame, poses: Poses) -> str:
        lines = []
        for class_index, pose in zip(self._class_indices, poses, strict=True):
            if pose is not None and not pose.lost and (corners := self._clip_to_frame(pose)) is not None:
                points = corners if self._is_oriented else np.array([corners.mean(0), np.ptp(corners, axis=0)])
                values = (f"{value:.6f}" for value in (points / self._frame_size).flat)
                lines.append(f"{class_index} {' '.join(values)}\n")
        return "".join(lines)

    def _clip_to_frame(self, pose: Pose) -> np.ndarray | None:
        """Returns the corners of the rectangle's visible part, or None. Ultralytics rejects corners outside a frame."""
        corners = xywhr_to_polygon(affine_to_xywhr(pose.affine)) if self._is_oriented else box_to_polygon(pose.box)
        if (corners >= 0).all() and (corners <= self._frame_size).all():
            return corners
        frame_polygon = box_to_polygon((0, 0, *self._frame_size))
        area, visible_polygon = cv2.intersectConvexConvex(corners.astype(np.float32), frame_polygon.astype(np.float32))
        if area < _MIN_VISIBLE_AREA:
            return None
        # Shortening the rectangle along its own axes first keeps its angle.
        sides = corners[[1, 3]] - corners[0]
        axes = sides / np.linalg.norm(sides, axis=1, keepdims=True)
        shortened = box_to_polygon(polygon_to_box(visible_polygon.reshape(-1, 2) @ axes.T)) @ axes
        return np.clip(shortened, 0, self._frame_size) + 0.0  # Adding 0 removes the sign of -0.


class YoloWriter(Writer):
    """Writes `data.yaml`, and a JPEG image and a label file for each frame in which any target has a pose.

    Args:
        clip_name: starts each file's name, so that the data sets of several clips can be merged.
    """

    needs_images = True

    def __init__(self, path: Path, label_format: YoloFormat, clip_name: str) -> None:
        super().__init__(path)
        self._format = label_format
        self._prefix = re.sub(r"[^\w-]", "_", clip_name)
        self._archive = zipfile.ZipFile(self.partial_path, "w")
        self._archive.comment = OUTPUT_TAG.encode()
        names = json.dumps(label_format.class_names, ensure_ascii=False)  # JSON is valid YAML.
        comment = "# Ultralytics requires val. Point it at another clip's images to measure accuracy."
        self._add_file("data.yaml", f"train: {_IMAGE_DIRECTORY}\n{comment}\nval: {_IMAGE_DIRECTORY}\nnames: {names}\n")

    def _write_frame(self, frame: Frame, poses: Poses) -> None:
        if any(poses):
            stem = f"{self._prefix}_{frame.index:06d}"
            self._add_file(f"{_IMAGE_DIRECTORY}/{stem}.jpg", encode_image(frame.image, ".jpg"))
            self._add_file(f"{_LABEL_DIRECTORY}/{stem}.txt", self._format.format_frame(frame, poses))

    def close(self) -> None:
        self._archive.close()

    def _add_file(self, name: str, data: bytes | str) -> None:
        entry = zipfile.ZipInfo(name)  # Its fixed date makes the archive reproducible.
        entry.external_attr = 0o644 << 16
        self._archive.writestr(entry, data)


def is_tagged_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == OUTPUT_TAG.encode()
    except zipfile.BadZipFile:
        return False


def open_labels(path: Path) -> io.BytesIO:
    """Returns the concatenated label files of an archive that `YoloWriter` wrote, or nothing for any other file."""
    if not is_tagged_archive(path):
        return io.BytesIO()
    with zipfile.ZipFile(path) as archive:
        return io.BytesIO(b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".txt")))
