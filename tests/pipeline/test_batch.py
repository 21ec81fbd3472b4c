"""Many clips through one command."""

import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from tftrack import InputError
from tftrack.io.demo_clip import DemoClip
from tftrack.io.marks import Mark
from tftrack.io.sources import open_source
from tftrack.io.writers.encoder import Encoder
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline import batch
from tftrack.pipeline.clips import assign_marks, find_inputs, is_batch
from tftrack.pipeline.job import TrackingJob

IMAGES = list(DemoClip(3, 320, 180))
BOX = [40, 72, 48, 36]
TEMPLATES = OutputPaths(track=Path("tracks/{video}.csv"))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "clip.mp4"
    with closing(Encoder(path, ".mp4", 25)) as encoder:
        for index, image in enumerate(IMAGES):
            encoder.write(image, index / 25)
    return path


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, video):
    """Has videos/a.mp4, videos/007.mp4, and the same frames as uncompressed images in frames/."""
    monkeypatch.chdir(tmp_path)
    for directory in ("videos", "frames"):
        Path(directory).mkdir()
    for name in ("a", "007"):
        shutil.copy(video, f"videos/{name}.mp4")
    for index, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"frames/{index}.bmp")


@pytest.fixture
def run_in_process(monkeypatch, capsys):
    """Returns a function that runs a batch without worker processes, and returns the status of its last clip."""
    monkeypatch.setattr(batch, "_run_in_processes", lambda track, clips, _: ((clip, track(clip)) for clip in clips))

    def run_batch(locations=("frames",), boxes=(BOX,), marks=(), templates=TEMPLATES, source=open_source, **options):
        batch.run_batch(locations, boxes, marks, templates, source, **options)
        return capsys.readouterr().out.splitlines()[-1].split()[1]

    return run_batch


def test_batch_command_tracks_each_clip_despite_failures():
    Path("videos/corrupt.mp4").write_text("not a video")
    shutil.copy("videos/a.mp4", "videos/unmarked.mp4")
    rows = ["a.mp4;card;0;64;90;48;36", "007;hill;1;220;135;40;30", "corrupt;c;0;9;9;9;9", "frames;f;0;64;90;48;36"]
    Path("boxes.csv").write_text("\n".join(["Video;name;frame;x;y;w;h", *rows, "typo;t;0;9;9;9;9"]))
    command = [sys.executable, "-m", "tftrack.cli.track", "--boxes=boxes.csv", "--box_format=cxcywh"]
    process = subprocess.run(
        [*command, "videos", "frames", "--output=tracks/{video}.csv", "--workers=2"], capture_output=True, text=True
    )
    assert process.returncode == 1 and "2 of 5 clips failed: corrupt, unmarked" in process.stderr
    assert "not inputs: typo" in process.stderr
    _, *table = map(str.split, process.stdout.splitlines())
    assert [row[:4] if row[1] == "done" else row[:2] for row in table] == [
        ["007", "done", "1", "3"],
        ["a", "done", "1", "3"],
        ["corrupt", "failed"],
        ["unmarked", "failed"],
        ["frames", "done", "1", "3"],
    ]
    assert "\n0,0.000000,card,40.00,72.00,48.00,36.00," in Path("tracks/a.csv").read_text()
    assert Path("tracks/007.csv").read_text() == subprocess.check_output([*command, "videos/007.mp4"], text=True)


def test_batch_continues_after_worker_process_dies():
    # `signal.raise_signal` stands in for tracking a clip. SIGTERM ends the worker, and SIGCONT has no effect.
    outcomes = dict(batch._run_in_processes(signal.raise_signal, [signal.SIGTERM, signal.SIGCONT], process_count=1))
    assert "process died" in outcomes[signal.SIGTERM].messages[-1] and outcomes[signal.SIGCONT] is None


