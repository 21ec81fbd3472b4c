import os
import subprocess
import sys

import pytest

from tftrack.atomic import atomic_open, atomic_path, create_directory_atomically, lock_output
from tftrack.errors import InputError

LOCK_HOLDER = """
import sys
from tftrack.atomic import lock_output
with lock_output(sys.argv[1], is_directory=sys.argv[2] == "True"):
    print("locked", flush=True)
    sys.stdin.read()
"""


def test_atomic_open_keeps_old_file_after_failure(tmp_path):
    path = tmp_path / "new" / "config.json"
    with atomic_open(path) as file:
        file.write("old")
    with pytest.raises(KeyboardInterrupt), atomic_open(path) as file:
        file.write("half")
        raise KeyboardInterrupt
    assert [entry.read_text() for entry in path.parent.iterdir()] == ["old"]


def test_atomic_path_does_not_replace_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic_path(tmp_path / "pipe") as path:
        assert path == tmp_path / "pipe"
    assert path.is_fifo()


@pytest.mark.parametrize("is_directory", [False, True])
def test_lock_output_rejects_second_run_until_first_is_killed(tmp_path, is_directory):
    path, symlink = tmp_path / "output", tmp_path / "symlink"
    symlink.symlink_to(path)
    command = [sys.executable, "-c", LOCK_HOLDER, path, str(is_directory)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        for alias in (path, symlink):
            with pytest.raises(InputError, match="locked by another"), lock_output(alias, is_directory=is_directory):
                pass
        holder.kill()
    with lock_output(path, is_directory=is_directory):
        pass
    assert not list(tmp_path.rglob("*.lock"))


@pytest.mark.parametrize("is_directory", [False, True])
def test_lock_output_removes_its_file_and_empty_directories(tmp_path, is_directory):
    with lock_output(tmp_path / "a" / "b" / "output", is_directory=is_directory):
        (tmp_path / "a" / "result").touch()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "a", tmp_path / "a" / "result"]


def test_create_directory_atomically_keeps_file_created_meanwhile(tmp_path):
    with pytest.raises(OSError), create_directory_atomically(tmp_path):
        (tmp_path / "step.json").write_text("unrelated")
    assert (tmp_path / "step.json").read_text() == "unrelated"


def test_create_directory_atomically_leaves_nothing_when_interrupted(tmp_path):
    with pytest.raises(KeyboardInterrupt), create_directory_atomically(tmp_path / "1") as directory:
        (directory / "saved_model.pb").write_bytes(b"half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
