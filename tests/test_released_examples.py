"""Runs every Python example in the README and the docs of release 0.4.0, which are read from the git history."""

import base64
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from fake_trackers import StaticTracker

import tftrack
from tftrack.datasets.readers.otb_catalog import get_edition_targets

pytestmark = pytest.mark.extended

RELEASE_COMMIT = "e26a0d8"
EXAMPLE_COUNTS = {
    "README.md": 1,
    "docs/datasets.md": 1,
    "docs/evaluation.md": 1,
    "docs/export.md": 1,
    "docs/keras.md": 2,
    "docs/layers.md": 1,
    "docs/serving.md": 2,
    "docs/siamese.md": 1,
    "docs/tracking.md": 4,
}
# The only edits to the examples: they shorten the two training runs.
SUBSTITUTIONS = {
    "epochs=2, steps_per_epoch=100": "epochs=1, steps_per_epoch=1",
    "backbone_share=1, epochs=2": "backbone_share=1, epochs=1, steps_per_epoch=1, batch_size=2, validation_pairs=2",
}
BOX = (120, 80, 64, 48)


def read_examples(page):
    command = ["git", "show", f"{RELEASE_COMMIT}:{page}"]
    process = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, encoding="utf-8")
    if process.returncode:
        pytest.skip(f"needs commit {RELEASE_COMMIT} in the git history")
    markdown = process.stdout
    for original, replacement in SUBSTITUTIONS.items():
        markdown = markdown.replace(original, replacement)
    return re.findall(r"^```python\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL)


def write_input_files(frames):
    """Writes the videos, images and data sets that the examples name, in the working directory."""
    writer = cv2.VideoWriter("clip.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 30, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    for index in (0, 1):
        cv2.imwrite(f"{index}.jpg", frames[index][..., ::-1])
    for name in ("a", "b"):
        (directory := Path("my_clips", name)).mkdir(parents=True)
        np.savetxt(directory / "groundtruth.txt", [BOX] * 8, "%d", ",")
        for index in range(8):
            cv2.imwrite(str(directory / f"{index + 1:08}.jpg"), frames[index][..., ::-1])
    for path in ("my_test_clips", "data/vot2018", "data/got10k/val"):
        shutil.copytree("my_clips", path)
    for name in get_edition_targets("otb2013"):
        (directory := Path("data/otb", name, "img")).mkdir(parents=True)
        np.savetxt(directory.parent / "groundtruth_rect.txt", [BOX] * 2, "%d", ",")
        for index in (0, 1):
            shutil.copy(f"{index}.jpg", directory)


def export_model(*flags):
    subprocess.run([sys.executable, "-m", "tftrack.cli.export", *flags], check=True)


def mock_rest_server(monkeypatch, signatures):
    """Replaces `requests.post` with the SavedModel's signatures, in TF Serving's columnar JSON format."""

    def post(url, json):
        inputs = json["inputs"].copy()
        image_bytes = base64.b64decode(inputs.pop("image_bytes")["b64"])
        arrays = {name: np.float32(value) for name, value in inputs.items()}
        outputs = signatures[json["signature_name"]](image_bytes=image_bytes, **arrays)
        outputs = {name: value.numpy().tolist() for name, value in outputs.items()}
        body = {"outputs": outputs if len(outputs) > 1 else outputs.popitem()[1]}  # A single output has no name.
        return SimpleNamespace(raise_for_status=lambda: None, json=lambda: body)

    monkeypatch.setitem(sys.modules, "requests", SimpleNamespace(post=post))


@pytest.mark.parametrize("page", EXAMPLE_COUNTS)
def test_released_examples_run(page, tmp_path, monkeypatch):
    examples = read_examples(page)
    assert len(examples) == EXAMPLE_COUNTS[page]
    monkeypatch.chdir(tmp_path)
    image = cv2.resize(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8), (400, 300))
    frames = [image] * 48
    write_input_files(frames)
    namespace = {"tftrack": tftrack, "frame": image, "next_frame": image, "MyTracker": StaticTracker, "folder": "onnx"}
    namespace |= dict(zip("xywh", BOX, strict=True))
    if page == "docs/export.md":
        export_model("--format=onnx", "--output=onnx")
        examples.append("actual_box = list(track(iter([frame] * 3), x, y, w, h))[-1]")
    elif page == "docs/serving.md":
        import tensorflow as tf

        export_model("--output=serving/tracker")
        mock_rest_server(monkeypatch, tf.saved_model.load("serving/tracker/1").signatures)
        namespace |= {"tf": tf, "corners": tftrack.regions.box_to_polygon(BOX).astype(np.float32)}
        examples.append("actual_box = outputs['box']")
    for example in examples:
        exec(example, namespace)
    np.testing.assert_allclose(namespace.get("actual_box", BOX), BOX, atol=8)
