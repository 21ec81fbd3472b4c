"""What a job does with the files that an earlier job left at its output paths."""

import csv
import dataclasses
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tftrack import InputError
from tftrack.atomic import lock_output
from tftrack.io import read_frames
from tftrack.io.calibration import MeasurementConfig
from tftrack.io.demo_clip import DemoClip
from tftrack.io.marks import Mark
from tftrack.io.sources import open_source
from tftrack.io.writers.encoder import Encoder
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline import resume
from tftrack.pipeline.checkpoint import CheckpointSaver, load_checkpoint
from tftrack.pipeline.job import TrackingJob
from tftrack.regions.formats import affine_to_xywhr
from tftrack.regions.overlap import polygon_iou

CLIP = DemoClip(10, 320, 180)
MARKS = [Mark("card", CLIP.polygons[0])]
TRACK_PATH, CHECKPOINT_DIRECTORY = Path("t.csv"), Path("t.csv.resume")

pytestmark = pytest.mark.usefixtures("checkpoint_every_frame")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The clip, and a video that differs from it only in its last frames."""
    directory, images = tmp_path_factory.mktemp("videos"), list(CLIP)
    for name, frames in (("clip.mp4", images), ("other.mp4", images[:7] + images[6:3:-1])):
        with closing(Encoder(directory / name, ".mp4", 25)) as encoder:
            for index, image in enumerate(frames):
                encoder.write(image, index / 25)
    return directory


@pytest.fixture
def create_job(videos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def create(video="clip.mp4", marks=MARKS, fps=None, outputs=None, overwrite=False, **options):
        paths = OutputPaths(**{"track": TRACK_PATH, **(outputs or {})}, overwrite=overwrite)
        return TrackingJob(open_source(videos / video, fps), marks, paths, **options)

    return create


def interrupt_job(job, frame_index=4):
    """Runs `job` until it has saved the checkpoint of `frame_index`."""
    save_if_due = CheckpointSaver.save_if_due

    def save_and_interrupt(saver, index, *arguments):
        save_if_due(saver, index, *arguments)
        if index == frame_index:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointSaver, "save_if_due", save_and_interrupt)
        job.run()


def run_uninterrupted(job):
    """Returns the track that `job` gives in one run, and leaves no file."""
    dataclasses.replace(job, paths=OutputPaths(track=Path("expected.csv"))).run()
    text = Path("expected.csv").read_text()
    Path("expected.csv").unlink()
    return text


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_rejected_without_changes(job, message):
    files = read_all_files()
    with pytest.raises(InputError, match=message):
        job.run()
    assert read_all_files() == files


@pytest.mark.parametrize("options", [{}, {"resume": True}, {"overwrite": True}, {"marks": []}])
def test_job_resumes_same_command(options, create_job, capsys):
    expected, outputs = run_uninterrupted(create_job()), {"render": Path("r.mp4")}
    interrupt_job(create_job(outputs=outputs))
    create_job(outputs=outputs, **options).run()
    assert "Resuming from frame 4" in capsys.readouterr().err
    assert TRACK_PATH.read_text() == expected
    assert len(list(read_frames("r.mp4"))) == len(CLIP)
    assert sorted(Path().iterdir()) == [Path("r.mp4"), TRACK_PATH]


def test_job_resumes_stop_and_backward_marks_from_checkpoint_and_lists_suspect_frames(create_job, capsys):
    marks = [Mark("card", CLIP.polygons[2], 2, backward=True), Mark("card", "absent", 4), Mark("card", "end", 8)]
    expected = run_uninterrupted(create_job(marks=marks))
    interrupt_job(create_job(marks=marks))
    assert_rejected_without_changes(create_job(marks=marks[:2]), "stops was")
    create_job(marks=[]).run()
    assert TRACK_PATH.read_text() == expected
    assert [row["lost"] for row in csv.DictReader(expected.splitlines())] == list("00001111")
    assert capsys.readouterr().err.endswith("No suspect frames\n")


@pytest.mark.parametrize("refine", ["planar", "rigid"])
def test_job_resumes_refined_run_with_exact_corners(refine, create_job):
    corners = CLIP.polygons[2].round() + [(2, 1), (0, 0), (0, 0), (0, 0)]  # Not a parallelogram.
    correction = Mark("card", affine_to_xywhr(CLIP.affines[7]), 7, box_format="xywhr")
    job = create_job(marks=[Mark("card", corners, 2), correction], refine=refine, direction="both")
    expected = run_uninterrupted(job)
    interrupt_job(job)
    dataclasses.replace(job, marks=[]).run()
    assert TRACK_PATH.read_text() == expected
    assert (
        np.loadtxt(TRACK_PATH, delimiter=",", skiprows=1, usecols=range(10, 18))[2].tolist() == corners.ravel().tolist()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"video": "other.mp4"}, "fingerprint of the video"),
        ({"fps": 240}, "--fps"),
        ({"marks": [Mark("card", (9, 9, 30, 30))]}, "boxes was"),
        ({"end": 8}, "end was None, got 'frame 8'"),
        ({"model": "igtrack_mobile"}, "fingerprint of the model"),
        ({"tracker_options": {"search": False}}, "search was True, got False"),
        ({"refine": "rigid"}, "refine was None, got 'rigid'"),
        ({"resume": False}, "--noresume"),
    ],
)
def test_job_discards_unfinished_run_only_with_overwrite(options, message, create_job):
    interrupt_job(create_job(tracker_options={"search": True}))
    assert_rejected_without_changes(create_job(**options), f"{message}.*--overwrite")
    create_job(**options, overwrite=True).run()
    assert list(Path().iterdir()) == [TRACK_PATH]
    assert TRACK_PATH.read_text() == run_uninterrupted(create_job(**options))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"marks": [Mark("a", (999, 9, 9, 9))]}, "outside"), ({"tracker_options": {"settings": {"typo": 1}}}, "typo")],
)
def test_job_with_invalid_arguments_keeps_unfinished_run_despite_overwrite(options, message, create_job):
    interrupt_job(create_job())
    assert_rejected_without_changes(create_job(**options, overwrite=True), message)


def test_job_that_tracked_nothing_does_not_block_corrected_command(create_job):
    assert_rejected_without_changes(create_job(marks=[Mark("a", (9, 9, 30, 30), 99)]), "ends before frame 99")
    assert not CHECKPOINT_DIRECTORY.exists()


@pytest.mark.parametrize("file_name", ["checkpoint.npz", "journal.bin"])
def test_job_discards_corrupt_checkpoint_only_with_overwrite(file_name, create_job):
    interrupt_job(create_job())
    path = CHECKPOINT_DIRECTORY / file_name
    path.write_bytes(path.read_bytes()[:100])
    assert_rejected_without_changes(create_job(), "cannot read the checkpoint.*--overwrite")
    create_job(overwrite=True).run()
    assert list(Path().iterdir()) == [TRACK_PATH]


def test_job_keeps_partial_video_of_other_run(create_job):
    interrupt_job(create_job(outputs={"render": Path("r.mp4")}))
    other_job = create_job(outputs={"track": Path("other.csv"), "render": Path("r.mp4")})
    assert_rejected_without_changes(other_job, "r.mp4.partial holds an unfinished run")


def test_job_without_track_file_replaces_partial_video(create_job, capfd):
    Path("r.mp4.partial").write_text("interrupted")
    create_job(outputs={"track": None, "render": Path("r.mp4")}).run()
    assert len(capfd.readouterr().out.splitlines()) == 1 + len(CLIP)
    assert list(Path().iterdir()) == [Path("r.mp4")]


def test_job_keeps_partial_track_of_unseekable_source(create_job, monkeypatch):
    job = create_job()
    read_source_frames = job.source.read_frames

    def read_frames_and_fail(start):
        yield from read_source_frames(start)
        raise InputError("the stream is corrupt")

    monkeypatch.setattr(job.source, "read_frames", read_frames_and_fail)
    monkeypatch.setattr(job.source, "compute_fingerprint", lambda: None)
    with pytest.raises(InputError, match="corrupt"):
        job.run()
    assert_rejected_without_changes(create_job(), "t.csv.partial holds an unfinished run")


@pytest.mark.parametrize("options", [{"video": "other.mp4"}, {"video": "other.mp4", "overwrite": True}, {"end": 5}])
def test_job_with_resume_never_replaces_different_finished_track(options, create_job):
    create_job().run()
    assert_rejected_without_changes(create_job(**options, resume=True), "finished track of another video")
    create_job(**options).run()


def test_job_with_resume_accepts_its_own_finished_track(create_job):
    create_job(resume=True).run()
    files = read_all_files()
    create_job(resume=True).run()
    assert read_all_files() == files
    create_job(resume=True, outputs={"render": Path("r.mp4")}).run()
    assert len(list(read_frames("r.mp4"))) == len(CLIP)


@pytest.mark.parametrize(("first_choice", "second_choice"), ["01", "10"])
def test_job_resumes_with_initial_numeric_graph(first_choice, second_choice, create_job, monkeypatch):
    monkeypatch.setenv("TFTRACK_EIGHT_BIT", first_choice)
    expected = run_uninterrupted(create_job())
    interrupt_job(create_job())
    monkeypatch.setenv("TFTRACK_EIGHT_BIT", second_choice)
    create_job().run()
    assert TRACK_PATH.read_text() == expected != run_uninterrupted(create_job())


@pytest.mark.parametrize("locked_name", ["t.csv", "r.mp4", "s.mp4", "p.png", "f.png"])
def test_job_rejects_any_locked_output(locked_name, create_job):
    names = {"render": "r.mp4", "stabilize": "s.mp4", "plot": "p.png", "first_frame": "f.png"}
    job = create_job(outputs={output: Path(name) for output, name in names.items()}, overwrite=True)
    with lock_output(locked_name):
        assert_rejected_without_changes(job, f"{locked_name} is locked")


def test_job_keeps_unrelated_file_without_overwrite(create_job):
    Path("holiday.mp4").write_text("unrelated")
    outputs = {"render": Path("holiday.mp4")}
    assert_rejected_without_changes(create_job(outputs=outputs), "holiday.mp4 exists")
    create_job(outputs=outputs, overwrite=True).run()
    create_job(outputs=outputs).run()
    assert len(list(read_frames("holiday.mp4"))) == len(CLIP)


@pytest.mark.parametrize(
    ("direction", "marked_index", "stop_index", "kept_rows"),
    [("forward", 0, 3, slice(0, 4)), ("both", 8, 5, slice(5, 9))],
)
def test_job_continues_run_of_earlier_preset(direction, marked_index, stop_index, kept_rows, create_job, monkeypatch):
    # A preset with other weights and state keys stands in for the earlier release.
    marks = [Mark(name, CLIP.polygons[marked_index], marked_index) for name in "ab"]
    earlier_job = create_job(marks=marks, direction=direction, model="igtrack_mobile")
    earlier_rows = list(csv.DictReader(run_uninterrupted(earlier_job).splitlines()))[::2]
    interrupt_job(earlier_job, stop_index)
    released = ("agrcnn_mobile", load_checkpoint(CHECKPOINT_DIRECTORY).identity["model"])
    monkeypatch.setattr(resume, "is_released_preset", lambda *preset: preset == released)
    job, read_indices = create_job(marks=marks, direction=direction), []
    read_frame = job.source.read_frame
    monkeypatch.setattr(job.source, "read_frame", lambda index: read_indices.append(index) or read_frame(index))
    job.run()
    assert read_indices == [0, marked_index]  # The start frame, and the marked frame once for both targets.
    rows = list(csv.DictReader(TRACK_PATH.read_text().splitlines()))[::2]
    assert rows[kept_rows] == earlier_rows[kept_rows] and rows != earlier_rows
    polygons = np.array([[[row[f"{axis}{corner}"] for axis in "xy"] for corner in "1234"] for row in rows], float)
    assert np.mean(list(map(polygon_iou, polygons, CLIP.polygons))) > 0.7


def test_job_resumes_with_other_measurement(create_job):
    outputs = {"measurement": MeasurementConfig(origin=(0, 180))}
    create_job(outputs=outputs).run()
    expected = TRACK_PATH.read_text()
    interrupt_job(create_job(outputs={"measurement": MeasurementConfig()}))
    assert len(Path("t.csv.partial").read_text().splitlines()) == 1 + 4
    create_job(outputs=outputs).run()
    assert TRACK_PATH.read_text() == expected
    create_job(outputs=outputs, resume=True).run()
    assert_rejected_without_changes(create_job(outputs={"measurement": MeasurementConfig()}, resume=True), "finished")


def test_job_measures_every_frame_of_interrupted_live_source(create_job, monkeypatch, capfd):
    job = create_job(outputs={"track": None, "text_format": "jsonl", "measurement": MeasurementConfig()})
    read_source_frames = job.source.read_frames

    def read_frames_and_interrupt(start):
        yield from read_source_frames(start)
        raise KeyboardInterrupt

    monkeypatch.setattr(job.source, "read_frames", read_frames_and_interrupt)
    monkeypatch.setattr(job.source, "is_live", True)
    job.run()
    assert [json.loads(line)["speed"] > 0 for line in capfd.readouterr().out.splitlines()] == [True] * len(CLIP)
