"""Marks that track backward, end a target or mark it absent, in a `TrackingRun`."""

import numpy as np
import pytest

from tests.support.scripted_scene import IndexSource, ScriptedTracker, create_box, describe_result
from tftrack import InputError
from tftrack.io.marks import ABSENT, END, Mark
from tftrack.io.sources.iterable import FrameIterable
from tftrack.pipeline.checkpoint import CheckpointSaver, load_checkpoint
from tftrack.pipeline.run import TrackingRun

FRAME_COUNT = 30
TRUTH = [100 + 4 * index for index in range(FRAME_COUNT)]
# In frame 12, a distractor appears at the target's last position. The forward tracker stays on it.
WITH_DISTRACTOR = [[x, *([TRUTH[11]] if index >= 12 else [])] for index, x in enumerate(TRUTH)]
VISIBLE = [[x] for x in TRUTH]


def create_mark(frame_index, **options):
    return Mark("a", create_box(TRUTH[frame_index]), frame_index, **options)


def track_centers(marks, positions, **options):
    """Returns the target's x in each frame: negative if it is lost, and None without a result."""
    run = TrackingRun(IndexSource(FRAME_COUNT), marks, workers=1, **options)
    results = [frame["a"] for frame in run.track_frames(ScriptedTracker(positions))]
    return [result and result.center[0] * (-1 if result.lost else 1) for result in results]


def test_mark_without_backward_leaves_earlier_frames():
    assert track_centers([create_mark(0), create_mark(25)], WITH_DISTRACTOR) == TRUTH[:12] + [144] * 13 + TRUTH[25:]


def test_backward_mark_replaces_frames_until_it_meets_forward_track():
    forward_run, run = (
        TrackingRun(IndexSource(FRAME_COUNT), [create_mark(0), create_mark(25, backward=backward)], workers=1)
        for backward in (False, True)
    )
    tracker = ScriptedTracker(WITH_DISTRACTOR)
    old, new = ([frame[0] for frame in each.track_frames(tracker)] for each in (forward_run, run))
    assert [result.center[0] for result in new] == TRUTH
    changed = [index for index in range(FRAME_COUNT) if describe_result(old[index]) != describe_result(new[index])]
    assert changed == list(range(12, 25))
    assert run.discontinuities == [{12}]
    assert tracker.updated_frames[FRAME_COUNT - 1 :] == [*range(1, 26), *range(24, 6, -1), *range(26, 30)]


def test_backward_mark_that_loses_target_keeps_forward_track():
    # The target jumps in frame 20, so each tracker loses it there.
    positions = [[x + 100 * (index >= 20)] for index, x in enumerate(TRUTH)]
    marks = [create_mark(0), Mark("a", create_box(positions[25][0]), 25, backward=True)]
    assert track_centers(marks, positions) == [x for (x,) in positions]


def test_backward_mark_stops_after_previous_mark():
    marks = [create_mark(0), Mark("a", create_box(300), 20), create_mark(25, backward=True)]
    assert track_centers(marks, VISIBLE) == [*TRUTH[:20], 300, *TRUTH[21:]]


def test_backward_mark_on_another_object_replaces_nearer_half():
    marks = [create_mark(0), Mark("a", create_box(300), 29, backward=True)]
    switch_index = track_centers(marks, [[x, 300] for x in TRUTH]).index(300)
    assert 14 <= switch_index <= 16


@pytest.mark.parametrize(("start", "first_index"), [(0, 8), (10, 10)])
def test_backward_first_mark_stops_at_start_or_where_target_is_lost(start, first_index):
    centers = track_centers([create_mark(15, backward=True)], [[]] * 8 + VISIBLE[8:], start=start)
    assert centers == [None] * (first_index - start) + TRUTH[first_index:]


@pytest.mark.parametrize(("keyword", "stopped_center"), [(END, None), (ABSENT, -TRUTH[4])])
@pytest.mark.parametrize(("backward", "restart_index"), [(False, 20), (True, 15)])
def test_stop_mark_lasts_until_next_mark(keyword, stopped_center, backward, restart_index):
    marks = [create_mark(0), Mark("a", keyword, 5), create_mark(20, backward=backward)]
    centers = track_centers(marks, VISIBLE[:5] + [[]] * 10 + VISIBLE[15:])
    assert centers == TRUTH[:5] + [stopped_center] * (restart_index - 5) + TRUTH[restart_index:]


@pytest.mark.parametrize("keyword", [END, ABSENT])
def test_stop_mark_limits_direction_both(keyword):
    assert track_centers([Mark("a", keyword, 5), create_mark(20)], VISIBLE, direction="both") == [None] * 6 + TRUTH[6:]


@pytest.mark.parametrize(("end", "frame_count"), [(20, 21), (25, 26), ("2.5s", 26)])
def test_backward_mark_applies_only_up_to_end(end, frame_count):
    centers = track_centers([create_mark(0), create_mark(25, backward=True)], WITH_DISTRACTOR, end=end)
    assert centers == (TRUTH if frame_count > 25 else TRUTH[:12] + [144] * 9)[:frame_count]


@pytest.mark.usefixtures("checkpoint_every_frame")
@pytest.mark.parametrize("needs_images", [False, True])
@pytest.mark.parametrize("failing_index", [4, 6, 20, 26, 28])
def test_run_with_stop_and_backward_marks_resumes(failing_index, needs_images, tmp_path):
    marks = [create_mark(0), Mark("a", ABSENT, 2), create_mark(5), create_mark(25, backward=True), Mark("a", END, 27)]

    def track_frames(saver=None, checkpoint=None):
        run = TrackingRun(IndexSource(FRAME_COUNT), marks, workers=1)
        frames = run.track_frames(ScriptedTracker(WITH_DISTRACTOR), saver, checkpoint, needs_images)
        return [(frame.frame.time, describe_result(frame[0])) for frame in frames]

    class FailingSaver(CheckpointSaver):
        def save_if_due(self, frame_index, *arguments):
            if frame_index == failing_index:
                raise KeyboardInterrupt
            super().save_if_due(frame_index, *arguments)

    with pytest.raises(KeyboardInterrupt):
        track_frames(FailingSaver(tmp_path, {}, None))
    assert track_frames(CheckpointSaver(tmp_path, {}, None), load_checkpoint(tmp_path)) == track_frames()


def test_run_rejects_backward_mark_without_seekable_source():
    with pytest.raises(InputError, match="the iterable is not seekable"):
        TrackingRun(FrameIterable([np.zeros((40, 400), np.uint8)]), [create_mark(0, backward=True)])


def test_run_rejects_target_without_box():
    with pytest.raises(InputError, match="'b' is marked end in frame 3, but has no box"):
        TrackingRun(IndexSource(FRAME_COUNT), [create_mark(0), Mark("b", END, 3)])