def test_batch_skips_only_unchanged_clip(run_in_process):
    assert run_in_process() == "done"
    assert run_in_process(workers=3, templates=OutputPaths(track=TEMPLATES.track, overwrite=True)) == "skipped"
    assert run_in_process(resume=False) == "done"
    options = {}
    for change in (
        {"boxes": [[41, 72, 48, 36]]},
        {"box_format": "cxcywh"},
        {"end": 1},
        {"tracker_options": {"search": False}},
        {"source": lambda location: open_source(location, fps=10)},
        {"templates": OutputPaths(track=TEMPLATES.track, text_format="mot")},
        {"model": "igtrack_mobile"},
    ):
        options |= change
        assert [run_in_process(**options), run_in_process(**options)] == ["done", "skipped"], change


@pytest.mark.parametrize(
    "change_file",
    [
        lambda: Image.fromarray(IMAGES[0]).save("frames/2.bmp"),  # Keeps the size, and so the fingerprint.
        lambda: Path("tracks/frames.csv").unlink(),
        lambda: Path("tracks/.frames.csv.done.json").write_text("{"),
        lambda: TrackingJob(
            open_source("frames"), [Mark("b", BOX)], OutputPaths(Path("tracks/frames.csv")), end=0
        ).run(),
    ],
    ids=["frame", "track", "record", "other_command"],
)
def test_batch_tracks_again_after_file_changed(change_file, run_in_process):
    run_in_process()
    change_file()
    assert run_in_process() == "done"


def test_batch_ignores_its_outputs_beside_inputs(run_in_process):
    templates = OutputPaths(
        TEMPLATES.track, render=Path("videos/{video}_r.mp4"), first_frame=Path("videos/{video}.png")
    )
    assert run_in_process(["videos"], templates=templates, end=0) == "done"
    for locations in (["videos"], list(map(str, Path("videos").iterdir()))):
        assert sorted(find_inputs(locations, templates)) == ["007", "a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"templates": OutputPaths()}, "need --box or --boxes, and an output"),
        ({"boxes": []}, "need --box or --boxes"),
        ({"templates": OutputPaths(TEMPLATES.track, plot=Path("p.png"))}, "--plot must contain {video}"),
        ({"marks": [Mark("card", BOX)]}, "needs a header with the column video"),
        ({"locations": ["videos", "videos/a.avi"]}, "would both be named 'a'"),
        ({"tracker_options": {"settings": {"typo": 1}}}, "typo"),
        (
            {
                "locations": ["b.avi", "b_r.mp4"],
                "templates": OutputPaths(TEMPLATES.track, render=Path("{video}_r.mp4")),
            },
            "b_r.mp4 would be an output of b.avi, but belongs to b_r.mp4",
        ),
    ],
)
def test_batch_rejects_invalid_command_before_any_clip(options, message, run_in_process):
    with pytest.raises(InputError, match=message):
        run_in_process(**{"locations": ["videos"], **options})
    assert not Path("tracks").exists()


def test_is_batch_treats_directory_of_images_as_one_clip():
    shutil.copy("videos/a.mp4", "frames")
    shutil.copy("frames/0.bmp", "videos")
    assert [is_batch([location], OutputPaths()) for location in ("frames", "videos", "0")] == [False, True, False]
    assert is_batch(["frames"], TEMPLATES) and find_inputs(["frames"], TEMPLATES) == {"frames": Path("frames")}


def test_find_inputs_names_equal_stems_by_directory():
    locations = ["lab/day1/video.mp4", "lab/day2/video.mp4", "./lab/day1/video.mp4"]
    assert list(find_inputs(locations, TEMPLATES)) == ["day1/video", "day2/video"]


def test_assign_marks_matches_end_of_path():
    locations = [Path("day1/video.mp4"), Path("day2/video.mp4")]
    marks = [Mark("a", BOX, video=video) for video in ("day1/video", "..\\Day2\\video.MP4", "ay1/video", None)]
    assert assign_marks(marks, locations) == ([[marks[0], marks[3]], [marks[1], marks[3]]], ["ay1/video"])
    with pytest.raises(InputError, match="'video' in --boxes matches day1"):
        assign_marks([Mark("a", BOX, video="video")], locations)
