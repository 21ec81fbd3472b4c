import numpy as np
import pytest
import tifffile

from tftrack.datasets import load
from tftrack.errors import InputError
from tftrack.io.marks import ABSENT, END, Mark, write_marks
from tftrack.io.sources import open_source
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline.job import TrackingJob
from tftrack.regions import polygon_to_box

BOX = "3,5,10,8\n"


@pytest.mark.parametrize(
    ("frames", "table", "root"),
    [
        ("walk", "Walk.CSV", ""),
        ("walk", "walk/groundtruth.txt", ""),
        ("walk/img", "walk/groundtruth.txt", ""),
        ("walk", "walk/groundtruth.txt", "walk"),
    ],
)
def test_folder_finds_table_beside_or_among_frames(frames, table, root, write_text, write_frames, tmp_path):
    write_frames(frames, [9, 10], "{}.png")
    write_text(table, BOX * 2)
    [sequence] = load(f"folder:{tmp_path / root}")
    assert (sequence.name, sequence.polygons[0, 0].tolist()) == ("walk", [3, 5])
    assert [frame[0, 0, 0] for frame in sequence.frames()] == [9, 10]


def test_folder_rejects_video_without_annotations(write_text, tmp_path):
    write_text("holiday.mp4", "")
    with pytest.raises(InputError, match="expected holiday.txt or holiday.track.csv beside it"):
        load(f"folder:{tmp_path}")


def test_folder_reads_reviewed_track_of_several_targets_among_other_exports(write_frames, tmp_path):
    write_frames("walk", range(4))
    marks = [
        Mark("=dog", (3, 5, 10, 8), 0),
        Mark("=dog", ABSENT, 1),
        Mark("=dog", END, 2),
        Mark("cat", (9, 9, 8, 6), 3),
    ]
    write_marks(tmp_path / "walk.boxes.csv", marks)
    paths = OutputPaths(tmp_path / "walk.track.csv", render=tmp_path / "walk.tracked.mp4")
    TrackingJob(open_source(tmp_path / "walk"), marks, paths).run()
    dog, cat = load(f"folder:{tmp_path}")
    assert (dog.name, dog.labeled.tolist(), dog.present.tolist()) == ("walk.%3Ddog", [1, 1, 0, 0], [1, 0, 0, 0])
    assert (cat.name, cat.labeled.tolist()) == ("walk.cat", [0, 0, 0, 1])
    assert polygon_to_box(cat.polygons[3]).tolist() == [9, 9, 8, 6]


def test_folder_loads_annotations_without_frames(write_text, tmp_path):
    write_text("walk.txt", BOX * 2)
    [sequence] = load(f"folder:{tmp_path}")
    with pytest.raises(InputError, match="walk has annotations but no frames"):
        sequence.frame(0)


@pytest.mark.parametrize(("stack", "table"), [("walk.tif", "walk.txt"), ("walk/stack.tif", "walk/groundtruth.txt")])
def test_folder_reads_tiff_stack(stack, table, write_text, tmp_path):
    write_text(table, BOX * 2)
    tifffile.imwrite(tmp_path / stack, np.array([7, 9], np.uint8).repeat(24 * 32).reshape(2, 24, 32))
    [sequence] = load(f"folder:{tmp_path}")
    assert [sequence.frame(index)[0, 0, 0] for index in (1, 0)] == [9, 7]


def test_folder_distinguishes_unlabeled_from_absent_frames(write_text, write_frames, tmp_path):
    write_frames("walk", range(25))
    write_text("walk.csv", "frame,x,y,w,h,lost\n20,1,2,3,4,0\n0,3,5,10,8,0\n10,3,5,10,8,1\n15,,,,,\n")
    [sequence] = load(f"folder:{tmp_path}")
    assert len(sequence) == 25
    assert np.flatnonzero(sequence.labeled).tolist() == [0, 10, 15, 20]
    assert np.flatnonzero(sequence.present).tolist() == [0, 20]
    assert polygon_to_box(sequence.polygons[20]).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("frame_count", "expected"), [(2, [True, True]), (4, [False, True, True, False])])
def test_folder_ignores_first_frame_number_only_if_table_is_dense(
    frame_count, expected, write_text, write_frames, tmp_path
):
    write_frames("walk", range(frame_count))
    write_text("walk.csv", f"frame,x,y,w,h\n1,{BOX}2,{BOX}")
    assert load(f"folder:{tmp_path}")[0].labeled.tolist() == expected


def test_folder_reads_lost_rows_of_track_as_absent(write_text, tmp_path):
    header = "frame,time,target,x,y,w,h,cx,cy,angle,x1,y1,x2,y2,x3,y3,x4,y4,score,lost\n"
    row = "{},0.0,0,3,5,10,8,8,9,0,3,5,13,5,13,13,3,13,0.9,{}\n"
    write_text("walk.csv", header + "".join(row.format(frame, lost) for frame, lost in enumerate([0, 1, 0])))
    [sequence] = load(f"folder:{tmp_path}")
    assert (sequence.present.tolist(), sequence.labeled.all()) == ([True, False, True], True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no box"),
        ("0.5,0.4,0.1,0.2\n" * 3, "not fractions"),
        ("1,1,204,150,17,50,1,1\n" * 3, "looks like MOT rows"),
        (f"frame,x,y,w,h\n0,{BOX}3,{BOX}", "line 3: frame must be from 0 to 2, got 3"),
        (f"frame,x,y,w,h\n0,{BOX}0,{BOX}", "line 3: frame 0 has two rows"),
    ],
)
def test_folder_rejects_invalid_table(text, message, write_text, write_frames, tmp_path):
    write_frames("walk", range(3))
    write_text("walk.txt", text)
    with pytest.raises(InputError, match=message):
        load(f"folder:{tmp_path}")
