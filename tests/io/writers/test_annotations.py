"""CVAT and YOLO outputs, as other projects' readers load them."""

import json
import subprocess
import venv
import zipfile
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import supervision

from tftrack import InputError, Result
from tftrack.io.sources.base import Frame
from tftrack.io.writers.cvat import CvatFormat
from tftrack.io.writers.paths import OutputPaths
from tftrack.io.writers.text import TextWriter
from tftrack.io.writers.yolo import YoloFormat, YoloWriter
from tftrack.regions import polygon_to_affine

SIZE = (160, 120)
FRAMES = [Frame(index, index / 30, np.full((120, 160, 3), (200, 40, index), np.uint8)) for index in range(2, 8)]
NAMES = ["car#1", 'é <"&": \x01', "car #2", "untracked"]
DATUMARO_SCRIPT = """
import datumaro, json, sys
dataset = datumaro.Dataset.import_from(sys.argv[1], "cvat")
labels = dataset.categories()[datumaro.AnnotationType.label]
print(json.dumps([
    [box.attributes["track_id"], labels[box.label].name, item.attributes["frame"], box.attributes["outside"],
     box.as_polygon()]
    for item in dataset for box in item.annotations
]))
"""


def create_pose(center=(60, 50), degrees=-30, lost=False):
    polygon = np.roll(cv2.boxPoints((center, (40, 20), degrees)), -1, 0).astype(float)
    return Result(polygon_to_affine(polygon), np.array([center[0] - 18, center[1] - 14, 36, 28.0]), degrees, 0.9, lost)


POSE, LOST, OTHER = create_pose(), create_pose(lost=True), create_pose((100, 80), 100)
POSES = [
    [None, None, None, None],
    [POSE, None, None, None],
    [LOST, OTHER, None, None],
    [LOST, None, None, None],
    [LOST, None, None, None],
    [POSE, None, OTHER, None],
]
# The track, label, frame, `outside` flag and pose of each box, in a video that continues after the last frame.
CVAT_BOXES = [
    *((0, "car", frame, is_outside, POSE) for frame, is_outside in ((3, False), (4, True), (7, False), (8, True))),
    *((1, 'é <"&": \ufffd', frame, is_outside, OTHER) for frame, is_outside in ((4, False), (5, True))),
    *((2, "car", frame, is_outside, OTHER) for frame, is_outside in ((7, False), (8, True))),
]


@pytest.fixture
def write_cvat(write_frames, tmp_path):
    def write(frame_count=20):
        cvat_format = CvatFormat(NAMES, "clip.mp4", SIZE, lambda last_index: frame_count)
        return write_frames(TextWriter(tmp_path / "annotations.xml", cvat_format), FRAMES, POSES)

    return write


@pytest.fixture
def load_yolo(write_frames, tmp_path):
    """Returns a function that writes a data set, and loads it with supervision."""

    def load(poses_by_frame, is_oriented):
        writer = YoloWriter(tmp_path / "set.zip", YoloFormat(NAMES, SIZE, is_oriented), "my clip")
        with zipfile.ZipFile(write_frames(writer, FRAMES[: len(poses_by_frame)], poses_by_frame)) as archive:
            archive.extractall(tmp_path)
        paths = (str(tmp_path / name) for name in ("images/train", "labels/train", "data.yaml"))
        return supervision.DetectionDataset.from_yolo(*paths, is_obb=is_oriented)

    return load


def assert_cvat_boxes_equal(actual, expected):
    assert [tuple(box[:4]) for box in actual] == [box[:4] for box in expected]
    for (*_, corners), (*_, pose) in zip(actual, expected, strict=True):
        distances = np.linalg.norm(np.reshape(corners, (4, 1, 2)) - pose.polygon, axis=-1)
        assert distances.min(0).max() < 0.02


@pytest.mark.parametrize("frame_count", [8, 20])
def test_cvat_file_has_rotated_key_frames_and_ends_with_outside_box(frame_count, write_cvat):
    root = ElementTree.parse(write_cvat(frame_count)).getroot()
    boxes = []
    for track in root.iter("track"):
        for box in track:
            left, top, right, bottom = (float(box.get(key)) for key in ("xtl", "ytl", "xbr", "ybr"))
            rotation = float(box.get("rotation"))
            assert box.get("keyframe") == "1" and 0 <= rotation < 360
            corners = cv2.boxPoints((((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top), rotation))
            flags = int(box.get("frame")), box.get("outside") == "1"
            boxes.append((int(track.get("id")), track.get("label"), *flags, corners))
    assert_cvat_boxes_equal(boxes, [box for box in CVAT_BOXES if box[2] < frame_count])
    assert len(root.findall("track")) == 3 and root.findtext("meta/task/size") == str(frame_count)


@pytest.mark.extended
def test_cvat_file_loads_in_datumaro(write_cvat, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)  # Its OpenCV would replace this project's.
    python = tmp_path / "env/bin/python"
    subprocess.run([python, "-m", "pip", "install", "--no-compile", "datumaro"], check=True, timeout=280)
    output = subprocess.check_output([python, "-c", DATUMARO_SCRIPT, write_cvat()], timeout=120)
    assert_cvat_boxes_equal(sorted(json.loads(output)), CVAT_BOXES)


@pytest.mark.parametrize("is_oriented", [False, True])
def test_yolo_archive_loads_in_supervision(is_oriented, load_yolo):
    dataset = load_yolo(POSES, is_oriented)
    assert dataset.classes == ["car", NAMES[1], "untracked"]
    samples = sorted(dataset, key=lambda sample: sample[0])
    assert [path[-18:] for path, _, _ in samples] == [f"my_clip_00000{index}.jpg" for index in range(3, 8)]
    assert [list(detections.class_id) for _, _, detections in samples] == [[0], [1], [], [], [0, 0]]
    _, image, detections = samples[-1]
    np.testing.assert_allclose(image[..., ::-1], FRAMES[-1].image, atol=2)
    if is_oriented:
        np.testing.assert_allclose(detections.data["xyxyxyxy"], [POSE.polygon, OTHER.polygon], atol=0.01)
    else:
        np.testing.assert_allclose(detections.xyxy, [POSE.xyxy, OTHER.xyxy], atol=0.01)


@pytest.mark.parametrize(("is_oriented", "expected"), [(False, [0, 0, 23, 19]), (True, [0, 0, 25, 15])])
def test_yolo_labels_are_clipped_to_frame(is_oriented, expected, load_yolo):
    poses = [create_pose((5, 5), 0), create_pose((155, 60), 30), create_pose((-50, 60)), None]
    ((_, _, detections),) = load_yolo([poses], is_oriented)
    assert len(detections) == 2 and detections.xyxy[1, 2] == pytest.approx(160, abs=0.01)
    np.testing.assert_allclose(detections.xyxy[0], expected, atol=0.01)


def test_output_paths_accept_only_tagged_annotations(write_cvat, load_yolo, tmp_path):
    load_yolo(POSES, False)
    outputs = [OutputPaths(write_cvat(), "cvat"), OutputPaths(tmp_path / "set.zip", "yolo")]
    for paths in outputs:
        paths.validate(NAMES, [])
    ElementTree.parse(outputs[0].track).write(outputs[0].track, "utf-8", xml_declaration=True)  # As CVAT's own export.
    with zipfile.ZipFile(outputs[1].track, "a") as archive:
        archive.comment = b""
    for paths in outputs:
        with pytest.raises(InputError, match="pass --overwrite"):
            paths.validate(NAMES, [])
