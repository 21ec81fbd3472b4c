import base64
import errno
import threading
import zipfile

import cv2
import numpy as np
import pytest
import tifffile
from review_clips import CLIP, decode_index, generate_frames, get_corners

from tftrack.errors import InputError
from tftrack.io import read_frames
from tftrack.io.marks import read_marks
from tftrack.io.writers.paths import TEXT_FORMATS
from tftrack.io.writers.stabilized import STABILIZE_MODES
from tftrack.pipeline.incremental import IncrementalTrack
from tftrack.review import storage
from tftrack.review.exports import EXPORT_KINDS
from tftrack.review.video_session import ReviewOptions, open_video_session

TIMEOUT = 120  # Seconds.


def set_box(session, name, frame_index):
    with session.edit() as editor:
        editor.set_mark(name, frame_index, "box", get_corners(frame_index))


def run_export(session, kind):
    session.start_export(kind)
    assert session.export_task.wait(TIMEOUT)
    return session.export_task


def list_rows(path):
    return [(mark.video, mark.name, mark.frame) for mark in read_marks(path)]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.tif", "frames"])
def test_read_frames_returns_requested_indices_in_any_order(video, name):
    path = video.with_name(name)
    if name == "clip.tif":
        tifffile.imwrite(path, np.array(list(generate_frames()), np.uint16)[..., 0] * 200)
    elif name == "frames":
        path.mkdir()
        for index, image in enumerate(generate_frames()):
            cv2.imwrite(str(path / f"{index}.bmp"), image)
    with open_video_session(path, None, ReviewOptions()) as session:
        assert session.count_frames() == len(CLIP)
        for indices in (range(47, 49), range(23, 24), range(5, 80, 10), range(1)):
            frames = session.read_frames(indices)
            images = [cv2.imdecode(np.frombuffer(base64.b64decode(each["jpeg"]), np.uint8), 1) for each in frames]
            expected = [index for index in indices if index < len(CLIP)]
            assert [frame["index"] for frame in frames] == list(map(decode_index, images)) == expected
        with pytest.raises(InputError, match="ends before frame 60"):
            session.read_frames(range(60, 62))


def test_end_mark_before_first_box_limits_backward_pass(session):
    def list_tracked_indices():
        assert session.tracking_task.wait(TIMEOUT)
        return [index for index, poses in enumerate(session.read_poses(range(len(CLIP)))) if poses]

    set_box(session, None, 50)
    session.start_tracking()
    assert list_tracked_indices() == list(range(40, 60))  # From the end of the occlusion.
    with session.edit() as editor:
        editor.set_mark("0", 44, "end")
    assert list_tracked_indices() == list(range(45, 60))


def test_session_restores_marks_and_calibration(video):
    with open_video_session(video, None, ReviewOptions()) as session:
        set_box(session, None, 3)
        with session.edit() as editor:
            editor.rename_target("0", '=a;"b", 007')
            editor.set_calibration([[1, 2], [31, 42.5]], "2ft")
        expected = session.get_state()
        with (
            pytest.raises(InputError, match="locked by another run"),
            open_video_session(video, None, ReviewOptions()),
        ):
            pass
    with open_video_session(video, None, ReviewOptions()) as session:
        actual = session.get_state()
    assert actual["names"] == ['=a;"b", 007'] and actual["tracking"]["status"] in ("running", "done")
    assert (actual["marks"], actual["calibration"]) == (expected["marks"], expected["calibration"])


def test_first_edit_backs_up_user_file_and_keeps_other_videos(video):
    path = video.with_name("all.csv")
    original = "video;name;time;x;y;w;h;note\nother;dog;0;1;2;30;40;keep\nclip;card;0,1;40;72;48;36;mine\n".encode(
        "utf-16"
    )
    path.write_bytes(original)
    with open_video_session(video, path, ReviewOptions()) as session:
        assert session.get_state()["names"] == ["card"] and path.read_bytes() == original
        set_box(session, "card", 20)
        set_box(session, None, 25)
    assert list_rows(path) == [("other", "dog", None), ("clip", "card", 3), ("clip", "card", 20), ("clip", "0", 25)]
    with open_video_session(video, path, ReviewOptions()) as session:
        set_box(session, "card", 22)
    assert [backup.read_bytes() for backup in video.parent.glob("*.bak")] == [original]


