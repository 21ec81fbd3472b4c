from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from tftrack import Result
from tftrack.io import read_frames
from tftrack.io.demo_clip import DemoClip
from tftrack.io.sources.base import Frame
from tftrack.io.sources.properties import ColorTags, VideoProperties
from tftrack.io.writers.stabilized import create_stabilized_writer
from tftrack.regions import box_to_affine

MARKED_AFFINE = box_to_affine((60, 40, 40, 30))


@pytest.fixture
def stabilize(write_frames, tmp_path):
    """Returns a function that stabilizes images on the first of `affines` that is not None."""

    def run(mode, images, affines, **properties):
        marked_affine = next(affine for affine in affines if affine is not None)
        writer = create_stabilized_writer(tmp_path / "s.mp4", VideoProperties(30, **properties), 0, marked_affine, mode)
        frames = [Frame(index, index / 30, image) for index, image in enumerate(images)]
        poses = [[None if affine is None else Result(affine, np.zeros(4), 0, 1, False)] for affine in affines]
        return write_frames(writer, frames, poses)

    return run


@pytest.fixture(scope="module")
def scene():
    noise = np.random.default_rng(0).normal(size=(120, 160, 1))
    return np.dstack([128 + 400 * cv2.GaussianBlur(noise, (0, 0), 3)] * 3).clip(0, 255).astype(np.uint8)


def move_scene(scene, degrees=0, scale=1, shift=(7, -5), pixel_aspect_ratio=1):
    """Returns the scene and the target's affine after the camera has rotated on screen, zoomed and panned."""
    stretch = np.diag([pixel_aspect_ratio, 1, 1])
    motion = np.vstack([cv2.getRotationMatrix2D((80 * pixel_aspect_ratio, 60), degrees, scale), (0, 0, 1)])
    motion = (np.linalg.inv(stretch) @ motion @ stretch)[:2] + np.c_[np.zeros((2, 2)), shift]
    affine = motion[:, :2] @ (MARKED_AFFINE - [0, 0, 0.5]) + np.c_[np.zeros((2, 2)), motion[:, 2] + 0.5]
    return cv2.warpAffine(scene, motion, (160, 120), flags=cv2.INTER_CUBIC), affine


def compute_error(actual, expected):
    return np.abs(actual.astype(int) - expected)[30:-30, 40:-40].mean()


def test_target_mode_cancels_rotation_and_shear(stabilize):
    clip = DemoClip(100, 320, 180)
    path = stabilize("target", list(clip)[::11], clip.affines[::11])
    views = [view[view.shape[0] // 4 : -view.shape[0] // 4, 64:192] for view in read_frames(path)]
    assert len(views) == 10
    assert min(cv2.matchTemplate(view, views[0], cv2.TM_CCOEFF_NORMED).item() for view in views) > 0.95


@pytest.mark.parametrize("mode", ["target", "position"])
def test_target_view_has_displayed_shape_and_assumed_matrix(mode, stabilize, scene):
    affine = box_to_affine((10, 20, 20, 40))  # Displayed as a square.
    path = stabilize(mode, [scene], [affine], pixel_aspect_ratio=Fraction(2), colors=ColorTags(2, 2, 2, 5))
    with av.open(path) as container:
        (frame,) = container.decode(video=0)
        assert (frame.width, frame.height, frame.colorspace) == (256, 256, 1)
        assert container.streams.video[0].sample_aspect_ratio == 1


def test_position_mode_follows_center_and_ignores_rotation(stabilize, scene):
    image, affine = move_scene(scene)
    affine[:, :2] = move_scene(scene, 30, 1.5)[1][:, :2]
    views = list(read_frames(stabilize("position", [scene, scene, image], [None, MARKED_AFFINE, affine])))
    expected = cv2.resize(scene[25:85, 40:120], (256, 192))
    assert len(views) == 2 and max(compute_error(view, expected) for view in views) < 4


@pytest.mark.parametrize("ratio", [1, 2])
def test_frame_mode_restores_whole_scene(ratio, stabilize, scene):
    image, affine = move_scene(scene, 15, 1.2, pixel_aspect_ratio=ratio)
    affines = [None, MARKED_AFFINE, affine, None]
    path = stabilize("frame", [scene, scene, image, image], affines, pixel_aspect_ratio=Fraction(ratio))
    errors = [compute_error(view, scene) for view in read_frames(path)]
    assert len(errors) == 4 and max(errors) < 6 < compute_error(image, scene) / 5
    assert cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_SAR_NUM) == ratio


def test_frame_position_mode_keeps_rotation(stabilize, scene):
    image, affine = move_scene(scene, 15)
    _, view = read_frames(stabilize("frame_position", [scene, image], [MARKED_AFFINE, affine]))
    expected, _ = move_scene(scene, 15, shift=(7, -5) + MARKED_AFFINE[:, 2] - affine[:, 2])
    assert compute_error(view, expected) < 6
