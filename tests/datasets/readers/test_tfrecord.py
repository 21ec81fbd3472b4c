import io
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tensorflow as tf
import tiny
from PIL import ExifTags, Image

from tftrack import datasets
from tftrack.errors import InputError
from tftrack.layers import box_coding
from tftrack.regions import polygon_to_box
from tftrack.training import PairConfig, TrainingConfig, train

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 60, 80, 3), np.uint8)
BOXES = [[8, 6, 40, 30], [20, 30, 20, 24]]


def create_mask(box):
    x, y, w, h = box
    return np.pad(np.ones((h, w), np.uint8), [(y, 60 - y - h), (x, 80 - x - w)])


def create_example(image):
    """Serializes both `BOXES`, the second as a crowd."""
    record = tf.train.Example()
    feature = record.features.feature
    feature["image/encoded"].bytes_list.value.append(tf.io.encode_png(image).numpy())
    feature["image/height"].int64_list.value.append(60)
    feature["image/width"].int64_list.value.append(80)
    feature["image/object/is_crowd"].int64_list.value.extend([0, 1])
    for x, y, w, h in BOXES:
        feature["image/object/mask"].bytes_list.value.append(
            tf.io.encode_png(create_mask((x, y, w, h))[..., None]).numpy()
        )
        for edge, value in {"xmin": x / 80, "xmax": (x + w) / 80, "ymin": y / 60, "ymax": (y + h) / 60}.items():
            feature[f"image/object/bbox/{edge}"].float_list.value.append(value)
    return record.SerializeToString()


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)


def test_tfrecord_reads_split_and_skips_crowds(tmp_path):
    write_records(tmp_path / "train-00000-of-00001.tfrecord", map(create_example, IMAGES))
    write_records(tmp_path / "val-00000-of-00001.tfrecord", [create_example(IMAGES[0])])
    for sequence, image in zip(datasets.load(f"tfrecord:{tmp_path}"), IMAGES, strict=True):
        np.testing.assert_array_equal(sequence.frame(0), image)
        np.testing.assert_array_equal(sequence.mask(0), create_mask(BOXES[0]))
        np.testing.assert_allclose(polygon_to_box(sequence.polygons[0]), BOXES[0], atol=1e-4)
    assert len(datasets.load(f"tfrecord:{tmp_path}?split=val")) == 1


@pytest.mark.parametrize(
    ("record", "compression", "message"),
    [
        (create_example(IMAGES[0]), "GZIP", "compressed"),
        (b"text", "", "tf.train.Example"),
        (b"", "", "lacks image/encoded"),
    ],
    ids=["compressed", "no example", "no image"],
)
def test_tfrecord_rejects_unsupported_records(tmp_path, record, compression, message):
    write_records(tmp_path / "a.tfrecord", [record], compression)
    with pytest.raises(InputError, match=message):
        datasets.load(f"tfrecord:{tmp_path}")


def test_tfrecord_keeps_stored_orientation_of_rotated_image(tmp_path):
    exif, jpeg = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(255 * create_mask(BOXES[0])).save(jpeg, "JPEG", exif=exif)
    record = tf.train.Example.FromString(create_example(IMAGES[0]))
    record.features.feature["image/encoded"].bytes_list.value[0] = jpeg.getvalue()
    write_records(tmp_path / "a.tfrecord", [record.SerializeToString()])
    [sequence] = datasets.load(f"tfrecord:{tmp_path}")
    np.testing.assert_array_equal(sequence.frame(0)[..., 0] > 127, sequence.mask(0))


@pytest.mark.extended
def test_tfrecord_trains_on_model_garden_records(tmp_path):
    pytest.importorskip("official")
    images = [{"id": index, "file_name": f"{index}.jpg", "width": 80, "height": 60} for index in range(2)]
    targets = []
    for index, (x, y, w, h) in enumerate(BOXES):
        cv2.imwrite(str(tmp_path / f"{index}.jpg"), IMAGES[index])
        polygons = [[x, y, x + w, y, x + w, y + h, x, y + h]]
        common = {"id": index, "image_id": index, "category_id": 1, "iscrowd": 0, "area": w * h}
        targets.append(common | {"bbox": [x, y, w, h], "segmentation": polygons})
    coco = {"images": images, "annotations": targets, "categories": [{"id": 1, "name": "thing"}]}
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    flags = [f"--image_dir={tmp_path}", f"--object_annotations_file={tmp_path}/coco.json", "--include_masks"]
    flags += [f"--output_file_prefix={tmp_path}/records/train", "--num_shards=2", "--num_processes=0"]
    subprocess.run([sys.executable, "-m", "official.vision.data.create_coco_tf_record", *flags], check=True)

    source = f"tfrecord:{tmp_path}/records"
    for index, (sequence, box) in enumerate(zip(datasets.load(source), BOXES, strict=True)):
        np.testing.assert_allclose(polygon_to_box(sequence.polygons[0]), box, atol=1e-4)
        np.testing.assert_array_equal(sequence.mask(0), create_mask(box))
        np.testing.assert_array_equal(sequence.frame(0), cv2.imread(str(tmp_path / f"{index}.jpg"))[..., ::-1])
    config = TrainingConfig(**tiny.TRAINING | {"steps_per_epoch": 40}, train_data=(source,))
    architecture, settings = type(tiny.create_model("SiamRPNPP")), tiny.SETTINGS["SiamRPNPP"]
    model = train(architecture, settings, config, PairConfig(), tmp_path / "run", workers=1, saved_model=False)
    assert model.history.history["loss"][1] < model.history.history["loss"][0]


@pytest.mark.extended
def test_box_coding_matches_model_garden():
    box_ops = pytest.importorskip("official.vision.ops.box_ops")
    boxes, anchors = np.random.default_rng(0).uniform(10, 200, (2, 500, 4)).astype("float32")

    def box_to_edges(box):
        return np.concatenate([box[:, :2], box[:, :2] + box[:, 2:]], 1)[:, [1, 0, 3, 2]]

    expected = box_ops.encode_boxes(box_to_edges(boxes), box_to_edges(anchors))
    actual = box_coding.encode_box(boxes, anchors).numpy()
    np.testing.assert_allclose(actual[:, [1, 0, 3, 2]], expected, atol=1e-4)
    decoded = box_coding.decode_box(actual, anchors).numpy()
    np.testing.assert_allclose(box_to_edges(decoded), box_ops.decode_boxes(expected, box_to_edges(anchors)), atol=1e-3)
