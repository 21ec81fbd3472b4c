"""The outputs of whole jobs, with the default preset."""

import zipfile
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from videos import write_video

from tftrack import InputError
from tftrack.atomic import lock_output
from tftrack.io import read_frames
from tftrack.io.demo_clip import DemoClip
from tftrack.io.marks import ABSENT, Mark
from tftrack.io.sources import open_source
from tftrack.io.sources.video_image import VideoImage
from tftrack.io.writers.blur import BlurredVideoWriter
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline.job import TrackingJob

CLIP = DemoClip(8, 320, 180)
MARKS = [Mark("card", CLIP.polygons[0])]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("input") / "clip.mp4", CLIP)


@pytest.fixture
def run_job(video, tmp_path, monkeypatch):
    """Returns a function that runs a job in an empty directory, and returns its messages."""
    monkeypatch.chdir(tmp_path)

    def run(paths, marks=MARKS, video=video, **options):
        messages = []
        TrackingJob(open_source(video), marks, paths, log=messages.append, **options).run()
        return "\n".join(messages)

    return run


@pytest.mark.usefixtures("checkpoint_every_frame")
@pytest.mark.parametrize(("name", "text_format"), [("t.xml", "cvat"), ("t.zip", "yolo_obb")])
def test_outputs_resume_after_interrupted_blur_pass(name, text_format, run_job, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    expected, actual = (OutputPaths(Path(each, name), text_format, blur=Path(each, "b.mp4")) for each in "ab")
    run_job(expected)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BlurredVideoWriter, "_write_blurred_frame", interrupt)
        run_job(actual)
    assert not actual.track.exists() and not actual.blur.exists()
    assert "Resuming from frame 7" in run_job(actual)
    assert {path.name: path.read_bytes() for path in Path("b").iterdir()} == {
        path.name: path.read_bytes() for path in (expected.track, expected.blur)
    }
    finished = OutputPaths(actual.track, text_format)
    assert "already the finished track" in run_job(finished, resume=True)
    with pytest.raises(InputError, match="finished track of another video or command"):
        run_job(finished, resume=True, end=5)


def test_blur_output_is_locked(run_job):
    with lock_output("b.mp4"), pytest.raises(InputError, match=r"b\.mp4 is locked"):
        run_job(OutputPaths(Path("t.csv"), blur=Path("b.mp4")))


def test_blur_skips_absent_target_and_reports_frames_before_track(run_job, video):
    marks = [Mark("card", CLIP.polygons[2], 2), Mark("card", ABSENT, 5)]
    messages = run_job(OutputPaths(Path("t.csv"), blur=Path("b.mp4")), marks, start=1, end=6)
    x, y = CLIP.affines[3, :, 2].astype(int)
    differences = np.abs(np.array(list(read_frames("b.mp4")), int) - list(read_frames(video))[1:7])
    is_blurred = differences[:, y - 10 : y + 10, x - 10 : x + 10].mean((1, 2, 3)) > 15
    assert is_blurred.tolist() == [False, True, True, True, False, False]
    assert "'card' is not blurred before frame 2" in messages and "Review" not in messages


@pytest.mark.parametrize(
    ("end", "expected"), [(3, ("4", "1")), (7, ("7", "0")), ("9s", ("7", "0")), (None, ("7", "0"))]
)
def test_cvat_track_ends_with_outside_box_only_before_end_of_video(end, expected, run_job):
    run_job(OutputPaths(Path("t.xml"), "cvat"), end=end)
    root = ElementTree.parse("t.xml")
    last_box = root.find("track")[-1]
    assert (last_box.get("frame"), last_box.get("outside")) == expected
    assert [root.findtext(f"meta/task/{tag}") for tag in ("size", "original_size/width")] == ["8", "320"]


def test_yolo_files_have_source_frame_indices(run_job):
    run_job(OutputPaths(Path("t.zip"), "yolo"), start=6)
    with zipfile.ZipFile("t.zip") as archive:
        assert archive.namelist()[1::2] == ["images/train/clip_000006.jpg", "images/train/clip_000007.jpg"]


def test_track_of_large_video_converts_only_regions_and_is_independent_of_outputs(run_job, monkeypatch):
    video = write_video(Path("large.mp4"), (np.pad(image, ((0, 540), (0, 960), (0, 0)), "wrap") for image in CLIP))
    # A distractor scan reads the whole frame.
    run_job = partial(run_job, video=video, tracker_options={"settings": {"distractor_scan_interval": 0}})
    with monkeypatch.context() as patch:
        patch.setattr("tftrack.io.sources.decoder.supports_regions", lambda video_frame: False)
        run_job(OutputPaths(Path("expected.csv")))
    run_job(OutputPaths(Path("rendered.csv"), render=Path("r.mp4")))
    converted_images, convert = set(), VideoImage.__array__
    monkeypatch.setattr(VideoImage, "__array__", lambda self, *_, **__: converted_images.add(self) or convert(self))
    run_job(OutputPaths(Path("t.csv")))
    assert Path("t.csv").read_text() == Path("rendered.csv").read_text() == Path("expected.csv").read_text()
    assert len(converted_images) <= 2  # The start frame, which is read twice.
