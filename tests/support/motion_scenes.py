"""Generated motion with known physics, and video of it."""

from contextlib import closing

import cv2
import numpy as np

from tftrack.io.writers.encoder import Encoder
from tftrack.regions import box_to_polygon

GRAVITY = 9.81
PENDULUM_LENGTH = 1.0
PIVOT = np.array([0.9, 1.35])
TARGET_SIDE = 0.16
FRAME_SIZE = (480, 360)
# Homographies from meters, with y up, to pixels.
FRONTAL_VIEW = np.array([[250.0, 0, 15], [0, -250, 355], [0, 0, 1]])
OBLIQUE_VIEW = np.array([[330.0, 10, 15], [40, -245, 355], [0.22, 0.02, 1]])


def apply_view(view, points):
    return cv2.perspectiveTransform(np.reshape(points, (-1, 1, 2)).astype(float), view).reshape(np.shape(points))


def simulate_projectile(times):
    """Returns (T, 2) positions in meters and (T,) counterclockwise angles in radians. The flight lasts 0.9 s."""
    return np.column_stack([0.2 + 1.5 * times, 0.2 + 4.4 * times - GRAVITY / 2 * times**2]), np.radians(90) * times


def simulate_pendulum(times):
    """Returns the same for a pendulum that is released from 0.5 rad, by integrating its equation of motion."""
    step, angle, angular_velocity, angles = 1e-4, 0.5, 0.0, []
    for _ in range(int(times[-1] / step) + 2):
        angles.append(angle)
        angular_velocity -= GRAVITY / PENDULUM_LENGTH * np.sin(angle) * step
        angle += angular_velocity * step
    angles = np.interp(times, step * np.arange(len(angles)), angles)
    return PIVOT + PENDULUM_LENGTH * np.column_stack([np.sin(angles), -np.cos(angles)]), angles


def compute_polygons(positions, angles, view=FRONTAL_VIEW):
    """Returns the (T, 4, 2) corners in pixels of a square target."""
    corners = TARGET_SIDE / 2 * np.array([-1 + 1j, 1 + 1j, 1 - 1j, -1 - 1j]) * np.exp(1j * angles[:, None])
    return apply_view(view, positions[:, None] + np.stack([corners.real, corners.imag], -1))


def write_video(path, times, polygons):
    """Encodes a textured card that has the corners `polygons` at `times`, as H.264."""
    rng = np.random.default_rng(0)
    background = cv2.resize(rng.integers(90, 130, (9, 12, 3), np.uint8), FRAME_SIZE, interpolation=cv2.INTER_CUBIC)
    card = cv2.resize(rng.integers(0, 256, (5, 5, 3), np.uint8), (40, 40), interpolation=cv2.INTER_NEAREST)
    card_corners = np.float32(box_to_polygon((0, 0, 40, 40)) - 0.5)
    with closing(Encoder(path, path.suffix, 1 / np.diff(times).mean())) as encoder:
        for time, polygon in zip(times, polygons, strict=True):
            homography = cv2.getPerspectiveTransform(card_corners, np.float32(polygon - 0.5))
            mask = cv2.warpPerspective(np.ones((40, 40), np.float32), homography, FRAME_SIZE)
            image = cv2.warpPerspective(card, homography, FRAME_SIZE, borderMode=cv2.BORDER_REPLICATE)
            encoder.write(cv2.blendLinear(image, background, mask, 1 - mask), time)
