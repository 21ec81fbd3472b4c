"""Anchor offsets of axis-aligned (..., 4) boxes, and the size penalty and smoothing of Siamese trackers."""

from keras import ops

from tftrack.geometry import Tensor

_MAX_LOG_SCALE = 8.0  # Keeps the output of an untrained head finite.


def compute_box_center(box: Tensor) -> Tensor:
    return box[..., :2] + box[..., 2:] / 2


def make_box(center: Tensor, size: Tensor) -> Tensor:
    return ops.concatenate([center - size / 2, size], -1)


def encode_offsets(box: Tensor, center: Tensor, size: Tensor) -> Tensor:
    """Returns the (..., 4) offsets of `box` from an anchor: the center's shift in units of `size`, and log scales."""
    return ops.concatenate([(compute_box_center(box) - center) / size, ops.log(box[..., 2:] / size)], -1)


def decode_offsets(offsets: Tensor, center: Tensor, size: Tensor, max_log_scale: float = _MAX_LOG_SCALE) -> Tensor:
    """Inverts `encode_offsets`, clipping the log scales to ±`max_log_scale`."""
    scale = ops.exp(ops.clip(offsets[..., 2:], -max_log_scale, max_log_scale))
    return make_box(offsets[..., :2] * size + center, scale * size)


def encode_box(box: Tensor, anchor: Tensor) -> Tensor:
    """Applies `encode_offsets` with an anchor x, y, w, h."""
    return encode_offsets(box, compute_box_center(anchor), anchor[..., 2:])


def decode_box(offsets: Tensor, anchor: Tensor) -> Tensor:
    """Applies `decode_offsets` with an anchor x, y, w, h."""
    return decode_offsets(offsets, compute_box_center(anchor), anchor[..., 2:])


def compute_change_penalty(size: Tensor, previous_size: Tensor, strength: Tensor) -> Tensor:
    """Returns SiamRPN's score factor for (..., 2) sizes: 1 for an unchanged scale and aspect ratio, otherwise less."""
    change = _compute_scale_and_aspect_ratio(size) / _compute_scale_and_aspect_ratio(previous_size)
    change = ops.maximum(change, 1 / change)
    return ops.exp((1 - change[..., 0] * change[..., 1]) * strength)


def smooth_box_size(box: Tensor, previous_size: Tensor, rate: Tensor) -> Tensor:
    """Interpolates from the (..., 2) `previous_size` to the size of `box` by `rate`, keeping the center of `box`."""
    return make_box(compute_box_center(box), previous_size + (box[..., 2:] - previous_size) * rate)


def _compute_scale_and_aspect_ratio(size: Tensor) -> Tensor:
    width, height = size[..., 0], size[..., 1]
    context = (width + height) / 2
    return ops.stack([ops.sqrt((width + context) * (height + context)), width / height], -1)
