"""`tftrack-track` as a subprocess, with the default preset."""

import csv
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from videos import write_video

from tftrack.io import read_frames
from tftrack.io.demo_clip import DemoClip
from tftrack.regions import polygon_to_box
from tftrack.regions.overlap import polygon_iou

CLIP = DemoClip(40, 320, 180)
BOX = "--box=" + ",".join(f"{value:.1f}" for value in polygon_to_box(CLIP.polygons[0]))
COMMAND = [sys.executable, "-m", "tftrack.cli.track"]
HEADER = "frame,time,target,x,y,w,h,cx,cy,angle,x1,y1,x2,y2,x3,y3,x4,y4,score,lost"
BETWEEN_GRID_LINES = np.s_[55:95, 55:95]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("input") / "clip.mp4", CLIP)


@pytest.fixture(autouse=True)
def empty_directory_without_display(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"):
        monkeypatch.delenv(name, raising=False)


def run_command(*arguments, status=0, **options):
    process = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=120, **options)
    assert process.returncode == status, process.stderr
    return process


def parse_rows(text):
    return list(csv.DictReader(text.splitlines()))


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def wait_until(condition, process, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert process.poll() is None, process.communicate()
        if time.monotonic() > deadline:
            process.kill()
            pytest.fail(f"timed out after {timeout} s")
        time.sleep(0.02)
    return value


def test_track_command_writes_csv_to_stdout_without_heavy_imports(video):
    process = run_command(video, BOX, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert process.stdout.splitlines()[0] == HEADER
    for index, (row, expected) in enumerate(zip(parse_rows(process.stdout), CLIP.polygons, strict=True)):
        assert (int(row["frame"]), float(row["time"]), row["lost"]) == (index, pytest.approx(index / 25), "0")
        polygon = np.array([[row[f"x{corner}"], row[f"y{corner}"]] for corner in "1234"], float)
        assert polygon_iou(polygon, expected) > 0.5
    assert not {"tensorflow", "keras", "matplotlib"} & set(process.stderr.split())


def test_track_command_writes_every_output_and_can_be_repeated(video, tmp_path):
    (tmp_path / "boxes.csv").write_text("name;frame;x;y;w;h\ncard;0;40;72;48;36\n../hill;5;200;120;40;30\n")
    outputs = ["--output=out/t.jsonl", "--render=out/r.mp4", "--stabilize=out/s.mp4", "--plot=out/p.png"]
    outputs += ["--blur=out/b.mp4", "--blur_margin=0.5", "--stabilize_mode=position"]
    for _ in range(2):
        run_command(video, "--boxes=boxes.csv", "--end=0.4s", "--first_frame=out/f.jpg", *outputs)
    expected_names = ["b.mp4", "f.jpg", "p.png", "r.mp4", "s-___hill.mp4", "s-card.mp4", "t.jsonl"]
    assert list_file_names(tmp_path / "out") == expected_names
    records = [json.loads(line) for line in (tmp_path / "out/t.jsonl").read_text().splitlines()]
    assert [record["frame"] for record in records if record["target"] == "../hill"] == list(range(5, 11))
    assert [len(list(read_frames(f"out/{name}.mp4"))) for name in ("r", "s-card", "s-___hill")] == [11, 11, 6]


def test_track_command_writes_vot_file_per_target(video, tmp_path):
    run_command(video, BOX, "--box=9,9,40,9,40,40,9,40", "--start=2", "--end=3", "--format=VOT", "--output=v.txt")
    for name in ("v-0.txt", "v-1.txt"):
        *codes, polygon = (tmp_path / name).read_text().splitlines()
        assert codes == ["0", "0", "1"] and len(polygon.split(",")) == 8


def test_track_command_keeps_box_flag_beside_target_named_zero(video, tmp_path):
    (tmp_path / "boxes.csv").write_text("0,0,200,120,40,30\n")
    rows = parse_rows(run_command(video, "--box=40,72,48,36", "--boxes=boxes.csv", "--end=0").stdout)
    assert {row["target"]: float(row["x"]) for row in rows} == {"0": 200, "1": 40}


def test_track_command_applies_fps_and_renders_pixel_aspect_ratio(tmp_path):
    video = write_video(tmp_path / "anamorphic.mp4", list(CLIP)[:4], Fraction(2))
    rows = parse_rows(run_command(video, BOX, "--fps=240", "--render=r.mp4").stdout)
    assert [float(row["time"]) for row in rows] == pytest.approx(np.arange(4) / 240, abs=1e-6)
    with av.open("r.mp4") as container:
        assert container.streams.video[0].codec_context.sample_aspect_ratio == 2


def test_track_command_applies_intensity_range(tmp_path):
    (tmp_path / "frames").mkdir()
    cv2.imwrite("frames/0.png", np.full((100, 100), 7200, np.uint16))
    run_command("frames", "--intensity_range=7000,8000", "--first_frame=first.png")
    assert np.unique(cv2.imread("first.png")[BETWEEN_GRID_LINES]).tolist() == [51]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mp4", BOX], "missing.mp4 does not exist"),
        (["clip.mp4"], "no browser or terminal to ask for one in: pass --box"),
        (["clip.mp4", "--box=5,5,0,9"], "no area"),
        (["clip.mp4", "--box=400,5,9,9", "--output=new/t.csv"], "outside the 320x180 frame"),
        (["clip.mp4", BOX, "--start=99"], "ends before frame 99"),
        (["clip.mp4", BOX, "--intensity_range=5"], "--intensity_range must be the numbers LOW,HIGH, got '5'"),
        (["clip.mp4", BOX, "--render=./clip.mp4", "--overwrite"], "is an input"),
        (["clip.mp4", BOX, "--render=a.mp4", "--stabilize=a.mp4"], "two outputs"),
        (["clip.mp4", BOX, "--stabilize_mode=frame"], "--stabilize_mode=frame needs --stabilize"),
        (["clip.mp4", BOX, "--output=t.txt"], "--format"),
        (["clip.mp4", BOX, "--output=t.csv", "--render=clip.mp4/r.mp4"], "clip.mp4"),
    ],
)
def test_track_command_reports_error_in_one_line_and_changes_no_file(arguments, message, video, tmp_path):
    shutil.copy(video, tmp_path)
    (line,) = run_command(*arguments, status=1).stderr.splitlines()
    assert message in line
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [video.read_bytes()]


