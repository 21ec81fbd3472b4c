"""Renders a scene, a back-to-front stack of layers, directly into a crop.

Each layer has a `pose`, the 3 × 3 affine from its unit square to scene coordinates.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from tftrack.regions import UNIT_CORNERS
from tftrack.training.data import affines
from tftrack.training.data.deformation import Deformation
from tftrack.training.data.patches import ObjectPatch

_MESH_STRIDE = 8  # Deformations are evaluated at this stride in pixels, and interpolated in between.
_MASK_STRIDE = 4
_TO_PIXEL_CENTERS = affines.make_matrix(x=-0.5, y=-0.5)  # OpenCV puts pixel centers at integer coordinates.


class Canvas:
    """A square crop of `size` pixels with `layers` rendered into it. `to_scene` maps its pixels to the scene.

    Attributes:
        image: RGB.
        target_alpha: the visible fraction of the target in each pixel, from 0 to 255.
        target_area: the sum of `target_alpha` before occlusion.
    """

    def __init__(self, layers: Iterable["Layer"], to_scene: np.ndarray, size: int) -> None:
        self.to_scene, self.to_crop, self.size = to_scene, affines.inverse(to_scene), size
        self.image: np.ndarray = np.zeros((size, size, 3), np.uint8)
        self.target_alpha = np.zeros((size, size), np.uint8)
        self.target_area = 0.0
        for layer in layers:
            layer.draw(self)

    @property
    def visibility(self) -> float:
        """The unoccluded fraction of the target."""
        return cv2.sumElems(self.target_alpha)[0] / max(self.target_area, 1)

    @property
    def mask(self) -> np.ndarray:
        """`target_alpha` in [0, 1], downscaled by `_MASK_STRIDE`."""
        size = round(self.size / _MASK_STRIDE)
        return cv2.resize(self.target_alpha, (size, size), interpolation=cv2.INTER_AREA) / np.float32(255)

    def project_corners(self, pose: np.ndarray) -> np.ndarray:
        """Returns the (4, 2) integer pixel coordinates of the unit square at `pose`."""
        return affines.transform_points(self.to_crop @ pose, UNIT_CORNERS).astype(np.int32)

    def set_target(self, pose: np.ndarray, alpha: np.ndarray, region: tuple[slice, slice]) -> None:
        """Sets `target_alpha` to the part of `alpha`, which covers `region`, that lies within the box at `pose`."""
        cv2.fillConvexPoly(self.target_alpha, self.project_corners(pose), (255,))
        self.target_alpha[region] &= alpha
        self.target_area = cv2.sumElems(self.target_alpha)[0]


@dataclass(frozen=True)
class Layer:
    pose: np.ndarray

    def draw(self, canvas: Canvas) -> None:
        raise NotImplementedError

    def move(self, motion: np.ndarray) -> Self:
        """Returns the layer transformed by a 3 × 3 affine in scene coordinates."""
        return dataclasses.replace(self, pose=motion @ self.pose)


@dataclass(frozen=True)
class PatchLayer(Layer):
    """Base of the layers that show an object patch."""

    patch: ObjectPatch
    deformation: Deformation | None = None

    def warp_patch(self, canvas: Canvas, border: int, box: tuple[int, ...] | None = None) -> np.ndarray:
        """Returns the RGBA pixels of the patch in `box` (x, y, width, height), by default the whole canvas."""
        left, top, width, height = box or (0, 0, canvas.size, canvas.size)
        to_unit_square = affines.inverse(self.pose) @ canvas.to_scene @ affines.make_matrix(x=left + 0.5, y=top + 0.5)
        to_patch = _TO_PIXEL_CENTERS @ self.patch.affine
        image, fill = self.patch.image, self.patch.border_color
        if self.deformation is None:
            flags, warp = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (to_patch @ to_unit_square)[:2]
            return cv2.warpAffine(image, warp, (width, height), flags=flags, borderMode=border, borderValue=fill)
        stride = _MESH_STRIDE
        mesh = np.empty((height // stride + 3, width // stride + 3, 2))
        mesh[..., 0], mesh[..., 1] = np.arange(mesh.shape[1]), np.arange(mesh.shape[0])[:, None]
        points = affines.transform_points(to_unit_square, (mesh.reshape(-1, 2) - 0.5) * stride - 0.5)
        points = affines.transform_points(to_patch, self.deformation.map_to_source(points))
        pixel_map = cv2.resize(points.reshape(mesh.shape).astype(np.float32), None, fx=stride, fy=stride)
        pixel_map = pixel_map[stride : stride + height, stride : stride + width]
        return cv2.remap(image, pixel_map, None, cv2.INTER_LINEAR, borderMode=border, borderValue=fill)  # type: ignore


@dataclass(frozen=True)
class Background(PatchLayer):
    """A patch that fills the crop, reflected at its borders."""

    def draw(self, canvas: Canvas) -> None:
        canvas.image = cv2.cvtColor(self.warp_patch(canvas, cv2.BORDER_REFLECT), cv2.COLOR_RGBA2RGB)


@dataclass(frozen=True)
class TargetInContext(PatchLayer):
    """The target with its original background. It is not reflected, which would show a second target."""

    def draw(self, canvas: Canvas) -> None:
        pixels = self.warp_patch(canvas, cv2.BORDER_CONSTANT)
        canvas.image = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
        canvas.set_target(self.pose, cv2.extractChannel(pixels, 3), np.s_[:, :])


@dataclass(frozen=True)
class PastedObject(PatchLayer):
    """An alpha-blended object: the target, a distractor or an occluder. `color_transform` is homogeneous 4 × 4."""

    color_transform: np.ndarray | None = None
    is_target: bool = False

    def draw(self, canvas: Canvas) -> None:
        bounds = self.patch.alpha_corners
        if self.deformation:
            bounds = bounds * self.deformation.axis_signs + 0.7 * UNIT_CORNERS
        corners = affines.transform_points(canvas.to_crop @ self.pose, bounds).T.tolist()
        left, top = (max(int(min(values)), 0) for values in corners)
        right, bottom = (min(int(max(values) + 1), canvas.size) for values in corners)
        if right <= left or bottom <= top:
            return
        region = np.s_[top:bottom, left:right]
        pixels = self.warp_patch(canvas, cv2.BORDER_CONSTANT, (left, top, right - left, bottom - top))
        pixels, alpha = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), cv2.extractChannel(pixels, 3)
        if self.color_transform is not None:
            pixels = cv2.transform(pixels, self.color_transform[:3])
        opacity = alpha * np.float32(1 / 255)
        transparency = 1 - opacity
        canvas.image[region] = cv2.blendLinear(pixels, canvas.image[region], opacity, transparency)
        if self.is_target:
            canvas.set_target(self.pose, alpha, region)
        elif canvas.target_area:
            canvas.target_alpha[region] = canvas.target_alpha[region] * transparency


@dataclass(frozen=True)
class TexturedOccluder(Layer):
    """A parallelogram filled with the corresponding part of `texture`."""

    texture: Background

    def draw(self, canvas: Canvas) -> None:
        mask = cv2.fillConvexPoly(np.zeros_like(canvas.target_alpha), canvas.project_corners(self.pose), (255,))
        pixels = cv2.cvtColor(self.texture.warp_patch(canvas, cv2.BORDER_REFLECT), cv2.COLOR_RGBA2RGB)
        cv2.copyTo(pixels, mask, canvas.image)
        canvas.target_alpha[mask > 0] = 0

    def move(self, motion: np.ndarray) -> Self:
        return dataclasses.replace(self, pose=motion @ self.pose, texture=self.texture.move(motion))


@dataclass(frozen=True)
class SolidOccluder(Layer):
    """A parallelogram filled with the mean color of the crop, times `brightness`."""

    brightness: float = 1.0

    def draw(self, canvas: Canvas) -> None:
        corners = canvas.project_corners(self.pose)
        cv2.fillConvexPoly(canvas.image, corners, tuple(self.brightness * np.array(cv2.mean(canvas.image[::8, ::8]))))
        cv2.fillConvexPoly(canvas.target_alpha, corners, (0,))
