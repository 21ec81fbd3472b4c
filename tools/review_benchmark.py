"""Times `tftrack-review` on a five-minute and a two-hour generated video, with the requests that its page sends.

    python tools/review_benchmark.py [--track_seconds=5]

It runs on Linux, and writes 1.3 GB of temporary files. Run it on an idle machine.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from absl import flags
from footage_benchmark import write_looped_video
from tabulate import tabulate

from tftrack.cli.program import run_program
from tftrack.io.demo_clip import DemoClip

CLIP = DemoClip(width=640, height=360)
FPS = 30
DURATIONS = {"5 minutes": 5 * 60, "2 hours": 2 * 3600}  # Seconds.
SEEK_COUNT = 9
POLL_INTERVAL = 0.05  # Seconds.
PAGE_POLL_INTERVAL = 0.25

TRACK_SECONDS = flags.DEFINE_float("track_seconds", 5, "For how long to track before reading the peak memory.")


class ReviewClient:
    """Sends the page's requests to a server process, and times them."""

    def __init__(self, process: subprocess.Popen) -> None:
        self._process, self._url = psutil.Process(process.pid), process.stdout.readline().strip()
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send_request(self, path: str, body: dict | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, {"Content-Type": "application/json"})
        with self._opener.open(request) as response:
            return json.load(response)

    def get_cpu_time(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def get_peak_memory(self) -> str:
        kilobytes = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())[1]
        return f"{int(kilobytes) / 1024:.0f} MB"

    def time_calls(self, *functions: Callable[[], object]) -> str:
        """Formats the mean elapsed time and the server's mean CPU time."""
        start_time, start_cpu_time = time.perf_counter(), self.get_cpu_time()
        for function in functions:
            function()
        elapsed_time, cpu_time = time.perf_counter() - start_time, self.get_cpu_time() - start_cpu_time
        return format_times(elapsed_time / len(functions), cpu_time / len(functions))

    def time_requests(self, *paths: str) -> str:
        return self.time_calls(*(partial(self.send_request, path) for path in paths))

    def mark_and_wait(self, name: str | None, frame_index: int) -> None:
        """Marks the card, and waits until the following second of video has a new track."""
        path = f"poses?first={frame_index + FPS}"
        old_poses = self.send_request(path)
        polygon = CLIP.polygons[frame_index % len(CLIP)].tolist()
        self.send_request("marks", {"name": name, "frame": frame_index, "kind": "box", "polygon": polygon})
        self.send_request("tracking/start", {})
        while self.send_request(path) in (old_poses, [[]]):
            time.sleep(POLL_INTERVAL)


def format_times(elapsed_time: float, cpu_time: float) -> str:
    return f"{elapsed_time:.2f} s ({cpu_time:.2f} s)"


def measure_session(client: ReviewClient, start_time: float, frame_count: int) -> dict[str, str]:
    client.send_request("state")
    client.send_request("frames?first=0")
    rows = {"Command to first frame": format_times(time.perf_counter() - start_time, client.get_cpu_time())}
    rows["Then, indexing the frames"] = client.time_requests("frame_count")
    seek_indices = np.random.default_rng(0).integers(frame_count, size=SEEK_COUNT)
    rows["Seek to a random frame"] = client.time_requests(*(f"frames?first={index}" for index in seek_indices))
    rows["First box to 30 tracked frames"] = client.time_calls(partial(client.mark_and_wait, None, 0))
    rows["Peak memory so far"] = client.get_peak_memory()

    timeline_path = f"timeline?count={frame_count}&bin_count=1200"
    deadline = time.monotonic() + TRACK_SECONDS.value
    while (tracking := client.send_request("state")["tracking"])["status"] == "running" and time.monotonic() < deadline:
        client.send_request(timeline_path)
        time.sleep(PAGE_POLL_INTERVAL)
    tracked_count = round(tracking["progress"] * frame_count)
    for label, frame_index in (("in the tracked frames", tracked_count // 2), ("near the end", frame_count - 100)):
        rows[f"Correction {label} to 30 new frames"] = client.time_calls(
            partial(client.mark_and_wait, "0", frame_index)
        )
    rows["Timeline after an edit"] = client.time_requests(timeline_path)
    return rows | {"Frames tracked": f"{tracked_count:,}", "Peak memory at the end": client.get_peak_memory()}


def measure_video(duration: int) -> dict[str, str]:
    loop_count = duration * FPS // len(CLIP)
    with tempfile.TemporaryDirectory() as directory:
        video = write_looped_video(Path(directory, "video.mp4"), CLIP, loop_count)
        command = [sys.executable, "-m", "tftrack.cli.review", video, "--nobrowser"]
        start_time = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                rows = measure_session(ReviewClient(process), start_time, loop_count * len(CLIP))
            finally:
                process.terminate()
        return {"File size": f"{video.stat().st_size / 1e6:.0f} MB"} | rows


def main(argv: list[str]) -> None:
    columns = list(map(measure_video, DURATIONS.values()))
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    print(tabulate(rows, [f"{CLIP.width}x{CLIP.height} H.264; elapsed (CPU) time", *DURATIONS], "github"))


if __name__ == "__main__":
    run_program(main)
