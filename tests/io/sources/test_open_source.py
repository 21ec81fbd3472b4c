import subprocess
import sys
from pathlib import Path

import pytest

from tftrack import InputError
from tftrack.io import read_frames
from tftrack.io.sources import open_source


@pytest.mark.parametrize(
    ("name", "cause"), [("notes.txt", "no video"), ("empty.mp4", "not a video"), ("missing.mp4", "does not exist")]
)
def test_open_source_rejects_non_video(name, cause, tmp_path):
    (tmp_path / "notes.txt").write_text("words\n" * 2000)
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        open_source(tmp_path / name)


@pytest.mark.parametrize("fps", [0, -1, 1001, float("nan")])
def test_open_source_rejects_invalid_fps(fps, make_frames, write_video):
    with pytest.raises(InputError, match=f"fps must be between .* got {fps}"):
        open_source(write_video("clip.mp4", make_frames(1)), fps)


def test_open_source_accepts_colon_in_file_name(make_frames, write_video, monkeypatch):
    monkeypatch.chdir(write_video("take:1 é.mp4", make_frames(2)).parent)
    assert len(list(read_frames("take:1 é.mp4"))) == 2


@pytest.mark.parametrize("host", ["", "localhost"])
def test_open_source_accepts_file_url(host, make_frames, write_video):
    url = write_video("take #1 é.mp4", make_frames(2)).as_uri()
    assert len(list(read_frames(url.replace("file://", f"file://{host}")))) == 2


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("file:///C:/v/a%20b.mp4", r"C:\v\a b.mp4"),
        ("file://C:/v/a.mp4", r"C:\v\a.mp4"),
        ("file://server/share/a.mp4", r"\\server\share\a.mp4"),
    ],
)
def test_open_source_converts_windows_file_url(url, expected, monkeypatch):
    windows_urls = pytest.importorskip("nturl2path")
    monkeypatch.setattr("urllib.request.url2pathname", windows_urls.url2pathname)
    monkeypatch.setattr(Path, "exists", lambda _: False)
    with pytest.raises(InputError) as caught:
        open_source(url)
    assert str(caught.value) == f"{expected} does not exist"


def test_importing_pipeline_does_not_import_decoders():
    code = "import sys, tftrack.pipeline.track; sys.exit(bool({'av', 'tifffile', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
