import subprocess
import sys

import psutil

HANGING_TEST = """
import pathlib, subprocess, sys

def test_hang():
    with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stdout=subprocess.PIPE) as process:
        pathlib.Path("pid").write_text(str(process.pid))
        process.stdout.read()
"""


def test_timeout_fails_hanging_test_and_kills_its_subprocess(tmp_path, pytestconfig):
    (tmp_path / "test_example.py").write_text(HANGING_TEST)
    options = ["-o", f"pythonpath={pytestconfig.rootpath / 'tests/support'}", "-p", "subprocess_timeout"]
    plugins = ["--disable-plugin-autoload", "-p", "pytest_timeout"]
    command = [sys.executable, "-m", "pytest", *plugins, *options, "--timeout=2"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "FAILED test_example.py::test_hang - Failed: Timeout" in process.stdout
    assert "process.stdout.read()" in process.stdout
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
