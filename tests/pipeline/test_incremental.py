"""`IncrementalTrack`, against a new `TrackingRun` of the same marks."""

from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scripted_scene import IndexSource, ScriptedTracker, create_box, create_corners, describe_result
from tftrack import InputError, Tracker
from tftrack.io.calibration import MeasurementConfig
from tftrack.io.demo_clip import DemoClip
from tftrack.io.marks import ABSENT, END, Mark, read_marks, write_marks
from tftrack.io.sources import open_source
from tftrack.io.writers.encoder import Encoder
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline import incremental, scheduler
from tftrack.pipeline.incremental import IncrementalTrack
from tftrack.pipeline.job import TrackingJob
from tftrack.pipeline.run import TrackingRun
from tftrack.regions import polygon_to_box

FRAME_COUNT = 40
# Two objects that cross in frame 20, and one that is hidden in frames 10 to 17.
POSITIONS = [[100 + 3 * index, 220 - 3 * index, *([] if 10 <= index < 18 else [300])] for index in range(FRAME_COUNT)]
MAX_STEP_COUNT = 2000


@pytest.fixture
def tracker():
    return ScriptedTracker(POSITIONS)


@pytest.fixture
def track(tracker):
    with closing(IncrementalTrack(IndexSource(FRAME_COUNT), tracker, workers=1)) as track:
        yield track


def create_mark(frame_index, object_index=0, name="a", **options):
    return Mark(name, create_corners(POSITIONS[frame_index][object_index]), frame_index, **options)


def track_steps(track, step_count=MAX_STEP_COUNT):
    with closing(track.track_pending()) as steps:
        return len(list(islice(steps, step_count)))


def describe_track(track):
    return {name: list(map(describe_result, results)) for name, results in track.read_results(0, FRAME_COUNT).items()}


def assert_equals_new_run(track, marks):
    run = TrackingRun(IndexSource(FRAME_COUNT), marks, workers=1)
    frames = list(run.track_frames(ScriptedTracker(POSITIONS)))
    assert track.get_progress().is_complete
    assert describe_track(track) == {name: [describe_result(frame[name]) for frame in frames] for name in run.names}
    assert track.find_suspect_ranges() == run.find_suspect_ranges()


@st.composite
def generate_mark(draw):
    name, frame_index = draw(st.sampled_from("ab")), draw(st.integers(0, FRAME_COUNT + 1))
    create_region = draw(st.sampled_from([create_corners, create_corners, create_box, END, ABSENT]))
    if isinstance(create_region, str):
        return Mark(name, create_region, frame_index)
    position = draw(st.sampled_from(POSITIONS[frame_index % FRAME_COUNT]))
    return Mark(name, create_region(position), frame_index, backward=draw(st.booleans()))


# A mark to add, the index of one to delete, or None to undo; the steps that follow; and whether to cancel then.
EDITS = st.tuples(generate_mark() | generate_mark() | st.integers(0, 9) | st.none(), st.integers(0, 60), st.booleans())


@given(st.lists(EDITS, min_size=3, max_size=10))
@settings(max_examples=60, deadline=None, database=None)
def test_incremental_track_equals_new_run_after_any_edits(edits):
    history = [[create_mark(3), create_mark(25, 1, "b")]]
    with closing(IncrementalTrack(IndexSource(FRAME_COUNT), ScriptedTracker(POSITIONS), workers=1)) as track:
        steps = track.track_pending()
        for edit, step_count, is_canceled in edits:
            marks = history[-1]
            if isinstance(edit, Mark):
                history.append([*marks, edit])
            elif edit is not None:
                history.append(marks[:edit] + marks[edit + 1 :])
            elif len(history) > 1:
                history.pop()
            try:
                track.set_marks(history[-1])
            except InputError:  # A target has no box left.
                history.append(marks)
                track.set_marks(marks)
            if len(list(islice(steps, step_count))) < step_count or is_canceled:
                steps.close()
                steps = track.track_pending()
            track.find_suspect_ranges()  # Fills the cache, which later changes must invalidate.
        with closing(steps):
            assert len(list(islice(steps, MAX_STEP_COUNT))) < MAX_STEP_COUNT
        if any(target.first_index < FRAME_COUNT for target in track.targets):
            assert_equals_new_run(track, history[-1])


