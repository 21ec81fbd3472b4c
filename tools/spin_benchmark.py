"""Measures how a model tracks planar targets that rotate through full turns while they shear and stretch.

  python tools/spin_benchmark.py masks:data/duts --model=M

The clips are rendered from the last images of the data set, which are in training's validation split.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from absl import flags

import tftrack
from tftrack.cli.program import parse_settings, run_program
from tftrack.errors import InputError
from tftrack.evaluation.metrics import THRESHOLDS
from tftrack.evaluation.overlap import compute_iou
from tftrack.regions import affine_to_polygon

FRAME_SIZE = (480, 360)
TEXTURE_SIZE = 96
FRAMES_PER_TURN = 120

MODEL = flags.DEFINE_string("model", None, "A preset name or a model directory.")
SET = flags.DEFINE_multi_string("set", [], "name=value: overrides a tracking setting.")
CLIPS = flags.DEFINE_integer("clips", 20, "Number of clips.", lower_bound=1)
FRAMES = flags.DEFINE_integer("frames", FRAMES_PER_TURN, "Number of frames per clip.", lower_bound=2)


def sample_trajectory(frame_count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns (frame_count, 2, 3) affines and their angles in degrees. All other parameters oscillate."""
    phase = 2 * np.pi * np.arange(frame_count) / FRAMES_PER_TURN
    scale, aspect, shear, x, y = np.sin(rng.uniform(0.7, 2, (5, 1)) * rng.choice([-1, 1], (5, 1)) * phase)
    angle = rng.choice([-1, 1]) * phase
    width, height = rng.uniform(50, 110, (2, 1)) * np.exp(0.2 * scale + 0.15 * aspect * [[1], [-1]])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).transpose(2, 0, 1)
    shape = np.array([[width, 0.25 * shear * height], [0 * phase, height]]).transpose(2, 0, 1)
    center = (0.5 + 0.22 * np.stack([x, y], -1)) * FRAME_SIZE
    return np.concatenate([rotation @ shape, center[..., None]], -1), np.degrees(angle)


def render_frames(texture: np.ndarray, background: np.ndarray, affines: np.ndarray) -> Iterator[np.ndarray]:
    background = cv2.resize(background, FRAME_SIZE)
    texture = cv2.resize(texture, (TEXTURE_SIZE, TEXTURE_SIZE), interpolation=cv2.INTER_AREA)
    for affine in affines:
        linear = affine[:, :2] / TEXTURE_SIZE
        transform = np.column_stack([linear, affine[:, 2] - 0.5 - linear.sum(1) * (TEXTURE_SIZE - 1) / 2])
        yield cv2.warpAffine(texture, transform, FRAME_SIZE, background.copy(), borderMode=cv2.BORDER_TRANSPARENT)


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise InputError(f"expected one data set of images, as KIND:PATH, got {argv[1:]}")
    images, rng = tftrack.datasets.load(argv[1]), np.random.default_rng(0)
    if len(images) < 2 * CLIPS.value:
        raise InputError(f"--clips={CLIPS.value} needs {2 * CLIPS.value} images, got {len(images)}")
    tracker = tftrack.Tracker(MODEL.value, settings=parse_settings(SET.value))
    overlaps, angle_errors = [], []
    for clip_index in range(CLIPS.value):
        affines, angles = sample_trajectory(FRAMES.value, rng)
        polygons = affine_to_polygon(affines)
        texture, background = (images[len(images) - 2 * clip_index - offset].frame(0) for offset in (1, 2))
        frames = render_frames(texture, background, affines)
        results = [tracker.init(next(frames), polygons[0]), *map(tracker.update, frames)]
        overlaps.append(compute_iou(np.array([result.polygon for result in results]), polygons))
        angle_errors.append(np.abs([result.angle for result in results] - angles))
    last_turn_errors = np.array(angle_errors)[:, -FRAMES_PER_TURN:]
    print(f"- success AUC {np.mean(np.array(overlaps)[..., None] > THRESHOLDS['success']):.3f}")
    print(
        f"- median angle error {np.median(angle_errors):.1f}°, and {np.median(last_turn_errors):.1f}° in the last turn"
    )
    print(f"- clips with an angle error above 90°: {(np.max(angle_errors, 1) > 90).sum()} of {CLIPS.value}")


if __name__ == "__main__":
    run_program(main)
