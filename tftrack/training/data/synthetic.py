"""Synthetic images with masks, for training without a data set."""

import cv2
import numpy as np

_IMAGE_SIZE = 192


def generate_image(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns an RGB image of a textured polygon on a textured background, and the polygon's mask."""
    angles = np.linspace(0, 2 * np.pi, rng.integers(4, 14), endpoint=False) + rng.uniform(0, 2 * np.pi)
    radii = rng.uniform(0.6, 1, (len(angles), 1)) * rng.uniform(0.12, 0.3, 2) * _IMAGE_SIZE
    outline = np.stack([np.cos(angles), np.sin(angles)], -1) * radii + _IMAGE_SIZE / 2
    mask = cv2.fillPoly(np.zeros((_IMAGE_SIZE, _IMAGE_SIZE), np.uint8), [outline.astype(np.int32)], (1,)) > 0
    return np.where(mask[..., None], _generate_texture(rng), _generate_texture(rng)), mask


def _generate_texture(rng: np.random.Generator) -> np.ndarray:
    """Returns random convex polygons over low-frequency color noise."""
    grid_size, base_color = int(rng.integers(3, 20)), rng.uniform(30, 225, 3)
    noise = np.clip(base_color + rng.normal(0, rng.uniform(10, 50), (grid_size, grid_size, 3)), 0, 255)
    image = cv2.resize(noise.astype(np.uint8), (_IMAGE_SIZE, _IMAGE_SIZE), interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(10, 50)):
        color = (base_color + rng.normal(0, 70, 3)).clip(0, 255).tolist()
        corners = rng.uniform(0, _IMAGE_SIZE, 2) + rng.normal(0, rng.uniform(4, 20), (rng.integers(3, 6), 2))
        cv2.fillConvexPoly(image, cv2.convexHull(corners.astype(np.int32)), color, cv2.LINE_AA)
    return image
