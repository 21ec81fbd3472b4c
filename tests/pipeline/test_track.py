"""`tftrack.track` and `OpenCVTracker`, with the shipped model."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import tftrack
from tftrack.io.demo_clip import DemoClip
from tftrack.regions import box_to_polygon, polygon_to_box
from tftrack.regions.overlap import polygon_iou

CLIP = DemoClip(30, 480, 270)
BOX = polygon_to_box(CLIP.polygons[0])


@pytest.fixture(scope="module")
def frames():
    return list(CLIP)


def stack_affines(all_results):
    return np.array([[result.affine for result in results] for results in all_results])


def test_track_follows_target_in_both_directions(frames):
    all_results = tftrack.track(iter(frames), CLIP.polygons[15], start=15, direction="both")
    for (result,), expected in zip(all_results, CLIP.polygons, strict=True):
        assert polygon_iou(result.polygon, expected) > 0.5


def test_track_applies_fps_and_intensity_range(frames):
    thermal_frames = [frame.astype(np.uint16) + 7000 for frame in frames[:3]]
    *_, results = tftrack.track(thermal_frames, BOX, fps=240, intensity_range=(7000, 7255))
    assert results.frame.time == pytest.approx(2 / 240)
    np.testing.assert_array_equal(results.frame.image, frames[2])


def test_track_keeps_targets_independent(frames):
    boxes = [BOX, (200, 150, 40, 60), (-10, 100, 50, 50), (300, 20, 90, 40)]
    affines = stack_affines(tftrack.track(frames, boxes, workers=3))
    for index, box in enumerate(boxes):
        np.testing.assert_array_equal(affines[:, index], stack_affines(tftrack.track(frames, box))[:, 0])


def test_track_gives_same_result_for_directory_and_every_array_kind(frames, tmp_path):
    frames = frames[:5]
    expected = stack_affines(tftrack.track(frames, BOX))
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"{index}.png")
    for video in (
        tmp_path,
        np.stack(frames),
        map(Image.fromarray, frames),
        map(np.asfortranarray, frames),
        (cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA) for frame in frames),
        (np.broadcast_to(frame, frame.shape) for frame in frames),
    ):
        np.testing.assert_allclose(stack_affines(tftrack.track(video, BOX)), expected, atol=0.5)


def test_opencv_tracker_matches_track(frames):
    tracker = tftrack.OpenCVTracker()
    assert tracker.init(cv2.cvtColor(frames[0], cv2.COLOR_RGB2BGR), tuple(BOX))
    for frame, (expected,) in list(zip(frames, tftrack.track(frames, BOX), strict=True))[1:]:
        ok, box = tracker.update(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        assert ok is True and {type(value) for value in box} == {int}
        np.testing.assert_allclose(box, expected.box, atol=1.01)
    assert polygon_iou(box_to_polygon(box), CLIP.polygons[-1]) > 0.5


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    shape=st.tuples(st.integers(8, 300), st.integers(8, 300), st.sampled_from([1, 3, 4])),
    contrasts=st.lists(st.sampled_from([1, 2, 256]), min_size=6, max_size=6),
    center=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    sides=st.tuples(st.floats(1.5, 900), st.floats(1.5, 900)),
    degrees=st.floats(-180, 180),
    mirrored=st.booleans(),
)
def test_track_never_yields_nan_or_mirrored_box(shape, contrasts, center, sides, degrees, mirrored):
    rng = np.random.default_rng(0)
    frames = [rng.integers(0, contrast, shape, np.uint8) for contrast in contrasts]
    sides = np.minimum(sides, 3 * max(shape))
    corners = cv2.boxPoints((np.multiply(center, shape[1::-1]), sides, degrees))
    for (result,) in tftrack.track(frames, corners[::-1] if mirrored else corners):
        assert np.isfinite([*result.affine.ravel(), *result.box, result.angle]).all()
        assert np.linalg.det(result.affine[:, :2]) > 0 and result.box[2:].min() > 0 and 0 <= result.score <= 1
