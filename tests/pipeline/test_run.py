"""The order in which a run passes frames to its trackers, checked with a tracker whose results encode that order."""

from contextlib import closing
from itertools import count, islice

import numpy as np
import pytest

from tftrack import InputError, Result
from tftrack.io.marks import Mark
from tftrack.io.sources.iterable import FrameIterable
from tftrack.pipeline.checkpoint import CheckpointSaver, load_checkpoint
from tftrack.pipeline.run import TrackingRun
from tftrack.pipeline.targets import MAX_TARGETS, convert_to_marks
from tftrack.regions import affine_to_polygon, check_region, polygon_to_box

BOX = (10, 10, 20, 20)
OTHER_BOX = (90, 9, 9, 9)

pytestmark = pytest.mark.usefixtures("checkpoint_every_frame")


class FakeTracker:
    """Shifts its box right by the change in brightness since `init`, and reports its update count as `angle`."""

    total_update_count = 0

    def spawn(self):
        return FakeTracker()

    def init(self, frame, region, box_format):
        self.state = {"affine": check_region(region, 200, 50), "brightness": int(frame[0, 0]), "update_count": 0}
        return self._get_result(frame)

    def correct(self, frame, region, box_format):
        update_count = self.state["update_count"]
        self.init(frame, region, box_format)
        self.state["update_count"] = update_count
        return self._get_result(frame)

    def update(self, frame):
        FakeTracker.total_update_count += 1
        self.state = {**self.state, "update_count": self.state["update_count"] + 1}
        return self._get_result(frame)

    def _get_result(self, frame):
        affine = self.state["affine"] + [[0, 0, int(frame[0, 0]) - self.state["brightness"]], [0, 0, 0]]
        return Result(affine, polygon_to_box(affine_to_polygon(affine)), float(self.state["update_count"]), 1.0, False)


def generate_frames(frame_count):
    """Refills one buffer, as a camera driver does. Frame i has the value i."""
    buffer = np.empty((50, 200), np.uint8)
    for index in islice(count(), frame_count):
        buffer[:] = index
        yield buffer


def create_run(boxes, frame_count=8, **options):
    return TrackingRun(FrameIterable(generate_frames(frame_count), 10), convert_to_marks(boxes), **options)


def track_frames(boxes, frame_count=8, **options):
    return create_run(boxes, frame_count, **options).track_frames(FakeTracker())


def summarize_results(all_results):
    """Returns {frame index: [(x, update count) or None for each target]}."""
    return {
        results.frame.index: [result and (result.box[0], result.angle) for result in results] for results in all_results
    }


def test_run_starts_and_corrects_targets_at_their_marks():
    marks = [Mark("a", BOX), Mark("b", OTHER_BOX, 2), Mark("a", (50, 9, 9, 9), 3)]
    assert summarize_results(track_frames(marks, 5)) == {
        0: [(10, 0), None],
        1: [(11, 1), None],
        2: [(12, 2), (90, 0)],
        3: [(50, 3), (91, 1)],
        4: [(51, 4), (92, 2)],
    }


def test_run_converts_mark_time_to_frame():
    assert summarize_results(track_frames(Mark("a", BOX, time=0.2), 3)) == {0: [None], 1: [None], 2: [(10, 0)]}


@pytest.mark.parametrize(("start", "end"), [(2, 4), ("0.2s", "0.4s"), ("0.15s", "0:00.45")])
def test_run_includes_start_and_end(start, end):
    assert summarize_results(track_frames(BOX, None, start=start, end=end)) == {
        2: [(10, 0)],
        3: [(11, 1)],
        4: [(12, 2)],
    }


def test_run_yields_both_directions_in_frame_order_with_images():
    all_results = list(track_frames([BOX, Mark("b", OTHER_BOX, 3)], 5, start=1, direction="both"))
    assert summarize_results(all_results) == {
        0: [(9, 1), (87, 3)],
        1: [(10, 0), (88, 2)],
        2: [(11, 1), (89, 1)],
        3: [(12, 2), (90, 0)],
        4: [(13, 3), (91, 1)],
    }
    assert [results.frame.image[0, 0] for results in all_results] == [0, 1, 2, 3, 4]
    assert all_results[0]["b"] is all_results[0][1]


