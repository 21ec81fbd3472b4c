"""Tests the built distributions, outside the repository."""

import configparser
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TRAINING_DEPENDENCIES = {"h5py", "huggingface_hub", "keras", "safetensors", "tensorboard", "tensorflow"}
TINY_TRAINING_FLAGS = [
    "--backbone_weights=random",
    "--backbone=mobilenet_v4",
    "--frozen_layers=99",
    "--channels=8",
    "--epochs=1",
    "--steps_per_epoch=1",
    "--batch_size=2",
    "--validation_pairs=2",
    "--nosaved_model",
]


def run_command(*command, cwd=None):
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """A directory with the sdist, and the wheel that was built from it."""
    pytest.importorskip("build")
    directory = tmp_path_factory.mktemp("dist")

    def list_ignored(parent, names):
        root_patterns = ("build", "data", "demo", "dist", "runs") if Path(parent) == ROOT else ()
        return shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", *root_patterns)(parent, names)

    source = shutil.copytree(ROOT, directory / "source", ignore=list_ignored)
    run_command(sys.executable, "-m", "build", f"--outdir={directory}", source)
    return directory


def test_wheel_is_small_and_contains_all_package_data(dist, tmp_path):
    (wheel,) = dist.glob("*.whl")
    assert wheel.stat().st_size < 30e6
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    expected_paths = [path for path in ROOT.glob("tftrack/**/*.*") if path.is_file() and path.suffix != ".pyc"]
    assert not [path for path in expected_paths if not (tmp_path / path.relative_to(ROOT)).is_file()]
    script = "import pathlib, tftrack.cli.flagfiles as f; f.copy_flagfiles(pathlib.Path('mine')); print(f.__file__)"
    assert run_command(sys.executable, "-c", script, cwd=tmp_path).stdout.startswith(str(tmp_path))
    copied_flagfiles, expected_flagfiles = (
        {path.relative_to(directory) for path in directory.rglob("*.flags")}
        for directory in (tmp_path / "mine", ROOT / "experiments")
    )
    assert copied_flagfiles == expected_flagfiles


@pytest.mark.parametrize(
    ("command", "flag"), [("track", "box"), ("train", "epochs"), ("evaluate", "dataset"), ("export", "format")]
)
def test_help_shows_example_and_only_own_flags(command, flag):
    process = run_command(sys.executable, "-m", f"tftrack.cli.{command}", "--help")
    assert re.search(r"^ +tftrack-\w+ .*--", process.stdout, re.MULTILINE) and f"--{flag}:" in process.stdout
    assert "logtostderr" not in process.stdout and not process.stderr


def test_install_page_lists_dependencies_without_tensorflow():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    dependencies = set(re.findall(r"^[\w-]+", config["options"]["install_requires"], re.MULTILINE))
    assert set(read_requirements_without_tensorflow()) == dependencies - TRAINING_DEPENDENCIES - {"opencv-python"}


def read_requirements_without_tensorflow():
    page = (ROOT / "docs" / "install.md").read_text("utf-8").replace("\\\n", "")
    return re.search(r"^pip install (absl-py .*)$", page, re.MULTILINE)[1].split()


def run_pip(directory, action, *arguments):
    """Runs pip on the environment in `directory`, creating it if needed, and returns its scripts directory."""
    if not directory.exists():
        venv.create(directory)
    python = directory / "bin" / "python"
    if uv := shutil.which("uv"):  # uv installs TensorFlow much faster than pip.
        run_command(uv, "pip", action, f"--python={python}", *arguments)
    else:
        run_command(
            sys.executable, "-m", "pip", f"--python={python}", action, *arguments, *["--yes"] * (action == "uninstall")
        )
    return python.parent


def assert_tracking_commands_work(bin_directory, directory):
    run_command(bin_directory / "python", "-m", "tftrack.cli.demo", "--frames=3", "--output=demo", cwd=directory)
    rows = run_command(
        bin_directory / "tftrack-track", "demo/demo_clip.mp4", "--box=120,215,145,110", cwd=directory
    ).stdout
    assert len(rows.splitlines()) == 4
    (directory / "demo" / "groundtruth.txt").write_text("120,215,145,110\n" * 3)
    for name in ("demo_tracked.mp4", "demo_stabilized.mp4"):
        (directory / "demo" / name).unlink()
    run_command(
        bin_directory / "tftrack-eval",
        "--dataset=folder:demo",
        "--model=agrcnn_mobile",
        "--output=report",
        cwd=directory,
    )
    assert (directory / "report" / "report.html").is_file()
    run_command(bin_directory / "tftrack-export", "--format=litert", "--output=litert", cwd=directory)
    assert (directory / "litert" / "step.tflite").is_file()


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["whl", "tar.gz", "git"])
def test_commands_work_in_clean_environment(kind, dist, tmp_path):
    source = f"git+{ROOT.as_uri()}" if kind == "git" else next(dist.glob(f"*.{kind}"))
    run_pip(dist / "env", "uninstall", "tftrack")  # The dependencies stay installed for the next parameter.
    bin_directory = run_pip(dist / "env", "install", source)
    assert_tracking_commands_work(bin_directory, tmp_path)
    run_command(
        bin_directory / "tftrack-train",
        "--flagfile=experiments/igtrack.flags",
        *TINY_TRAINING_FLAGS,
        "--model_dir=run",
        cwd=tmp_path,
    )
    assert (tmp_path / "run" / "config.json").is_file()


@pytest.mark.extended
def test_documented_install_without_tensorflow_keeps_existing_opencv(dist, tmp_path):
    run_pip(tmp_path / "env", "install", "opencv-contrib-python-headless", *read_requirements_without_tensorflow())
    bin_directory = run_pip(tmp_path / "env", "install", "--no-deps", next(dist.glob("*.whl")))
    assert_tracking_commands_work(bin_directory, tmp_path)
    script = "import cv2, importlib.util as u; print(hasattr(cv2, 'TrackerCSRT'), u.find_spec('tensorflow'))"
    assert run_command(bin_directory / "python", "-c", script, cwd=tmp_path).stdout == "True None\n"
    process = subprocess.run([bin_directory / "tftrack-train"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 1 and process.stderr.count("\n") == 1 and "needs TensorFlow" in process.stderr