def test_track_command_help_has_example_and_only_its_flags():
    text = run_command("--help").stdout
    assert "tftrack-track clip.mp4" in text and "--stabilize" in text and "logtostderr" not in text


def test_track_command_writes_first_frame_without_box(video):
    run_command(video, "--first_frame=first.png", "--start=1s")
    actual, expected = cv2.imread("first.png")[..., ::-1], list(read_frames(video))[25]
    np.testing.assert_array_equal(actual[BETWEEN_GRID_LINES], expected[BETWEEN_GRID_LINES])


def test_track_command_keeps_partial_outputs_of_truncated_video(video, tmp_path):
    (tmp_path / "short.mp4").write_bytes(video.read_bytes()[:-2000])
    message = run_command("short.mp4", BOX, "--output=t.csv", "--render=r.mp4", status=1).stderr
    assert "truncated" in message and "incomplete" in message and not (tmp_path / "t.csv").exists()
    partial_text = (tmp_path / "t.csv.partial").read_text()
    assert run_command(video, BOX).stdout.startswith(partial_text)
    assert 10 < len(parse_rows(partial_text)) == len(list(read_frames("r.mp4.partial"))) < 40


def test_track_command_keeps_complete_rows_on_full_disk(video, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    # A pipe as input has no checkpoint, which would reach the limit before the track does.
    with subprocess.Popen(["cat", video], stdout=subprocess.PIPE) as cat:
        arguments = ["/dev/stdin", BOX, "--output=t.csv"]
        (line,) = run_command(*arguments, status=1, stdin=cat.stdout, preexec_fn=limit_file_size).stderr.splitlines()
    partial_text = (tmp_path / "t.csv.partial").read_text()
    assert partial_text.endswith("\n")
    assert f"incomplete: rows up to frame {parse_rows(partial_text)[-1]['frame']} " in line


def restore_sigint():
    """Undoes the SIG_IGN that the children of a background test run inherit."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_track_command_locks_output_and_resumes_after_interrupt_and_kill(tmp_path):
    images = list(CLIP)
    arguments = [write_video(tmp_path / "long.mp4", (images + images[::-1]) * 3), BOX, "--box=200,120,40,30"]
    expected = run_command(*arguments).stdout
    arguments.append("--output=t.csv")
    partial_path = tmp_path / "t.csv.partial"
    for stop_signal, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        partial_path.unlink(missing_ok=True)
        command = [*COMMAND, *arguments]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint) as process:
            wait_until(lambda: partial_path.exists() and partial_path.stat().st_size, process)
            process.send_signal(signal.SIGSTOP)
            try:
                (lock_error,) = run_command(*arguments, status=1).stderr.splitlines()
            finally:
                process.send_signal(stop_signal)
                process.send_signal(signal.SIGCONT)
            try:
                message = process.communicate(timeout=60)[1]
            finally:
                process.kill()
        assert "t.csv is locked by another run" in lock_error
        assert process.returncode == status and not (tmp_path / "t.csv").exists()
        assert expected.startswith(partial_path.read_text())
        assert stop_signal == signal.SIGKILL or "Repeat the command to resume" in message
    assert "boxes was" in run_command(*arguments, "--box=1,1,9,9", status=1).stderr
    assert "Resuming from frame" in run_command(*arguments).stderr
    assert (tmp_path / "t.csv").read_text() == expected
    assert list_file_names(tmp_path) == ["long.mp4", "t.csv"]


def test_read_frames_imports_opencv_before_pyav(video):
    """In the other order, a user's `cv2.imshow` freezes on Linux."""
    code = f"import sys, tftrack.io; next(tftrack.io.read_frames({str(video)!r})); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).split()
    assert modules.index("cv2") < modules.index("av")