@pytest.mark.parametrize("boxes", [BOX, [BOX], np.array([BOX]), {"0": BOX}, [(10, 10), (30, 10), (30, 30), (10, 30)]])
def test_convert_to_marks_accepts_every_form_of_one_target(boxes):
    (results,) = track_frames(boxes, 1)
    assert results.names == ("0",) and results[0].box.tolist() == list(BOX)


def test_convert_to_marks_gives_unnamed_boxes_unused_names():
    marks = convert_to_marks([BOX, BOX, Mark("0", OTHER_BOX), Mark("2", OTHER_BOX)])
    assert [mark.name for mark in marks] == ["3", "1", "0", "2"]


@pytest.mark.parametrize("needs_images", [True, False])
@pytest.mark.parametrize("direction", ["forward", "both"])
@pytest.mark.parametrize("stop_count", [1, 5])
def test_run_resumes_without_repeating_updates(stop_count, direction, needs_images, tmp_path, monkeypatch):
    boxes, options = [BOX, Mark("b", OTHER_BOX, 5)], {"start": 2, "direction": direction, "workers": 1}
    monkeypatch.setattr(FakeTracker, "total_update_count", 0)
    expected = summarize_results(track_frames(boxes, **options))
    expected_update_count, FakeTracker.total_update_count = FakeTracker.total_update_count, 0
    saver = CheckpointSaver(tmp_path, {}, None)
    with closing(create_run(boxes, **options).track_frames(FakeTracker(), saver)) as results:
        assert len(list(islice(results, stop_count))) == stop_count
    resumed = create_run(boxes, **options).track_frames(FakeTracker(), saver, load_checkpoint(tmp_path), needs_images)
    assert summarize_results(resumed) == expected
    assert FakeTracker.total_update_count == expected_update_count


def test_run_resumes_in_backward_pass(tmp_path):
    options = {"start": 6, "direction": "both"}
    failing_run, saver = create_run(BOX, **options), CheckpointSaver(tmp_path, {}, None)
    failing_run.on_backward_frame = lambda frame: 1 / (frame.index - 3)
    with pytest.raises(ZeroDivisionError):
        next(failing_run.track_frames(FakeTracker(), saver))
    checkpoint = load_checkpoint(tmp_path)
    assert (checkpoint.frame_index, checkpoint.is_backward) == (3, True)
    resumed = create_run(BOX, **options).track_frames(FakeTracker(), saver, checkpoint)
    assert summarize_results(resumed) == summarize_results(track_frames(BOX, **options))


def test_run_warns_of_unreached_marks(caplog):
    far_box = (100, 10, 20, 20)
    marks = [Mark("a", BOX), Mark("b", far_box), Mark("b", (16, 10, 20, 20), 5), Mark("c", far_box), Mark("c", BOX, 99)]
    list(track_frames(marks, 40))
    (unreached_warning,) = caplog.messages
    assert "'c' is marked in frame 99" in unreached_warning


@pytest.mark.parametrize(
    ("boxes", "options", "message"),
    [
        ([], {}, "targets, got 0"),
        ([BOX] * (MAX_TARGETS + 1), {}, f"1 to {MAX_TARGETS} targets"),
        ([BOX, Mark("late", (300, 0, 9, 9), 7)], {}, "'late', frame 7: .* outside"),
        ([Mark("a", BOX, 1)], {"start": 2}, "before the start"),
        (BOX, {"start": 3, "end": 2}, "before the start"),
        (BOX, {"start": 20}, "ends before frame 20"),
        (BOX, {"direction": "up"}, "forward or both"),
        (BOX, {"workers": 0}, "workers must be at least 1, got 0"),
    ],
)
def test_run_rejects_invalid_arguments_before_first_result(boxes, options, message):
    with pytest.raises(InputError, match=message):
        next(track_frames(boxes, **options))


def test_run_rejects_change_of_frame_size():
    source = FrameIterable([np.zeros((50, 200), np.uint8), np.zeros((60, 200), np.uint8)], 10)
    with pytest.raises(InputError, match="frame 1 is 200x60"):
        list(TrackingRun(source, convert_to_marks(BOX)).track_frames(FakeTracker()))