def test_session_adopts_external_change_and_never_overwrites_invalid_file(session):
    set_box(session, None, 0)
    path = session.storage.boxes_path
    for invalid, message in (("dog,5,1,2,oops,4", "line 2"), ("dog,5,900,900,30,40", "outside")):
        path.write_text(text := f"name,frame,x,y,w,h\n{invalid}\n")
        assert message in session.get_state()["file_error"]
        with pytest.raises(InputError, match=message):
            set_box(session, None, 9)
        assert path.read_text() == text
    path.write_text("name,frame,x,y,w,h\ndog,5,1,2,30,40\n")
    set_box(session, None, 9)
    assert list_rows(path) == [(None, "dog", 5), (None, "0", 9)]


def test_failed_save_rejects_edit(session, monkeypatch):
    set_box(session, None, 0)

    def fail_to_write(path, marks):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage, "write_marks", fail_to_write)
    with pytest.raises(OSError, match="not saved"):
        set_box(session, None, 9)
    assert session.get_state()["names"] == ["0"]
    assert [target["name"] for target in session.read_timeline(range(60), 10)["targets"]] == ["0"]


def test_export_writes_every_kind(session, video):
    set_box(session, None, 50)
    with session.edit() as editor:
        editor.set_calibration([[0, 0], [100, 0]], "1m")
    for kind_name, kind in EXPORT_KINDS.items():
        assert run_export(session, kind_name).error is None
        assert session.exported_paths[-1] == video.with_name(f"clip.{kind.suffix}")
    paths = dict(zip(EXPORT_KINDS, session.exported_paths, strict=True))
    assert "speed" in paths["csv"].read_text().splitlines()[0]
    assert zipfile.ZipFile(paths["yolo"]).testzip() is None
    assert len(list(read_frames(paths["blur"]))) == len(CLIP)
    options = {value for kind in EXPORT_KINDS.values() for value in kind.options.values()}
    assert options == {*TEXT_FORMATS, *STABILIZE_MODES}


@pytest.mark.parametrize("overwrite", [False, True])
def test_export_replaces_unrelated_file_only_with_overwrite(video, overwrite):
    (path := video.with_name("clip.track.csv")).write_text("notes")
    with open_video_session(video, None, ReviewOptions(overwrite=overwrite)) as session:
        set_box(session, None, 50)
        error = run_export(session, "csv").error
    if overwrite:
        assert error is None and path.read_text().startswith("frame,")
    else:
        assert "pass --overwrite" in error and path.read_text() == "notes" and session.exported_paths == []


def test_canceled_export_leaves_no_file(session, video, monkeypatch):
    set_box(session, None, 50)
    started, resumed = threading.Event(), threading.Event()
    write_outputs = IncrementalTrack.write_outputs

    def write_with_pause(track, paths, input_paths, on_frame):
        def pause_at_last_frames(index):
            if index == 55:
                started.set()
                assert resumed.wait(TIMEOUT)
            on_frame(index)

        return write_outputs(track, paths, input_paths, pause_at_last_frames)

    monkeypatch.setattr(IncrementalTrack, "write_outputs", write_with_pause)
    session.start_export("render")
    assert started.wait(TIMEOUT)
    with pytest.raises(InputError, match="an export is running"):
        set_box(session, None, 9)
    session.export_task.cancel()
    resumed.set()
    assert session.export_task.wait(TIMEOUT) and session.export_task.status == "canceled"
    assert sorted(path.name for path in video.parent.glob("clip*")) == ["clip.boxes.csv", "clip.mp4"]
