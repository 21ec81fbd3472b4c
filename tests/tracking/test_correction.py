"""Box formats and corrections. OpenCV's rotated rectangles, which ultralytics builds on, are the oracle."""

import cv2
import numpy as np
import pytest

import tftrack
from tftrack import InputError, Result
from tftrack.io.demo_clip import DemoClip
from tftrack.io.marks import Mark
from tftrack.regions import polygon_to_affine, polygon_to_box

(FRAME,) = DemoClip(1, 320, 180)


@pytest.fixture(scope="module")
def tracker():
    return tftrack.Tracker()


def make_corners(x, y, width, height, degrees):
    return np.roll(cv2.boxPoints(((x, y), (width, height), degrees)), -1, 0)  # OpenCV starts at the bottom left.


def start_track(tracker, degrees):
    """Starts a 60 by 20 target that has rotated by `degrees`, with the bounding box of its corners as its box."""
    corners = make_corners(100, 90, 60, 20, degrees)
    tracker.init(FRAME, corners)
    tracker.set_pose(Result(polygon_to_affine(corners), polygon_to_box(corners), degrees, 0.1, True))


@pytest.mark.parametrize(
    ("box_format", "box"),
    [
        ("xywh", (40, 72, 48, 36)),
        ("xyxy", np.array([[40, 72, 88, 108]])),
        ("cxcywh", (64, 90, 48, 36)),
        ("xywhr", (64, 90, 48, 36, 0)),
        ("xyxy", (40, 72, 88, 72, 88, 108, 40, 108)),
    ],
)
def test_init_and_track_accept_box_format(box_format, box, tracker):
    (results,) = tftrack.track([FRAME], [box, Mark("own", (40, 72, 48, 36), box_format="xywh")], box_format=box_format)
    for result in (tracker.init(FRAME, box, box_format=box_format), *results):
        assert result.xyxy == pytest.approx((40, 72, 88, 108), abs=1e-3)


@pytest.mark.parametrize("degrees", [-170, -60, -30, 0, 30, 100, 150])
def test_xywhr_is_clockwise_radians_in_ultralytics_range(degrees, tracker):
    result = tracker.init(FRAME, (100, 90, 60, 20, np.radians(degrees)), box_format="xywhr")
    np.testing.assert_allclose(result.polygon, make_corners(100, 90, 60, 20, degrees), atol=1e-3)
    expected = next(angle for angle in (degrees - 180, degrees, degrees + 180) if -45 <= angle < 135)
    assert result.xywhr == pytest.approx((100, 90, 60, 20, np.radians(expected)), abs=1e-3)


@pytest.mark.parametrize(
    ("box", "box_format", "message"),
    [
        ((40, 72, 48, 36), "xyxy", "x1,y1,x2,y2 with a positive width and height"),
        ((40, 72, 48, 36), "xywhr", "must be cx,cy,w,h,radians"),
        ((40, 72, 48, 36, np.nan), "xywhr", "nan"),
        ("box", "cxcywh", "got 'box'"),
        ((40, 72, 48, 36), "ltrb", "box_format must be one of"),
        ((400, 72, 48, 36), "xywh", "400,72,48,36 lies outside"),
    ],
)
def test_init_and_correct_reject_invalid_box_and_keep_state(box, box_format, message, tracker):
    start_track(tracker, 400)
    for mark_target in (tracker.init, tracker.correct):
        with pytest.raises(InputError, match=message):
            mark_target(FRAME, box, box_format)
    assert tracker.state["angle"] == 400


def test_correct_requires_init(tracker):
    with pytest.raises(InputError, match="before init"):
        tracker.spawn().correct(FRAME, (40, 72, 48, 36))


@pytest.mark.parametrize("degrees", [0, 405, 450, -700])
def test_correct_with_axis_aligned_box_keeps_angle_and_corner_order(degrees, tracker):
    start_track(tracker, degrees)
    expected = make_corners(200, 80, 90, 30, degrees)
    result = tracker.correct(FRAME, polygon_to_box(expected))
    assert (result.angle, result.score, result.lost) == (pytest.approx(degrees, abs=1e-3), 1, False)
    np.testing.assert_allclose(result.box, polygon_to_box(expected), atol=1e-3)
    np.testing.assert_allclose(result.polygon, expected, atol=1e-3)
    assert tracker.update(FRAME).angle == pytest.approx(degrees, abs=10)


def test_correct_takes_aspect_ratio_from_box(tracker):
    start_track(tracker, 450)
    result = tracker.correct(FRAME, (160, 70, 80, 20))
    np.testing.assert_allclose(result.polygon, make_corners(200, 80, 20, 80, 90), atol=1e-3)


@pytest.mark.parametrize(
    ("region", "box_format", "expected_angle"),
    [
        ((200, 80, 60, 20, np.radians(10)), "xywhr", 550),
        ((200, 80, 20, 60, np.radians(100)), "xywhr", 550),
        (make_corners(200, 80, 60, 20, 10), "xywh", 370),
    ],
)
def test_correct_with_oriented_region_unwraps_its_angle(region, box_format, expected_angle, tracker):
    start_track(tracker, 530)
    result = tracker.correct(FRAME, region, box_format)
    assert result.angle == pytest.approx(expected_angle, abs=1e-3)
    np.testing.assert_allclose(result.polygon, make_corners(200, 80, 60, 20, expected_angle), atol=1e-3)
