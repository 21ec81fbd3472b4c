"""The SavedModel's crop: `tracking.crop.cut` in TensorFlow operations.

Only the sampled pixels are cast to float, so the cost is independent of the frame size.
"""

import functools

import numpy as np
import tensorflow as tf

from tftrack.tracking.crop import TAPS

_MAX_COLOR_SAMPLES = 256  # Along the frame's shorter side.


def crop_frame(frame: tf.Tensor, window: tf.Tensor, size: int, fill: tf.Tensor) -> tf.Tensor:
    """Returns a (size, size, 3) uint8 crop of an (H, W, 3) uint8 frame.

    Args:
        window: (2, 3) transform from crop pixels to frame pixels.
        fill: (3,) color of pixels outside the frame.
    """
    scale = tf.sqrt(tf.reduce_max(tf.reduce_sum(tf.square(window[:, :2]), 0)))
    index = tf.reduce_sum(tf.cast(scale > np.array([limit for limit, _ in TAPS[:-1]], "float32"), tf.int32))
    branches = [functools.partial(_average_taps, frame, window, size, fill, offsets) for _, offsets in TAPS]
    return tf.cast(tf.reshape(tf.switch_case(index, branches), (size, size, 3)) + 0.5, tf.uint8)


def compute_mean_color(frame: tf.Tensor) -> tf.Tensor:
    """Returns the (3,) mean of a regular subsample of the frame."""
    stride = tf.reduce_min(tf.shape(frame)[:2]) // _MAX_COLOR_SAMPLES + 1
    return tf.reduce_mean(tf.cast(frame[::stride, ::stride], tf.float32), (0, 1))


def _average_taps(frame: tf.Tensor, window: tf.Tensor, size: int, fill: tf.Tensor, offsets: np.ndarray) -> tf.Tensor:
    """Returns (size², 3) floats. Matrix products replace broadcasting, which is slow in TensorFlow."""
    u, v = (np.float32(np.arange(size) + 0.5 + offsets[:, axis, None]) for axis in (0, 1))
    rows, ones = np.stack([np.ones_like(v), v], -1), np.ones_like(u)
    x, y = (
        tf.reshape(tf.matmul(rows, tf.stack([a * u + origin, b * ones], 1)), (len(offsets), size * size))
        for a, b, origin in map(tf.unstack, tf.unstack(window))
    )
    # Multiple taps are about a pixel or more apart, so nearest-neighbor sampling barely changes their mean.
    return _sample_bilinear(frame, x[0], y[0], fill) if len(offsets) == 1 else _average_nearest(frame, x, y, fill)


def _sample_bilinear(frame: tf.Tensor, x: tf.Tensor, y: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
    """Returns the (P, 3) samples at (P,) points."""
    height, width, _ = tf.unstack(tf.shape(frame))
    columns, rows = _find_neighbors(x, width), _find_neighbors(y, height)
    terms, weights = [], []
    for row, row_weight in rows:
        for column, column_weight in columns:
            weights.append(row_weight * column_weight)
            terms.append(_gather_pixels(frame, row * width + column) * _scale_color(weights[-1], tf.ones(3)))
    return tf.add_n([*terms, _scale_color(1 - tf.add_n(weights), fill)])


def _find_neighbors(position: tf.Tensor, length: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """Returns the index and weight of the two nearest pixels on one axis. Weights fall to 0 outside the frame."""
    last_index = tf.cast(length - 1, tf.float32)
    continuous_index = position - 0.5
    low = tf.floor(tf.clip_by_value(continuous_index, 0.0, last_index - 1))
    fraction, index = continuous_index - low, tf.cast(low, tf.int32)
    return [(index, tf.nn.relu(1 - tf.abs(fraction))), (index + 1, tf.nn.relu(1 - tf.abs(fraction - 1)))]


def _average_nearest(frame: tf.Tensor, x: tf.Tensor, y: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
    """Returns the (P, 3) mean over K of the pixels at (K, P) points."""
    height, width, _ = tf.unstack(tf.shape(frame))
    tap_count = x.shape[0]
    inside = (tf.minimum(x, y) >= 0) & (x < tf.cast(width, tf.float32)) & (y < tf.cast(height, tf.float32))
    inside = tf.cast(inside, tf.int32)
    indices = (tf.cast(y, tf.int32) * width + tf.cast(x, tf.int32)) * inside
    # Points outside the frame read pixel 0. Subtracting it afterward is cheaper than masking every sample.
    outside_count = tap_count - tf.cast(tf.add_n(tf.unstack(inside)), tf.float32)
    samples = [_gather_pixels(frame, index) for index in tf.unstack(indices)]
    return tf.add_n([*samples, _scale_color(outside_count, fill - tf.cast(frame[0, 0], tf.float32))]) * (1 / tap_count)


def _scale_color(weights: tf.Tensor, color: tf.Tensor) -> tf.Tensor:
    """Returns the (P, 3) outer product of (P,) weights and a (3,) color."""
    return tf.matmul(weights[:, None], color[None])


def _gather_pixels(frame: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.gather(tf.reshape(frame, (-1, 3)), indices), tf.float32)
