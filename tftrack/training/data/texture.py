"""Edits the pixels of an object patch: texture augmentation, and removal of the object."""

import dataclasses

import cv2
import numpy as np

from tftrack.regions import UNIT_CORNERS
from tftrack.training.data import affines
from tftrack.training.data.patches import ObjectPatch

_MIRROR_PROBABILITY = 0.25


def warp_texture(patch: ObjectPatch, rng: np.random.Generator) -> ObjectPatch:
    """Shifts and stretches the texture within the mask, as out-of-plane rotation does to a car or a head."""
    log_width, log_height, x, y = rng.normal(0, (0.45, 0.2, 0.22, 0.08))
    sign = 1 if rng.random() < 1 - _MIRROR_PROBABILITY else -1
    warp = affines.make_matrix(sign * np.exp(log_width), np.exp(log_height), x, y)
    rows, columns = _get_target_slices(patch)
    image = patch.image.copy()
    target = image[rows, columns]
    if not target.size:
        return patch
    offset = affines.make_matrix(x=columns.start, y=rows.start)
    to_source = patch.affine @ warp @ affines.inverse(patch.affine) @ offset
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(patch.image, to_source[:2], target.shape[1::-1], flags=flags)
    weight = np.minimum(target[..., 3], warped[..., 3]) * np.float32(1 / 255)
    target[..., :3] = cv2.blendLinear(warped, target, weight, 1 - weight)[..., :3]
    return dataclasses.replace(patch, image=image)


def match_mean_color(patch: ObjectPatch, reference: ObjectPatch) -> ObjectPatch:
    """Gives `patch` the mean color of `reference`, so that it resembles another view of that object."""
    offset = np.append(_compute_mean_color(reference) - _compute_mean_color(patch), 0)
    return dataclasses.replace(patch, image=cv2.transform(patch.image, np.c_[np.eye(4), offset]))


def remove_object(patch: ObjectPatch) -> ObjectPatch:
    """Fills the mask with adjacent background. Smooth inpainting would reveal the object's position."""
    image = patch.image.copy()
    hole = cv2.dilate(image[..., 3], np.ones((3, 3), np.uint8)) > 0
    _, _, width, height = cv2.boundingRect(hole.view(np.uint8))
    unfilled = hole.copy()
    for axis, shift in ((1, width), (1, -width), (0, height), (0, -height), (1, width // 2), (1, -width // 2)):
        fillable = unfilled & ~np.roll(hole, shift, axis)
        cv2.copyTo(np.roll(patch.image, shift, axis), fillable.view(np.uint8), image)
        unfilled &= ~fillable
        if not unfilled.any():
            break
    else:
        image[unfilled] = cv2.mean(patch.image, (~hole).view(np.uint8))
    return dataclasses.replace(patch, image=image)


def _compute_mean_color(patch: ObjectPatch) -> np.ndarray:
    pixels = patch.image[_get_target_slices(patch)]
    return np.array(cv2.mean(pixels, pixels[..., 3] >> 7)[:3]) if pixels.size else np.zeros(3)


def _get_target_slices(patch: ObjectPatch) -> tuple[slice, slice]:
    """Returns the rows and columns of the target's bounding box."""
    corners = affines.transform_points(patch.affine, UNIT_CORNERS)
    (left, top), (right, bottom) = np.maximum([corners.min(0), corners.max(0) + 1], 0).astype(int)
    return np.s_[top:bottom, left:right]
