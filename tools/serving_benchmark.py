"""Times a SavedModel's `update` on 1080p video, for three target sizes, and gives the size of its state over REST.

    python tools/serving_benchmark.py [serving/tracker/1]

Without a directory, it exports the default preset first. The graph runs in a session, as in TF Serving.
"""

import base64
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow as tf
from absl import flags
from tabulate import tabulate

from tftrack.cli.program import run_program
from tftrack.errors import InputError
from tftrack.io.demo_clip import DemoClip
from tftrack.regions import polygon_to_box

TARGET_SIZES = (60, 200, 400)
FRAME_SIZE = (1920, 1080)
CLIP_SIZE = (480, 270)
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}

FRAMES = flags.DEFINE_integer("frames", 150, "Number of frames per target.", lower_bound=2)
THREADS = flags.DEFINE_integer("threads", 1, "Intra-op threads; 0 is TensorFlow's default.", lower_bound=0)
CLOCK = flags.DEFINE_enum("clock", "wall", list(CLOCKS), "cpu excludes the time that other processes use.")


class SessionModel:
    """Runs the signatures of a SavedModel in a TensorFlow session."""

    def __init__(self, model_directory: str, threads: int) -> None:
        inter_op_threads = -1 if threads == 1 else 0  # -1 runs operations on the caller's thread.
        config = tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=threads, inter_op_parallelism_threads=inter_op_threads
        )
        self.session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with self.session.graph.as_default():
            self.signatures = tf.compat.v1.saved_model.load(self.session, ["serve"], model_directory).signature_def

    def run_signature(self, name: str, **inputs: Any) -> dict[str, np.ndarray]:
        signature = self.signatures[name]
        feed = {signature.inputs[key].name: value for key, value in inputs.items()}
        return self.session.run({key: output.name for key, output in signature.outputs.items()}, feed)

    def time_signature(self, name: str, **inputs: Any) -> tuple[dict[str, np.ndarray], float]:
        """Returns the outputs, and the duration in milliseconds."""
        start_time = CLOCKS[CLOCK.value]()
        return self.run_signature(name, **inputs), 1e3 * (CLOCKS[CLOCK.value]() - start_time)


def main(argv: list[str]) -> None:
    if argv[2:]:
        raise InputError(f"expected at most one SavedModel directory, got {argv[1:]}")
    with tempfile.TemporaryDirectory() as directory:
        if not argv[1:]:
            command = [sys.executable, "-m", "tftrack.cli.export", f"--output={directory}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        model = SessionModel(argv[1] if argv[1:] else str(Path(directory, "1")), THREADS.value)
    clip = DemoClip(FRAMES.value, *CLIP_SIZE)
    images = list(clip)
    track_target(model, clip, images[:2], TARGET_SIZES[0])  # The first call of a signature optimizes its graph.
    rows = []
    for size in TARGET_SIZES:
        pixel_times, jpeg_times, state, state_bytes = track_target(model, clip, images, size)
        rows.append([f"{size} px", np.mean(pixel_times), *np.percentile(pixel_times, [50, 99]), np.mean(jpeg_times)])
    headers = ["Target", "`update`, mean ms", "Median", "99th percentile", "`update_compact` with a JPEG, mean ms"]
    print(tabulate(rows, headers, "github", floatfmt=".1f"))
    json_size, base64_size = len(json.dumps(state.tolist())), len(base64.b64encode(state_bytes))
    print(f"\nOver REST, `state` is {json_size / 1e3:.0f} KB of JSON, and `state_bytes` {base64_size / 1e3:.0f} KB.")


def track_target(
    model: SessionModel, clip: DemoClip, images: list[np.ndarray], size: int
) -> tuple[list[float], list[float], np.ndarray, bytes]:
    """Scales the clip about the frame's center so that its target has `size`, and tracks it through both signatures.

    Returns:
        The milliseconds per frame of `update` and of `update_compact`, and the last state of each.
    """
    scale = size / np.linalg.det(clip.affines[0, :, :2]) ** 0.5
    offset = (np.array(FRAME_SIZE) - scale * np.array(CLIP_SIZE)) / 2
    matrix, polygon = np.column_stack([scale * np.eye(2), offset]), scale * clip.polygons[0] + offset
    pixel_times, jpeg_times = [], []
    for index, image in enumerate(images):
        frame = cv2.warpAffine(image, matrix, FRAME_SIZE, borderMode=cv2.BORDER_REPLICATE)
        jpeg = cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()
        if index == 0:
            outputs = model.run_signature("init", image=frame, polygon=polygon)
            compact = model.run_signature("init_compact", image_bytes=jpeg, boxes=[polygon_to_box(polygon)])
            continue
        outputs, pixel_time = model.time_signature("update", image=frame, state=outputs["state"])
        compact, jpeg_time = model.time_signature(
            "update_compact", image_bytes=jpeg, state_bytes=compact["state_bytes"]
        )
        pixel_times.append(pixel_time)
        jpeg_times.append(jpeg_time)
    return pixel_times, jpeg_times, outputs["state"], compact["state_bytes"][0]


if __name__ == "__main__":
    run_program(main)
