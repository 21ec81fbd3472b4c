import json

import numpy as np
import pytest
from PIL import Image

from tftrack.datasets import load
from tftrack.errors import InputError
from tftrack.regions import polygon_to_box


def get_boxes(sequence):
    return polygon_to_box(sequence.polygons[sequence.present]).tolist()


def format_box(xmin, ymin, xmax, ymax):
    return f"<bndbox><xmax>{xmax}</xmax><xmin>{xmin}</xmin><ymax>{ymax}</ymax><ymin>{ymin}</ymin></bndbox>"


def format_annotation(*objects):
    return "<annotation>" + "".join(f"<object>{content}</object>" for content in objects) + "</annotation>"


def save_labels(path, labels, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(labels)
    if palette:
        image.putpalette(palette)
    image.save(path)


@pytest.mark.parametrize("brightness", [1, 255])
def test_masks_derives_box_from_mask(brightness, write_frames, tmp_path):
    write_frames("images", [1, 2])
    labels = np.zeros((24, 32), np.uint8)
    save_labels(tmp_path / "masks/0002.png", labels)
    labels[4:10, 3:8] = brightness
    save_labels(tmp_path / "masks/0001.png", labels)
    [sequence] = load(f"masks:{tmp_path}")
    assert get_boxes(sequence) == [[3, 4, 5, 6]]
    assert np.array_equal(sequence.mask(0), labels > 0)
    write_frames("images", [3])
    with pytest.raises(InputError, match="lack an image or a mask, such as 0003"):
        load(f"masks:{tmp_path}")


def test_davis_yields_sequence_per_object(write_text, write_frames, tmp_path):
    labels = np.zeros((2, 24, 32), np.uint8)
    labels[:, 1:3, 1:4], labels[1, 10:12, 20:25], labels[:, 20] = 1, 2, 255
    for video in ("dogs", "other"):
        write_frames(f"JPEGImages/480p/{video}", [0, 1])
        for index in range(2):
            path = tmp_path / f"Annotations/480p/{video}/{index:05}.png"
            save_labels(path, labels[index], [0, 0, 0, 128, 0, 0, 0, 128, 0] + [200] * 759)
    write_text("ImageSets/2017/train.txt", "dogs\n")
    first, second = load(f"davis:{tmp_path}?split=train")
    assert (first.name, get_boxes(first)) == ("dogs.1", [[1, 1, 3, 2]] * 2)
    assert (second.present.tolist(), get_boxes(second), second.mask(1).sum()) == ([False, True], [[20, 10, 5, 2]], 10)


def test_voc_skips_difficult_objects(extract_archive):
    sequences = load(f"voc:{extract_archive('layouts.tar.gz') / 'voc'}")
    assert [sequence.name for sequence in sequences[:4]] == ["000005.1", "000005.2", "000005.4", "000007.1"]
    assert (get_boxes(sequences[0]), sequences[0].frame(0).shape) == ([[262, 210, 62, 129]], (375, 500, 3))


def test_voc_parts_option_adds_heads(write_text, write_frames, tmp_path):
    write_frames("JPEGImages", [1])
    parts = f"<part><name>hand</name>{format_box(9, 9, 12, 12)}</part>"
    parts += f"<part><name>head</name>{format_box(2, 2, 5, 6)}</part>"
    write_text("Annotations/0001.xml", format_annotation(parts + format_box(1, 1, 20, 24)))
    assert [get_boxes(sequence) for sequence in load(f"voc:{tmp_path}")] == [[[0, 0, 20, 24]]]
    assert get_boxes(load(f"voc:{tmp_path}?parts=1")[1]) == [[1, 1, 4, 5]]


def test_vid_yields_sequence_per_track(write_text, write_frames, tmp_path):
    video = "VID/train/ILSVRC2015_VID_train_0000/ILSVRC2015_train_00000000"
    write_frames(f"Data/{video}", range(3), "{:06}.JPEG")
    first, second = "<trackid>0</trackid>" + format_box(0, 0, 9, 4), "<trackid>1</trackid>" + format_box(5, 5, 9, 9)
    for index, objects in enumerate([[first], [], [second, first]]):
        write_text(f"Annotations/{video}/{index:06}.xml", format_annotation(*objects))
    tracks = load(f"vid:{tmp_path}")
    assert [track.present.tolist() for track in tracks] == [[True, False, True], [False, False, True]]
    assert (tracks[0].name, get_boxes(tracks[0])[0]) == ("ILSVRC2015_train_00000000.0", [0, 0, 10, 5])
    assert tracks[1].frame(2)[0, 0, 0] == 2


def test_det_finds_nested_images_and_rejects_invalid_xml(write_text, write_frames, tmp_path):
    for number, directory in enumerate(["ILSVRC2013_train/n0001", "ILSVRC2014_train_0000"]):
        write_frames(f"Data/DET/train/{directory}", [number], "{}.JPEG")
        write_text(f"Annotations/DET/train/{directory}/{number}.xml", format_annotation(format_box(1, 2, 9, 9)))
    assert [sequence.frame(0)[0, 0, 0] for sequence in load(f"det:{tmp_path}")] == [0, 1]
    write_text("Annotations/DET/train/ILSVRC2014_train_0000/1.xml", "<annotation>")
    with pytest.raises(InputError, match="1.xml is not a valid XML"):
        load(f"det:{tmp_path}")


def test_coco_masks_match_stated_areas(extract_archive):
    root = extract_archive("layouts.tar.gz") / "coco"
    content = json.loads((root / "annotations/instances_train2017.json").read_text())
    targets, sequences = [target for target in content["annotations"] if not target["iscrowd"]], load(f"coco:{root}")
    for target, sequence in zip(targets, sequences, strict=True):
        np.testing.assert_allclose(get_boxes(sequence), [target["bbox"]])
        if target["area"] > 5000:
            assert sequence.mask(0).sum() == pytest.approx(target["area"], rel=0.1)
    assert sequences[0].mask(0).shape == sequences[0].frame(0).shape[:2]


def write_coco(write_text, write_frames, split, segmentation=None):
    write_frames(split, [1], split + "_{}.jpg")
    image = {"id": 1, "file_name": f"{split}_1.jpg", "width": 32, "height": 24}
    target = {"id": 1, "image_id": 1, "bbox": [4, 2, 2, 5], "segmentation": segmentation}
    write_text(f"annotations/instances_{split}.json", json.dumps({"images": [image], "annotations": [target]}))


@pytest.mark.parametrize(
    "segmentation",
    [
        {"size": [24, 32], "counts": [98, 5, 19, 5, 641]},
        {"size": [24, 32], "counts": "R35c00^c0"},
        [[1, 1, 2, 2], [4, 2, 6, 2, 6, 7, 4, 7]],
    ],
    ids=["run lengths", "compressed run lengths", "polygons"],
)
def test_coco_decodes_segmentation(segmentation, write_text, write_frames, tmp_path):
    write_coco(write_text, write_frames, "train2017", segmentation)
    expected = np.zeros((24, 32), bool)
    expected[2:7, 4:6] = True
    assert np.array_equal(load(f"coco:{tmp_path}")[0].mask(0), expected)


@pytest.mark.parametrize("segmentation", [{"size": [32, 24], "counts": [768]}, {"size": [24, 32], "counts": [9, 999]}])
def test_coco_rejects_inconsistent_run_lengths(segmentation, write_text, write_frames, tmp_path):
    write_coco(write_text, write_frames, "train2017", segmentation)
    with pytest.raises(InputError, match="the segmentation of train2017_1.jpg"):
        load(f"coco:{tmp_path}")[0].mask(0)


def test_coco_split_matches_whole_name_and_newest_year(write_text, write_frames, tmp_path):
    write_coco(write_text, write_frames, "valminusminival2014")
    with pytest.raises(InputError, match="instances_val.json; found the splits .*valminusminival2014"):
        load(f"coco:{tmp_path}?split=val")
    for split in ("val2014", "val2017"):
        write_coco(write_text, write_frames, split)
        assert load(f"coco:{tmp_path}?split=val")[0].name == f"{split}_1.1"
