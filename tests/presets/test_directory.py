import itertools
import json
import subprocess
import sys

import pytest

from tftrack.errors import InputError
from tftrack.presets import locate_model, write_model
from tftrack.presets.directory import is_int8_faster

CONFIG = {"architecture": "AGRCNN", "model": {}, "tracking": {}, "provenance": {}}
# Exits immediately before the n-th operation that opens, renames or removes a file.
INTERRUPTED_WRITE = f"""
import itertools, os, pathlib, sys
from tftrack.presets import write_model
indices, exit_index = itertools.count(), int(sys.argv[2])
def exit_at_index(event, _):
    if event in ("open", "os.rename", "os.remove") and next(indices) == exit_index:
        os._exit(9)
sys.addaudithook(exit_at_index)
write_model(pathlib.Path(sys.argv[1]), {CONFIG}, dict(weights=b"new", step=b"new"))
"""


@pytest.fixture
def model_directory(tmp_path):
    write_model(tmp_path, CONFIG, {"weights": b"weights", "step": b"step"})
    return tmp_path


def test_write_model_leaves_complete_model_when_killed(tmp_path):
    contents = []
    for exit_index in itertools.count():
        write_model(directory := tmp_path / str(exit_index), CONFIG, {"weights": b"old", "step": b"old"})
        status = subprocess.run([sys.executable, "-c", INTERRUPTED_WRITE, directory, str(exit_index)]).returncode
        contents.append(tuple(map(locate_model(directory).read_file, ("weights", "step"))))
        if status != 9:
            break
    assert [key for key, _ in itertools.groupby(contents)] == [(b"old", b"old"), (b"new", b"new")]
    assert status == 0 and len(list(directory.iterdir())) == 3


def test_write_model_keeps_unrelated_config(tmp_path):
    (tmp_path / "config.json").write_text('{"theme": "dark"}')
    with pytest.raises(InputError, match="not a tftrack model configuration"):
        write_model(tmp_path, CONFIG, {"weights": b"weights", "step": b"step"})
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


def test_write_model_expands_home_directory_as_locate_model_does(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write_model("~/model", CONFIG, {"weights": b"weights", "step": b"step"})
    assert locate_model("~/model").read_file("step") == b"step"
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_read_file_rejects_corrupt_content(model_directory):
    locate_model(model_directory).get_file_path("step").write_bytes(b"ste")
    with pytest.raises(InputError, match="is corrupt"):
        locate_model(model_directory).read_file("step")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "upgrade tftrack"),
        ({"files": {"step": "../elsewhere.tflite"}}, "has no step file"),
        ({"files": 3}, "not a tftrack model configuration"),
        ({"traking": {}}, "unknown keys: traking"),
    ],
)
def test_model_directory_rejects_invalid_config(model_directory, change, message):
    path = model_directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        locate_model(model_directory).read_file("step")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_fingerprint_ignores_config_encoding(model_directory, encoding):
    expected, path = locate_model(model_directory).get_fingerprint(), model_directory / "config.json"
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert locate_model(model_directory).get_fingerprint() == expected


def test_is_int8_faster_follows_processor_and_environment(monkeypatch):
    monkeypatch.delenv("TFTRACK_EIGHT_BIT", raising=False)
    arm, avx2, avx512_vnni, avx_vnni = {100}, {3, 11}, {3, 11, 13, 23}, {3, 11, 28}
    for features, expected in ((arm, True), (avx2, False), (avx512_vnni, True), (avx_vnni, True)):
        monkeypatch.setattr("cv2.checkHardwareSupport", features.__contains__)
        assert is_int8_faster() == expected
    monkeypatch.setenv("TFTRACK_EIGHT_BIT", "0")
    assert not is_int8_faster()
    monkeypatch.setenv("TFTRACK_EIGHT_BIT", "maybe")
    with pytest.raises(InputError, match="must be 0 or 1"):
        is_int8_faster()
