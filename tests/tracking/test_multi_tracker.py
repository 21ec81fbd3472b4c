import copy
import pickle
import re
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest

from tftrack import InputError, MultiTracker, OpenCVTracker, Tracker
from tftrack.io.demo_clip import DemoClip
from tftrack.regions import box_to_polygon, polygon_to_box
from tftrack.regions.overlap import polygon_iou

CLIP = DemoClip(25, 320, 180)
CARD, HILL = polygon_to_box(CLIP.polygons[0]), (200, 120, 40, 30)


@pytest.fixture(scope="module")
def frames():
    return list(CLIP)


def test_multi_tracker_equals_separate_trackers(frames):
    tracker, card, hill = MultiTracker(workers=2), Tracker(), Tracker()
    assert tracker.update(frames[0]) == {}
    np.testing.assert_array_equal(tracker.add("card", frames[0], CARD).box, card.init(frames[0], CARD).box)
    np.testing.assert_array_equal(tracker.update(frames[1])["card"].affine, card.update(frames[1]).affine)
    tracker.add(7, frames[1], (200, 120, 240, 150), box_format="xyxy")
    hill.init(frames[1], HILL)
    tracker.correct("card", frames[1], CLIP.polygons[1])
    card.correct(frames[1], CLIP.polygons[1])
    results = tracker.update(frames[2])
    assert list(results) == tracker.names == ["card", 7]
    np.testing.assert_array_equal(results["card"].affine, card.update(frames[2]).affine)
    np.testing.assert_array_equal(results[7].affine, hill.update(frames[2]).affine)
    tracker.remove("card")
    assert list(tracker.update(frames[3])) == [7]


def test_multi_tracker_rejects_invalid_calls_and_keeps_targets(frames):
    tracker = MultiTracker()
    tracker.add("card", frames[0], CARD)
    for call, message in (
        (lambda: tracker.add("card", frames[0], HILL), "'card' already exists"),
        (lambda: tracker.add("hill", frames[0], (999, 0, 9, 9)), "outside"),
        (lambda: tracker.correct("hill", frames[0], HILL), "no target 'hill'"),
        (lambda: tracker.remove("hill"), "no target 'hill'"),
        (lambda: tracker.update(frames[1][:100]), "320x100"),
        (lambda: MultiTracker(workers=0), "workers must be at least 1, got 0"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert list(tracker.update(frames[1])) == ["card"]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker))])
@pytest.mark.parametrize("tracker_type", [Tracker, MultiTracker, OpenCVTracker])
def test_tracker_copy_continues_with_own_state(tracker_type, duplicate, frames):
    original = tracker_type()
    original.add("card", frames[0], CARD) if tracker_type is MultiTracker else original.init(frames[0], CARD)
    original.update(frames[1])
    first, second = (
        [repr(tracker.update(frame)) for frame in frames[2:5]] for tracker in (duplicate(original), original)
    )
    assert first == second and len(set(first)) == 3


def test_opencv_tracker_accepts_umat_and_reports_score(frames):
    tracker, reference = OpenCVTracker.create(), Tracker(bgr=True)
    assert tracker.getTrackingScore() == 0
    tracker.init(cv2.UMat(frames[0]), CARD)
    reference.init(frames[0], CARD)
    is_visible, box = tracker.update(cv2.UMat(frames[1]))
    expected = reference.update(frames[1])
    assert is_visible and box == pytest.approx(expected.box, abs=1)
    assert tracker.getTrackingScore() == expected.score


def test_documented_example_keeps_detections_alive(frames, tmp_path, monkeypatch):
    supervision = pytest.importorskip("supervision")
    page = (Path(__file__).parents[2] / "docs/detectors.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    with supervision.VideoSink("clip.mp4", supervision.VideoInfo(320, 180, 25)) as sink:
        for frame in frames:
            sink.write_frame(frame[..., ::-1].copy())
    boxes = polygon_to_box(CLIP.polygons)
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    # At frame 10 the detector misses the card, and finds a second object.
    detected_boxes = [[corners[0]], [(200, 120, 240, 150)], [corners[20]]]
    detections = iter([supervision.Detections(np.array(xyxy, float)) for xyxy in detected_boxes] * 2)
    namespace = {"detect": lambda frame: next(detections)}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    assert supervision.VideoInfo.from_video_path("annotated.mp4").total_frames == len(frames)

    tracks = namespace["track_detections"](supervision.get_video_frames_generator("clip.mp4"), namespace["detect"])
    for index, ((_, tracked), expected) in enumerate(zip(tracks, boxes, strict=True)):
        assert tracked.tracker_id.tolist() == ([1] if index < 10 else [1, 2])
        left, top, right, bottom = tracked.xyxy[0]
        assert polygon_iou(box_to_polygon((left, top, right - left, bottom - top)), box_to_polygon(expected)) > 0.5


def test_multi_tracker_stops_thread_that_starts_during_interrupt(frames, monkeypatch):
    tracker = MultiTracker(workers=2)
    tracker.add("card", frames[0], CARD)
    tracker.add("hill", frames[0], HILL)
    threads, start_thread = [], threading.Thread.start

    def start_and_interrupt(thread):
        thread.daemon = True  # A failure must not block the exit of the test process.
        threads.append(thread)
        start_thread(thread)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", start_and_interrupt)
        tracker.update(frames[1])
    threads[0].join(timeout=30)
    assert not threads[0].is_alive()
    assert list(tracker.update(frames[2])) == ["card", "hill"]
