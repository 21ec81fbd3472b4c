import json
import pickle

import av
import cv2
import numpy as np
import psutil
import pytest
from PIL import ExifTags, Image, ImageOps

from tftrack.datasets import load
from tftrack.datasets.frames import MAX_OPEN_DECODERS
from tftrack.errors import InputError
from tftrack.io import read_frames
from tftrack.regions import polygon_to_box

BOX_ROW = "3,5,10,8\n"
VIDEO_LENGTH = 40
ANNOTATED_IMAGE_PATHS = {
    "coco": "train2017/a.png",
    "masks": "images/a.png",
    "davis": "JPEGImages/480p/a/0.png",
    "voc": "JPEGImages/a.png",
    "det": "Data/DET/train/a.png",
    "vid": "Data/VID/train/a.png",
}


def save_image(path, pixels, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(path, exif=exif)


def write_rotated_dataset(root, write_text, kind, orientation, labels_are_displayed):
    """Writes one image of a white rectangle, and labels it as displayed or as stored."""
    stored = np.zeros((24, 32), np.uint8)
    stored[2:8, 3:13] = 255
    save_image(root / ANNOTATED_IMAGE_PATHS[kind], stored, orientation)
    with Image.open(root / ANNOTATED_IMAGE_PATHS[kind]) as image:
        mask = np.array(ImageOps.exif_transpose(image)) if labels_are_displayed else stored
    (x, y, w, h), (height, width) = cv2.boundingRect(mask), mask.shape
    if kind == "coco":
        polygon = [x, y, x + w, y, x + w, y + h, x, y + h]
        images = [{"id": 1, "file_name": "a.png", "width": width, "height": height}]
        targets = [{"id": 1, "image_id": 1, "bbox": [x, y, w, h], "segmentation": [polygon]}]
        write_text("annotations/instances_train2017.json", json.dumps({"images": images, "annotations": targets}))
    elif kind in ("masks", "davis"):
        save_image(root / ("masks/a.png" if kind == "masks" else "Annotations/480p/a/0.png"), mask)
    else:
        x, y = (x + 1, y + 1) if kind == "voc" else (x, y)
        write_text(
            "Annotations/a.xml" if kind == "voc" else f"Annotations/{kind.upper()}/train/a.xml",
            f"<annotation><size><width>{width}</width><height>{height}</height></size><object><bndbox><xmin>{x}</xmin>"
            f"<ymin>{y}</ymin><xmax>{x + w - 1}</xmax><ymax>{y + h - 1}</ymax></bndbox></object></annotation>",
        )


def assert_labels_match_frame(sequence):
    foreground = sequence.frame(0)[..., 0] > 0
    assert polygon_to_box(sequence.polygons[0]).tolist() == list(cv2.boundingRect(foreground.astype(np.uint8)))
    assert not sequence.has_masks or np.array_equal(sequence.mask(0), foreground)


def write_video(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", 25, width=32, height=24)
        for index in range(VIDEO_LENGTH):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((24, 32, 3), 6 * index, np.uint8))))
        container.mux(stream.encode())
    path.with_suffix(".txt").write_text(BOX_ROW * VIDEO_LENGTH)


@pytest.mark.parametrize("labels_are_displayed", [False, True])
@pytest.mark.parametrize("orientation", [5, 6, 8])
@pytest.mark.parametrize("kind", ANNOTATED_IMAGE_PATHS)
def test_frame_infers_orientation_from_label_size(kind, orientation, labels_are_displayed, write_text, tmp_path):
    write_rotated_dataset(tmp_path, write_text, kind, orientation, labels_are_displayed)
    assert_labels_match_frame(load(f"{kind}:{tmp_path}")[0])


@pytest.mark.parametrize("labels_are_displayed", [False, True])
@pytest.mark.parametrize("kind", ANNOTATED_IMAGE_PATHS)
def test_frame_requires_exif_option_for_half_turn(kind, labels_are_displayed, write_text, tmp_path):
    write_rotated_dataset(tmp_path, write_text, kind, 3, labels_are_displayed)
    with pytest.raises(InputError, match=r"\.png has EXIF orientation 3.*exif=1"):
        load(f"{kind}:{tmp_path}")[0].frame(0)
    assert_labels_match_frame(load(f"{kind}:{tmp_path}?exif={labels_are_displayed}")[0])


@pytest.mark.parametrize("orientation", [3, 6])
def test_mask_applies_its_own_exif_orientation(orientation, tmp_path):
    for directory in ("images", "masks"):
        save_image(tmp_path / directory / "a.png", np.pad(np.full((4, 9), 255, np.uint8), (2, 15)), orientation)
    assert_labels_match_frame(load(f"masks:{tmp_path}")[0])


def test_frame_rejects_image_of_other_size_than_labels(write_frames, tmp_path):
    write_frames("images", [1])
    save_image(tmp_path / "masks/0001.png", np.ones((12, 16), np.uint8))
    with pytest.raises(InputError, match="0001.jpg is 32x24, but its labels are for 16x12"):
        load(f"masks:{tmp_path}")[0].frame(0)


def test_frame_names_corrupt_or_deleted_file(write_text, write_frames, tmp_path):
    write_frames("walk", range(3))
    write_text("walk.txt", BOX_ROW * 3)
    write_text("walk/0000.jpg", "truncated")
    [sequence] = load(f"folder:{tmp_path}")
    (tmp_path / "walk/0001.jpg").unlink()
    for index in (0, 1):
        with pytest.raises(InputError, match=f"000{index}.jpg"):
            sequence.frame(index)
    assert sequence.frame(2)[0, 0, 0] == 2


def test_frame_maps_high_depth_clip_as_tracking_does(write_text, tmp_path):
    for index, value in enumerate([7000, 7100, 7510]):
        save_image(tmp_path / f"walk/{index}.png", np.full((24, 32), value, np.uint16))
    write_text("walk.txt", BOX_ROW * 3)
    [sequence] = load(f"folder:{tmp_path}")
    assert sequence.frame(1)[0, 0, 0] == 50
    np.testing.assert_array_equal(list(sequence.frames()), list(read_frames(tmp_path / "walk")))
    assert load(f"folder:{tmp_path}?intensity_range=7000:7255")[0].frame(1)[0, 0, 0] == 100


def test_video_frames_match_sequential_decoding_after_pickling(tmp_path):
    write_video(tmp_path / "walk.mp4")
    [sequence] = load(f"folder:{tmp_path}")
    expected = list(sequence.frames())
    sequence.frame(3)
    unpickled = pickle.loads(pickle.dumps(sequence))
    for index in (37, 2, 2, 20, -1):
        np.testing.assert_array_equal(unpickled.frame(index), expected[index])


def test_video_is_opened_once_for_several_frames(tmp_path, monkeypatch):
    write_video(tmp_path / "walk.mp4")
    dataset, opened_paths, open_container = load(f"folder:{tmp_path}"), [], av.open

    def record_open(path, *args, **kwargs):
        opened_paths.append(path)
        return open_container(path, *args, **kwargs)

    monkeypatch.setattr(av, "open", record_open)
    for index in (5, 31, 34, 0):
        dataset[0].frame(index)
    assert len(opened_paths) == 1


def test_video_file_handles_are_bounded(tmp_path):
    for index in range(MAX_OPEN_DECODERS + 3):
        write_video(tmp_path / f"{index}.mp4")
    for sequence in 2 * list(load(f"folder:{tmp_path}")):
        assert sequence.frame(10)[0, 0, 0] == pytest.approx(60, abs=3)
    assert sum(str(tmp_path) in file.path for file in psutil.Process().open_files()) == MAX_OPEN_DECODERS
