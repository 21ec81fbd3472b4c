"""In-graph validation of SavedModel requests, with the same rules as `Tracker`."""

import numpy as np
import tensorflow as tf

from tftrack import geometry
from tftrack.io.frames import MAX_SIDE, MIN_SIDE
from tftrack.regions import UNIT_CORNERS
from tftrack.regions.check import MAX_CORNER_DISTANCE, MIN_THICKNESS

_CORNERS = UNIT_CORNERS.astype("float32")


def require_condition(value: tf.Tensor, condition: tf.Tensor, message: str, *received: tf.Tensor) -> tf.Tensor:
    """Returns `value` if all of `condition` holds. Otherwise the request fails with `message` and `received`."""
    # `tf.debugging.Assert` would wrap the operation in a branch.
    assertion = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message, *received], summarize=8)
    with tf.control_dependencies([assertion]):
        return tf.identity(value)


def get_frame_size(frame: tf.Tensor) -> tf.Tensor:
    """Returns the validated (2,) width and height."""
    size = tf.cast(tf.gather(tf.shape(frame), [1, 0]), tf.float32)
    message = f"the image's width and height must be from {MIN_SIDE} to {MAX_SIDE} pixels, got"
    return require_condition(size, (size >= MIN_SIDE) & (size <= MAX_SIDE), message, size)


def box_to_polygon(box: tf.Tensor) -> tf.Tensor:
    box = require_condition(box, box[2:] > 0, "the box x, y, w, h must have a positive width and height, got", box)
    return box[:2] + (_CORNERS + 0.5) * box[2:]


def polygon_to_affine(polygon: tf.Tensor, frame_size: tf.Tensor) -> tf.Tensor:
    """Returns the (2, 3) affine of a convex (4, 2) polygon, in either winding order, that overlaps the frame."""
    is_bounded = tf.abs(polygon - frame_size / 2) <= MAX_CORNER_DISTANCE * tf.reduce_max(frame_size)
    polygon = require_condition(polygon, is_bounded, "the polygon has NaN or extends far beyond the image:", polygon)
    polygon = tf.where(tf.reduce_sum(_compute_cross_products(polygon)) < 0, tf.gather(polygon, [0, 3, 2, 1]), polygon)
    is_convex = _compute_cross_products(polygon) >= -1e-2
    polygon = require_condition(polygon, is_convex, "the polygon is self-intersecting or concave:", polygon)
    center = tf.reduce_mean(polygon, 0)
    affine = geometry.make_affine(tf.reduce_sum((polygon - center)[:, :, None] * _CORNERS[:, None], 0), center)
    has_area = geometry.determinant(affine) > (MIN_THICKNESS - 1e-3) * tf.reduce_max(tf.norm(affine[:, :2], axis=0))
    message = "the polygon is less than a pixel wide; coordinates are pixels, not fractions:"
    affine = require_condition(affine, has_area, message, polygon)
    frame_affine = geometry.make_affine(frame_size * np.eye(2, dtype="float32"), frame_size / 2)
    overlaps_frame = geometry.affine_iou(frame_affine, affine) > 0
    return require_condition(affine, overlaps_frame, "the polygon lies outside the image:", polygon)


def _compute_cross_products(polygon: tf.Tensor) -> tf.Tensor:
    """Returns the (4,) cross products of consecutive edges, which are positive for a clockwise turn on screen."""
    edges = tf.roll(polygon, -1, 0) - polygon
    return geometry.determinant(tf.stack([edges, tf.roll(edges, -1, 0)], -1))