def test_incremental_track_tracks_only_affected_frames(track, tracker):
    marks = [create_mark(0), create_mark(18), create_mark(0, 2, "b")]
    track.set_marks(marks)
    track_steps(track)
    before = describe_track(track)
    tracker.updated_frames.clear()
    track.set_marks([*marks, create_mark(9, backward=True)])
    track_steps(track)
    assert sorted(tracker.updated_frames) == [*range(4, 9), *range(10, 19)]
    after = describe_track(track)
    assert (after["a"][:9], after["a"][18:], after["b"]) == (before["a"][:9], before["a"][18:], before["b"])

    tracker.updated_frames.clear()
    track.set_marks(marks)
    assert track.get_progress().is_complete and describe_track(track) == before
    assert track_steps(track) == 0


def test_incremental_track_continues_after_cancel(track, tracker):
    track.set_marks([create_mark(0), create_mark(5, 1, "b")])
    track_steps(track, 12)
    assert track.get_progress() == (11 + 6, 40 + 35, False)
    track_steps(track)
    assert sorted(tracker.updated_frames) == sorted([*range(1, 40), *range(6, 40)])


def test_incremental_track_starts_at_last_edit(track):
    track.set_marks([create_mark(0)])
    track_steps(track, 3)
    track.set_marks([create_mark(0), create_mark(30)])
    track_steps(track, 3)
    assert [index for index, result in enumerate(describe_track(track)["a"]) if result] == [0, 1, 2, 30, 31, 32]


def test_incremental_track_keeps_marks_after_invalid_edit(track):
    track.set_marks([create_mark(0)])
    with pytest.raises(InputError, match="'b', frame 4: .* outside the 400x40 frame"):
        track.set_marks([Mark("b", create_box(900), 4)])
    assert track.names == ("a",)


def test_incremental_track_summarizes_across_blocks(track, monkeypatch):
    monkeypatch.setattr(incremental, "BLOCK_FRAME_COUNT", 6)
    marks = [create_mark(5, 2)]
    track.set_marks(marks)
    for _ in islice(track.track_pending(), MAX_STEP_COUNT):
        track.find_suspect_ranges()
    assert_equals_new_run(track, marks)
    scores = [result.score for result in track.read_results(5, 20)["a"]]
    expected = [np.nan, min(scores[:4]), min(scores[4:8]), min(scores[8:12]), min(scores[12:])]
    np.testing.assert_allclose(track.read_scores(1, 20, 4)["a"], expected, atol=1e-3)


def test_incremental_track_deletes_passes_beyond_undo_history(tracker, monkeypatch, tmp_path):
    monkeypatch.setattr(scheduler, "MAX_CACHED_EDITS", 1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with closing(IncrementalTrack(IndexSource(FRAME_COUNT), tracker, workers=1)) as track:
        for frame_index in range(30, 36):
            track.set_marks([create_mark(frame_index)])
            track_steps(track)
        assert len(list(tmp_path.rglob("*.bin"))) == 2
    assert not list(tmp_path.iterdir())


def test_write_outputs_leaves_no_file_if_incomplete_or_canceled(track, tmp_path):
    track.set_marks([create_mark(0)])
    with pytest.raises(InputError, match="incomplete"):
        track.write_outputs(OutputPaths(tmp_path / "track.csv"))
    track_steps(track)
    with pytest.raises(ZeroDivisionError):
        track.write_outputs(OutputPaths(tmp_path / "track.csv"), on_frame=lambda index: 1 / (index - 5))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("refine", [None, "planar"])
def test_write_outputs_equals_job_on_saved_marks(refine, tmp_path):
    clip, video_path, boxes_path = DemoClip(24, 320, 180), tmp_path / "clip.mp4", tmp_path / "boxes.csv"
    with closing(Encoder(video_path, ".mp4", 25)) as encoder:
        for index, image in enumerate(clip):
            encoder.write(image, index / 25)
    marks = [
        Mark("card", clip.polygons[0] + (0, 30), 0),
        Mark("card", polygon_to_box(clip.polygons[12]), 12),
        Mark("card", ABSENT, 15),
        Mark("card", END, 22),
        Mark("card", clip.polygons[20], 20, backward=True),
        Mark("card", clip.polygons[8], 8, backward=True),
    ]
    measurement = MeasurementConfig()
    with closing(IncrementalTrack(open_source(video_path), Tracker(), refine)) as track:
        for mark_count in range(1, len(marks) + 1):
            track.set_marks(marks[:mark_count])
            track_steps(track)
        track.write_outputs(OutputPaths(tmp_path / "actual.csv", measurement=measurement))
    write_marks(boxes_path, marks)
    paths = OutputPaths(tmp_path / "expected.csv", measurement=measurement)
    TrackingJob(open_source(video_path), read_marks(boxes_path), paths, refine=refine).run()
    assert (tmp_path / "actual.csv").read_text() == paths.track.read_text()
    assert len(paths.track.read_text().splitlines()) == 1 + 22
