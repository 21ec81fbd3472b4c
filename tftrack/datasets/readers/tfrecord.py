"""Detection TFRecords, as TensorFlow's Model Garden writes them.

The index stores each image's byte range, so only indexing requires TensorFlow and images can be read in any order.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.datasets.frames import ImageFiles
from tftrack.datasets.masks import LabelImages
from tftrack.datasets.readers.listing import Entry, create_layout_error, list_directory
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError
from tftrack.regions import box_to_polygon

_HEADER_BYTES, _FOOTER_BYTES = 12, 4  # A record's length and its checksum; the checksum of its data.


def list_entries(spec: DatasetSpec) -> list[Entry]:
    paths = [path for path in list_directory(spec.root) if ".tfrecord" in path.name or path.suffix == ".record"]
    split_paths = [path for path in paths if (spec.split or "train") in path.name]
    paths = split_paths if split_paths or spec.split else paths
    if not paths:
        raise create_layout_error(spec, f"files such as {spec.split or 'train'}-00000-of-00032.tfrecord")
    return [Entry(path.name, (path,), partial(_read_records, spec, path)) for path in paths]


def _read_records(spec: DatasetSpec, path: Path) -> Iterator[AnnotatedSequence]:
    try:
        import tensorflow as tf
        from google.protobuf.message import DecodeError
    except ImportError as error:
        raise InputError(f"indexing TFRecords requires TensorFlow ({error})") from error

    offset = 0
    try:
        for record_index, record in enumerate(tf.data.TFRecordDataset(str(path)).as_numpy_iterator()):
            features = tf.train.Example.FromString(record).features.feature
            yield from _parse_targets(spec, features, record, path, record_index, offset + _HEADER_BYTES)
            offset += _HEADER_BYTES + len(record) + _FOOTER_BYTES
    except (tf.errors.DataLossError, DecodeError) as error:
        raise InputError(f"{path} is corrupt at byte {offset}, compressed, or not made of tf.train.Example") from error


def _parse_targets(
    spec: DatasetSpec, features: Any, record: bytes, path: Path, record_index: int, offset: int
) -> Iterator[AnnotatedSequence]:
    def locate_bytes(data: bytes) -> tuple[int, int]:
        return offset + record.index(data), len(data)

    images, masks = (features[key].bytes_list.value for key in ("image/encoded", "image/object/mask"))
    size = tuple(side for key in ("image/width", "image/height") for side in features[key].int64_list.value)
    edges = [features[f"image/object/bbox/{edge}"].float_list.value for edge in ("xmin", "ymin", "xmax", "ymax")]
    if len(images) != 1 or len(size) != 2 or len(set(map(len, edges))) != 1:
        raise InputError(
            f"record {record_index} of {path} lacks image/encoded, image/width, image/height or a box edge"
        )
    directory, names = str(path.parent), (path.name,)
    image = ImageFiles(directory, names, size, spec.exif, byte_range=locate_bytes(images[0]))
    is_crowd = dict(enumerate(features["image/object/is_crowd"].int64_list.value))
    # Edges are stored as fractions of the image size.
    for index, (left, top, right, bottom) in enumerate(np.transpose(edges) * np.tile(size, 2)):
        if right > left and bottom > top and not is_crowd.get(index):
            has_mask = len(masks) == len(edges[0])
            yield AnnotatedSequence(
                f"{path.stem}-{record_index}.{index}",
                box_to_polygon([[left, top, right - left, bottom - top]]),
                image,
                LabelImages(directory, names, 1, size, locate_bytes(masks[index])) if has_mask else None,
                size=size,
            )
