"""Measures `--refine=planar` on generated posters that turn under moving light, with noise and H.264.

  python tools/refinement_benchmark.py
  python tools/refinement_benchmark.py --clips=1 --frames=5000
  python tools/refinement_benchmark.py masks:data/duts

The posters show generated shapes and text, or the last images of a data set. With `--video` and `--box`, it instead
compares the velocity jitter of `--refine=rigid` with CSRT's, which needs opencv-contrib-python-headless.
"""

import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2

# isort: split
import av
import numpy as np
from absl import flags
from scipy.signal import savgol_filter
from scipy.spatial.transform import Rotation
from tabulate import tabulate

import tftrack
from tftrack.cli.program import run_program
from tftrack.pipeline.refinement import Refiner
from tftrack.regions import UNIT_CORNERS

FRAME_SIZE = (640, 480)
TEXTURE_SIZE = (512, 384)
FOCAL_LENGTH = 700  # Pixels.
MAX_TILT = 45  # Degrees between the poster's normal and the optical axis.
NOISE_STDDEV = 4  # Gray levels.
H264_OPTIONS = {"crf": "23", "preset": "veryfast", "threads": "1"}

MODEL = flags.DEFINE_string("model", None, "A preset name or a model directory.")
CLIPS = flags.DEFINE_integer("clips", 12, "Number of clips.", lower_bound=1)
FRAMES = flags.DEFINE_integer("frames", 150, "Number of frames per clip.", lower_bound=6)
SEED = flags.DEFINE_integer("seed", 100, "The first clip's seed. The refiner was tuned on seeds below 100.")
VIDEO = flags.DEFINE_string("video", None, "A video of a rigid target that moves smoothly.")
BOX = flags.DEFINE_list("box", None, "x,y,w,h of the target in the first frame of --video, in whole pixels.")
flags.register_multi_flags_validator(
    [VIDEO, BOX], lambda values: (values["video"] is None) == (values["box"] is None), "pass both --video and --box"
)


def generate_texture(rng: np.random.Generator) -> np.ndarray:
    """Draws discs and lines of text on a smooth gradient."""
    texture = cv2.resize(rng.integers(40, 216, (3, 4, 3), np.uint8), TEXTURE_SIZE, interpolation=cv2.INTER_CUBIC)
    for index in range(rng.integers(20, 120)):
        position, color = rng.integers(0, TEXTURE_SIZE).tolist(), rng.integers(0, 256, 3).tolist()
        if index % 4:
            cv2.circle(texture, position, int(rng.uniform(2, 8) ** 2), color, -1, cv2.LINE_AA)
        else:
            text = "".join(map(chr, rng.integers(65, 91, 6)))
            cv2.putText(texture, text, position, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.6, 2), color, 2, cv2.LINE_AA)
    return texture


def sample_polygons(frame_count: int, rng: np.random.Generator) -> np.ndarray:
    """Projects a 4:3 poster through a pinhole camera. Its tilt reaches `MAX_TILT` at least every 75 frames."""
    phases = 2 * np.pi * np.arange(frame_count) / rng.uniform(90, 150, (6, 1)) + rng.uniform(0, 2 * np.pi, (6, 1))
    tilt, axis, roll, x, y, depth = np.sin(phases)
    tilts = Rotation.from_rotvec(MAX_TILT * (tilt * [np.cos(axis * 2), np.sin(axis * 2), 0 * axis]).T, degrees=True)
    rotations = Rotation.from_rotvec(np.outer(45 * roll, (0, 0, 1)), degrees=True) * tilts
    corners = UNIT_CORNERS * (1, 0.75) * rng.uniform(140, 260)
    centers = np.stack([110 * x, 50 * y, FOCAL_LENGTH * (1 + 0.15 * depth)], -1)
    points = corners @ rotations.as_matrix()[..., :2].swapaxes(1, 2) + centers[:, None]
    return FOCAL_LENGTH * points[..., :2] / points[..., 2:] + np.divide(FRAME_SIZE, 2)


