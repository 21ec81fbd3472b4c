"""`tftrack-review` as a subprocess. `tests/review/test_page.py` also drives it through the page."""

import json
import signal
import subprocess
import sys
import urllib.request

import pytest
from review_clips import write_video

COMMAND = [sys.executable, "-m", "tftrack.cli.review", "--nobrowser"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review")
    write_video(directory / "clip.mp4")
    (directory / "invalid.csv").write_text("name,frame,x,y,w,h\ndog,0,900,900,30,30\n")
    return directory


def test_review_command_serves_until_interrupted(directory):
    with subprocess.Popen([*COMMAND, "clip.mp4"], cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(process.stdout.readline().strip() + "state", timeout=60) as response:
                assert json.load(response)["command"] == "tftrack-track clip.mp4 --boxes=clip.boxes.csv"
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert sorted(path.name for path in directory.iterdir()) == ["clip.mp4", "invalid.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0"], "must be an existing file or directory of images, got 0"),
        (["clip.mp4", "--boxes=clip.mp4"], "--boxes must be a table of boxes or a new file, got clip.mp4"),
        (["clip.mp4", "--boxes=invalid.csv"], "target 'dog', frame 0: the box 900,900,30,30 lies outside"),
    ],
)
def test_review_command_reports_invalid_input(directory, arguments, message):
    process = subprocess.run([*COMMAND, *arguments], cwd=directory, capture_output=True, text=True, timeout=60)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert message in process.stderr
