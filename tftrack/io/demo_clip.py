"""A generated clip with exact ground truth: a card that rotates, stretches and shears over a landscape."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from tftrack.regions import affine_to_polygon

_CARD_SIZE = (300, 220)  # The width and height at which the card is drawn.
_PERIOD = 240  # Frames per cycle of the trajectory, which includes one full rotation.
_PAN_DISTANCE = 0.25  # In frame widths.
# From far to near: the mean height of each ridge's crest, as a fraction of the frame from the top, and its color.
_RIDGES = ((0.42, (135, 145, 180)), (0.54, (88, 115, 135)), (0.68, (70, 115, 80)), (0.84, (105, 135, 60)))
_TREES_PER_RIDGE = 45


@dataclass(frozen=True)
class DemoClip:
    """An iterable of `length` RGB frames. A shorter clip is a prefix of a longer one, so the speed is the same."""

    length: int = _PERIOD
    width: int = 960
    height: int = 540
    seed: int = 0

    @cached_property
    def affines(self) -> np.ndarray:
        """(length, 2, 3) ground-truth affines of the card."""
        phase = 2 * np.pi * np.arange(self.length) / _PERIOD
        angle = phase - np.sin(phase)
        scale = 0.27 * self.height * (1 + 0.2 * np.sin(phase))
        stretch, shear = 1 + 0.14 * np.sin(2 * phase), 0.22 * np.sin(3 * phase)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        shape = scale * np.array([[stretch, 0.73 * shear], [0 * phase, 0.73 / stretch]])
        center = np.array([self.width * (0.5 - 0.3 * np.cos(phase)), self.height * (0.5 + 0.2 * np.sin(2 * phase))])
        return np.concatenate([rotation.transpose(2, 0, 1) @ shape.transpose(2, 0, 1), center.T[..., None]], -1)

    @property
    def polygons(self) -> np.ndarray:
        """(length, 4, 2) ground-truth corners of the card."""
        return affine_to_polygon(self.affines)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(self.seed)
        background = _generate_landscape(rng, round(self.width * (1 + _PAN_DISTANCE)) + 1, self.height)
        # Downscale the card once to about its size in the frame, so that warping does not alias.
        card_size = np.round(np.array(_CARD_SIZE) * 0.33 * self.height / _CARD_SIZE[0]).astype(int)
        card = cv2.resize(_generate_card(rng), card_size.tolist(), interpolation=cv2.INTER_AREA)
        card = cv2.cvtColor(card, cv2.COLOR_RGB2RGBA)
        for index, (affine, polygon) in enumerate(zip(self.affines, self.polygons, strict=True)):
            left = round(_PAN_DISTANCE * self.width * (1 - np.cos(2 * np.pi * index / _PERIOD)) / 2)
            frame = background[:, left : left + self.width].copy()
            low, high = np.floor(polygon.min(0) - 2).clip(0).astype(int), np.ceil(polygon.max(0) + 2).astype(int)
            patch = frame[low[1] : high[1], low[0] : high[0]]
            linear = affine[:, :2] / card_size
            offset = affine[:, 2] - low - 0.5 - linear @ ((card_size - 1) / 2)
            layer = cv2.warpAffine(card, np.column_stack([linear, offset]), patch.shape[1::-1])
            patch[:] = np.minimum(255, patch * (1 - layer[..., 3:] / 255) + layer[..., :3])  # Premultiplied alpha.
            yield frame


def _generate_noise(
    rng: np.random.Generator, width: int, height: int, cell_size: float, octave_count: int = 5
) -> np.ndarray:
    """Returns (height, width) zero-mean fractal noise whose largest features span about `cell_size` pixels."""
    noise = np.zeros((height, width), np.float32)
    for octave in range(octave_count):
        grid = rng.normal(size=[2 + int(side * 2**octave / cell_size) for side in (height, width)]).astype(np.float32)
        noise += cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC) * 0.5 * 0.55**octave
    return noise


def _blend_layer(background: np.ndarray, layer: np.ndarray | tuple[int, int, int], alpha: np.ndarray) -> np.ndarray:
    return background + (np.asarray(layer, np.float32) - background) * alpha.clip(0, 1)[..., None]


def _generate_landscape(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Draws a sky with clouds behind `_RIDGES`. All but the farthest ridge have trees."""
    y = np.linspace(0, 1, height, dtype=np.float32)[:, None].repeat(width, 1)
    image = _blend_layer(np.full((height, width, 3), (70, 125, 200), np.float32), (250, 222, 190), y * 2)
    clouds = cv2.resize(_generate_noise(rng, width // 3, height, height / 9), (width, height))
    image = _blend_layer(image, (255, 250, 245), 1.1 * clouds - 0.1)
    for proximity, (mean_crest, color) in enumerate(_RIDGES, 1):
        crest = mean_crest + 0.07 * _generate_noise(rng, width, 1, height / 2.5, 8 - proximity)
        texture = _generate_noise(rng, width, height, height / 8) + _generate_noise(rng, width, height, height / 90, 2)
        ridge = (1 + 0.04 * proximity * texture)[..., None] * np.array(color, np.float32)
        image = _blend_layer(image, ridge, (y - crest) * height)
        for crest_offset in np.sort(rng.uniform(0.005, 0.12, _TREES_PER_RIDGE if proximity > 1 else 0)):
            x = int(rng.integers(width))
            base = np.array([x, (crest[0, x] + crest_offset) * height])
            size = height * 0.017 * proximity * rng.uniform(0.7, 1.3)
            tree_color = (np.array(color) * rng.uniform(0.4, 0.7)).tolist()
            for tier in range(3):
                triangle = np.array([[-0.36, 0], [0.36, 0], [0, -0.6]]) * (1 - tier / 5) - (0, 0.3 * tier)
                cv2.fillConvexPoly(image, (base + size * triangle).round().astype(np.int32), tree_color)
    return cv2.GaussianBlur(image, (0, 0), 0.6).clip(0, 255).astype(np.uint8)


def _generate_card(rng: np.random.Generator) -> np.ndarray:
    """Draws a fish inside a white border. It has no rotational symmetry, so its angle is unambiguous."""
    width, height = _CARD_SIZE
    alpha = 0.4 + _generate_noise(rng, width, height, 70) / 2
    card = _blend_layer(np.full((height, width, 3), (10, 60, 120), np.float32), (30, 170, 190), alpha).astype(np.uint8)
    orange, white, black = (255, 120, 20), (252, 248, 235), (25, 20, 30)
    for fin in (
        [[85, 110], [28, 58], [42, 110], [28, 162]],
        [[115, 72], [140, 28], [200, 62]],
        [[140, 152], [138, 192], [185, 155]],
    ):
        cv2.fillPoly(card, [np.array(fin)], (255, 196, 40), cv2.LINE_AA)
    body_mask = cv2.ellipse(np.zeros((height, width), np.uint8), (168, 110), (100, 56), 0, 0, 360, 255, cv2.FILLED)
    stripes = np.full_like(card, orange)
    for x in (60, 112, 165):
        for color, thickness in ((black, 22), (white, 14)):
            cv2.ellipse(stripes, (x + 60, 110), (24, 75), 0, 100, 260, color, thickness, cv2.LINE_AA)
    card[body_mask > 0] = stripes[body_mask > 0]
    cv2.circle(card, (240, 98), 12, white, cv2.FILLED, cv2.LINE_AA)  # The eye.
    cv2.circle(card, (243, 98), 7, black, cv2.FILLED, cv2.LINE_AA)
    for x, y, radius in ((270, 62, 6), (256, 42, 9), (274, 27, 5)):  # Bubbles.
        cv2.circle(card, (x, y), radius, white, 2, cv2.LINE_AA)
    return cv2.rectangle(card, (0, 0), (width - 1, height - 1), white, 18)
