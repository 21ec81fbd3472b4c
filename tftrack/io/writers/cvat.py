"""Tracks as "CVAT for video 1.1" XML."""

import math
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tftrack.io.sources.base import Frame
from tftrack.io.writers.base import OUTPUT_TAG, Pose, Poses, get_class_name
from tftrack.io.writers.text import TextFormat
from tftrack.regions.formats import affine_to_xywhr

_PROLOG = f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {OUTPUT_TAG} -->\n'
_NON_XML_CHARACTERS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_SPOOLED_BYTES = 1 << 18  # Per target. A longer track goes to a temporary file.


class CvatFormat(TextFormat):
    """One track of rotated boxes per target. The file is ordered by track, so all of it follows the last frame.

    Every box is a key frame, because CVAT imports no others. An `outside` box ends each run of visible frames.

    Args:
        video_name: the task's name.
        frame_size: width and height.
        count_frames: returns the length of the video, given the last tracked frame's index.
    """

    def __init__(
        self, names: Sequence[str], video_name: str, frame_size: Sequence[int], count_frames: Callable[[int], int]
    ) -> None:
        self._labels = [_replace_invalid_characters(get_class_name(name)) for name in names]
        self._video_name, self._frame_size, self._count_frames = video_name, frame_size, count_frames
        self._box_files = [tempfile.SpooledTemporaryFile(_MAX_SPOOLED_BYTES, "w+") for _ in names]  # noqa: SIM115
        self._visible_poses: list[Pose | None] = [None] * len(names)
        self._last_index = -1

    def format_frame(self, frame: Frame, poses: Poses) -> str:
        self._add_boxes(frame.index, poses)
        self._last_index = frame.index
        return ""

    def format_end(self) -> Iterator[str]:
        if self._last_index < 0:
            return
        frame_count = self._count_frames(self._last_index)
        if frame_count > self._last_index + 1:  # CVAT would extend each track to the end of the video.
            self._add_boxes(self._last_index + 1, [None] * len(self._labels))
        yield f"{_PROLOG}<annotations>\n  <version>1.1</version>\n  {self._format_meta(frame_count)}\n"
        for track_id, (label, box_file) in enumerate(zip(self._labels, self._box_files, strict=True)):
            with box_file:
                if box_file.tell():  # CVAT rejects a track without boxes.
                    track = Element("track", id=str(track_id), label=label, source="semi-auto")
                    start_tag = tostring(track, "unicode", short_empty_elements=False).removesuffix("</track>")
                    yield f"  {start_tag}\n"
                    box_file.seek(0)
                    while lines := box_file.read(_MAX_SPOOLED_BYTES):
                        yield lines
                    yield "  </track>\n"
        yield "</annotations>\n"

    def _add_boxes(self, frame_index: int, poses: Poses) -> None:
        visible_poses = [None if pose is None or pose.lost else pose for pose in poses]
        for box_file, pose, previous_pose in zip(self._box_files, visible_poses, self._visible_poses, strict=True):
            if box_pose := pose or previous_pose:
                box_file.write(f"    {_format_box(frame_index, box_pose, is_outside=pose is None)}\n")
        self._visible_poses = visible_poses

    def _format_meta(self, frame_count: int) -> str:
        meta = Element("meta")
        task = SubElement(meta, "task")
        _add_text_elements(task, name=_replace_invalid_characters(self._video_name), size=frame_count)
        _add_text_elements(task, mode="interpolation", start_frame=0, stop_frame=frame_count - 1)
        labels = SubElement(task, "labels")
        for label in dict.fromkeys(self._labels):
            _add_text_elements(SubElement(labels, "label"), name=label, type="rectangle", attributes="")
        _add_text_elements(SubElement(task, "original_size"), width=self._frame_size[0], height=self._frame_size[1])
        indent(meta, level=1)
        return tostring(meta, "unicode")


def is_tagged_cvat_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_PROLOG)) == _PROLOG.encode()


def _format_box(frame_index: int, pose: Pose, is_outside: bool) -> str:
    """CVAT rotates the box clockwise about its center, by degrees in [0, 360)."""
    x, y, width, height, rotation = affine_to_xywhr(pose.affine).tolist()
    numbers = {"xtl": x - width / 2, "ytl": y - height / 2, "xbr": x + width / 2, "ybr": y + height / 2}
    numbers["rotation"] = round(math.degrees(rotation), 2) % 360
    flags = {"frame": frame_index, "keyframe": 1, "outside": int(is_outside), "occluded": 0, "z_order": 0}
    attributes = {key: str(value) for key, value in flags.items()}
    return tostring(Element("box", attributes | {key: f"{value:.2f}" for key, value in numbers.items()}), "unicode")


def _add_text_elements(parent: Element, **values: object) -> None:
    for tag, value in values.items():
        SubElement(parent, tag).text = str(value)


def _replace_invalid_characters(text: str) -> str:
    return _NON_XML_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)