def render_frames(texture: np.ndarray, polygons: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Renders with 2x2 samples per pixel. A moving spotlight multiplies the brightness by 0.45 to 1.25."""
    canvas_size = np.multiply(FRAME_SIZE, 2).tolist()
    background = cv2.resize(generate_texture(rng), canvas_size)
    texture = cv2.resize(texture, TEXTURE_SIZE, interpolation=cv2.INTER_AREA)
    texture_corners = ((UNIT_CORNERS + 0.5) * TEXTURE_SIZE - 0.5).astype(np.float32)
    noise = np.empty((*FRAME_SIZE[::-1], 3), np.int16)
    cv2.setRNGSeed(int(rng.integers(2**31)))
    for index, polygon in enumerate(polygons):
        homography = cv2.getPerspectiveTransform(texture_corners, (2 * polygon - 0.5).astype(np.float32))
        canvas = cv2.warpPerspective(
            texture, homography, canvas_size, background.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        frame = cv2.resize(canvas, FRAME_SIZE, interpolation=cv2.INTER_AREA)
        x, y = (
            np.exp(
                -(((np.arange(side, dtype=np.float32) - side * (0.5 + 0.4 * float(np.sin(index / period)))) / 180) ** 2)
            )
            for side, period in zip(FRAME_SIZE, (11, 17), strict=True)
        )
        frame = cv2.multiply(frame, cv2.merge([0.45 + 0.8 * np.outer(y, x)] * 3), dtype=cv2.CV_8U)
        yield cv2.add(frame, cv2.randn(noise, np.zeros(3), np.full(3, float(NOISE_STDDEV))), dtype=cv2.CV_8U)


def compress_frames(frames: Iterable[np.ndarray], path: Path) -> Iterator[np.ndarray]:
    """Encodes all frames to `path` as H.264, and yields them decoded."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, H264_OPTIONS, width=FRAME_SIZE[0], height=FRAME_SIZE[1])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    with av.open(path) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def measure_clip(tracker: tftrack.Tracker, frames: Iterator[np.ndarray], polygons: np.ndarray) -> np.ndarray:
    """Returns a row per frame after the first: 4 tracked and 4 refined corner errors, and the refiner's CPU time."""
    refiner, frame, rows = Refiner("planar"), next(frames), []
    refiner.init(frame, polygons[0], tracker.init(frame, polygons[0]))
    for frame, polygon in zip(frames, polygons[1:], strict=True):
        result = tracker.update(frame)
        start_time = time.thread_time()
        refined = refiner.update(frame, result)
        duration = time.thread_time() - start_time
        rows.append([*np.hypot(*(result.polygon - polygon).T), *np.hypot(*(refined.polygon - polygon).T), duration])
    return np.array(rows)


def summarize_rows(rows: np.ndarray) -> dict[str, float]:
    errors, milliseconds = rows[..., 4:8], 1000 * rows[..., 8]
    return {
        "tracker p95 px": np.percentile(rows[..., :4], 95),
        "median px": np.median(errors),
        "p95 px": np.percentile(errors, 95),
        "max px": errors.max(),
        "% within 0.5 px": 100 * np.mean(errors < 0.5),
        "mean ms": milliseconds.mean(),
        "p99 ms": np.percentile(milliseconds, 99),
    }


def measure_jitter(path: str, box: list[int]) -> list[dict[str, object]]:
    """Measures how far each method's velocity is from its own quadratic fit over 15 frames."""
    tracker, refiner = tftrack.Tracker(MODEL.value, bgr=True), Refiner("rigid")
    csrt = cv2.TrackerCSRT_create()  # type: ignore[attr-defined]
    capture, centers = cv2.VideoCapture(path), []
    frame = capture.read()[1]
    refiner.init(frame, box, tracker.init(frame, box))
    csrt.init(frame, box)
    while (frame := capture.read()[1]) is not None:
        result, (x, y, width, height) = tracker.update(frame), csrt.update(frame)[1]
        centers.append([result.center, (x + width / 2, y + height / 2), refiner.update(frame, result).center])
    velocities = np.diff(centers, axis=0)
    residuals = np.linalg.norm(velocities - savgol_filter(velocities, 15, 2, axis=0), axis=-1)
    return [
        {"": name, "RMS px/frame": np.sqrt(np.mean(values**2)), "max px/frame": values.max()}
        for name, values in zip(("tracker", "CSRT", "rigid"), residuals.T, strict=True)
    ]


def main(argv: list[str]) -> None:
    cv2.setNumThreads(1)
    if VIDEO.value:
        print(tabulate(measure_jitter(VIDEO.value, list(map(int, BOX.value or []))), "keys", floatfmt=".2f"))
        return
    images = tftrack.datasets.load(argv[1]) if argv[1:] else None
    tracker, clips = tftrack.Tracker(MODEL.value), {}
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(SEED.value, SEED.value + CLIPS.value):
            rng = np.random.default_rng(seed)
            texture = generate_texture(rng) if images is None else images[len(images) - 1 - seed].frame(0)
            polygons = sample_polygons(FRAMES.value, rng)
            frames = compress_frames(render_frames(texture, polygons, rng), Path(directory, "clip.mp4"))
            clips[f"seed {seed}"] = measure_clip(tracker, frames, polygons)
    rows = np.array(list(clips.values()))
    fifths = np.array_split(rows, 5, axis=1)
    groups = clips | {"first fifth": fifths[0], "last fifth": fifths[-1], "all": rows}
    print(tabulate([{"": name} | summarize_rows(group) for name, group in groups.items()], "keys", floatfmt=".2f"))


if __name__ == "__main__":
    run_program(main)
