"""Times importing, scoring and exporting, each in a new process, including the interpreter's start.

python tools/interface_benchmark.py [--formats=litert,saved_model,onnx]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import flags
from tabulate import tabulate

from tftrack.cli.program import run_program
from tftrack.export import FORMATS
from tftrack.regions import box_to_polygon

# The sizes of OTB-100 and of LaSOT's test split, as sequences and frames per sequence.
SMALL_DATASET, LARGE_DATASET = (100, 590), (280, 2500)
FIRST_UPDATE = """
import numpy, tftrack
frame, tracker = numpy.zeros((1080, 1920, 3), "uint8"), tftrack.Tracker()
tracker.init(frame, (900, 500, 100, 100))
tracker.update(frame)
"""
SCORE = "import sys; from tftrack.evaluation import Benchmark, score; score(Benchmark.load(sys.argv[1]), sys.argv[2])"

EXPORT_FORMATS = flags.DEFINE_list("formats", list(FORMATS), "The formats to export.")


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        os.environ["TFTRACK_CACHE"] = str(directory / "cache")
        rows = [
            time_python("`import tftrack`", "-c", "import tftrack"),
            time_python("The import, `Tracker()`, `init` and one `update` at 1080p", "-c", FIRST_UPDATE),
        ]
        for size, is_rotated in ((SMALL_DATASET, False), (SMALL_DATASET, True), (LARGE_DATASET, False)):
            dataset, results = write_results(directory / f"{size[0]}_{is_rotated}", *size, is_rotated)
            label = f"{size[0] * size[1]:,} {'polygons' if is_rotated else 'boxes'}"
            if not is_rotated:
                rows.append(time_python(f"`score` of {label}, indexing the data set", "-c", SCORE, dataset, results))
            arguments = [f"--dataset={dataset}", f"--results={results}", f"--output={results}_report"]
            rows.append(time_python(f"`tftrack-eval` report on {label}", "-m", "tftrack.cli.evaluate", *arguments))
        for name in EXPORT_FORMATS.value:
            arguments = [f"--format={name}", f"--output={directory / name}"]
            rows.append(time_python(f"`tftrack-export --format={name}`", "-m", "tftrack.cli.export", *arguments))
    print(tabulate(rows, ["Task", "Seconds", "CPU seconds"], "github", floatfmt=".2f"))


def time_python(label: str, *arguments: str) -> tuple[str, float, float]:
    """Returns `label`, and the wall time and CPU time of a Python process."""
    start_time, start_cpu_time = time.perf_counter(), get_child_cpu_time()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return label, time.perf_counter() - start_time, get_child_cpu_time() - start_cpu_time


def get_child_cpu_time() -> float:
    times = os.times()
    return times.children_user + times.children_system


def write_results(directory: Path, sequence_count: int, frame_count: int, is_rotated: bool) -> tuple[str, str]:
    """Writes random walks as annotations without frames, and noisy copies as results. Returns the paths for `score`."""
    rng = np.random.default_rng(0)
    (directory / "results").mkdir(parents=True)
    for name in map("sequence{}".format, range(sequence_count)):
        boxes = np.abs(rng.normal(0, 1, (frame_count, 4)).cumsum(0)) + (300, 200, 80, 60)
        (directory / "data" / name).mkdir(parents=True)
        np.savetxt(directory / "data" / name / "groundtruth_rect.txt", boxes, "%d", ",")
        regions = box_to_polygon(boxes).reshape(-1, 8) if is_rotated else boxes
        np.savetxt(directory / "results" / f"{name}.txt", regions + rng.normal(0, 4, regions.shape), "%.4f", ",")
    return f"otb:{directory / 'data'}", str(directory / "results")


if __name__ == "__main__":
    run_program(main)
