"""Runs one `TrackingJob` per clip, in parallel processes, and summarizes them."""

import multiprocessing
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

from tftrack.cpu import resolve_worker_count
from tftrack.errors import InputError, describe_error
from tftrack.io.marks import Mark
from tftrack.io.silence import silence_opencv
from tftrack.io.sources.base import Source
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline.clips import (
    Clip,
    assign_marks,
    expand_paths,
    find_inputs,
    reject_shared_paths,
    validate_templates,
)
from tftrack.pipeline.completion import CompletionRecord
from tftrack.pipeline.job import TrackingJob
from tftrack.pipeline.outputs import log_message
from tftrack.pipeline.processes import create_process_pool
from tftrack.pipeline.run import RunSummary
from tftrack.pipeline.targets import convert_to_marks
from tftrack.tracking.tracker import Tracker

_SUMMARY_COLUMNS = ("video", "status", "targets", "frames", "lost", "seconds", "output")


@dataclass
class ClipReport:
    """The outcome of one clip.

    Attributes:
        status: "done", "skipped" or "failed".
        messages: the job's log, which ends with the error if it failed.
    """

    status: str = "failed"
    summary: RunSummary | None = None
    seconds: float | None = None
    messages: list[str] = field(default_factory=list)


def run_batch(
    locations: Sequence[str],
    boxes: Sequence[Any],
    file_marks: Sequence[Mark],
    templates: OutputPaths,
    open_source: Callable[[Path], Source],
    **job_options: Any,
) -> None:
    """Tracks every clip and prints a table of the outcomes. Then raises `InputError` if a clip failed.

    Args:
        locations: video files, directories of videos, and directories of images.
        boxes: unnamed boxes that apply to every clip.
        file_marks: marks that apply to their `video`.
        templates: output paths that contain `{video}`.
        open_source: must be picklable.
        job_options: the other fields of `TrackingJob`. `workers` is the total of all clips.
    """
    inputs = find_inputs(locations, templates)
    validate_templates(templates, has_marks=bool(boxes or file_marks))
    if len(inputs) > 1 and not all(mark.video for mark in file_marks):
        raise InputError(f"--boxes needs a header with the column video, because there are {len(inputs)} clips")
    assigned_marks, unmatched = assign_marks(file_marks, list(inputs.values()))
    clips = [
        Clip(name, location, convert_to_marks([*boxes, *marks]), expand_paths(templates, name))
        for (name, location), marks in zip(inputs.items(), assigned_marks, strict=True)
    ]
    reject_shared_paths(clips)
    Tracker(job_options.get("model"), **job_options.get("tracker_options", {}))  # Reports an invalid setting once.
    if unmatched:
        log_message(f"--boxes has rows for videos that are not inputs: {', '.join(unmatched):.500}")

    worker_count = resolve_worker_count(job_options.get("workers"))
    process_count = min(worker_count, len(clips))
    job_options["workers"] = -(-worker_count // process_count)
    track_clip = partial(_track_clip, open_source=open_source, job_options=job_options)
    reports = {}
    with closing(_run_in_processes(track_clip, clips, process_count)) as outcomes:
        for clip, report in tqdm(outcomes, total=len(clips), unit=" clips", leave=False, disable=None):
            reports[clip.name] = report
            for message in report.messages:
                log_message(f"{clip.name}: {message}")
    rows = [_build_summary_row(clip, reports[clip.name]) for clip in clips]
    print(tabulate(rows, _SUMMARY_COLUMNS, "plain", floatfmt=".1f", disable_numparse=[0]), flush=True)
    if failed_names := [clip.name for clip in clips if reports[clip.name].status == "failed"]:
        raise InputError(f"{len(failed_names)} of {len(clips)} clips failed: {', '.join(failed_names):.200}")


def _run_in_processes(
    track_clip: Callable[[Clip], ClipReport], clips: Sequence[Clip], process_count: int
) -> Generator[tuple[Clip, ClipReport], None, None]:
    """Yields reports as clips finish. Each process has its own pool, because a crash fails all tasks of a pool."""
    queue = deque(clips)
    running: dict[Future[ClipReport], tuple[Clip, ProcessPoolExecutor]] = {}
    idle_pools: list[ProcessPoolExecutor] = []
    try:
        while queue or running:
            while queue and len(running) < process_count:
                clip, pool = (
                    queue.popleft(),
                    idle_pools.pop() if idle_pools else create_process_pool(1, _initialize_worker),
                )
                running[pool.submit(track_clip, clip)] = clip, pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                clip, pool = running.pop(future)
                try:
                    report = future.result()
                    idle_pools.append(pool)
                except BrokenProcessPool:
                    pool.shutdown()
                    report = ClipReport(messages=["its process died, perhaps out of memory: use fewer --workers"])
                yield clip, report
    except BaseException as error:
        for process in multiprocessing.active_children():
            process.terminate()  # Its clip resumes from the last checkpoint.
        error.add_note("Repeat the command to resume")
        raise
    finally:
        for pool in (*idle_pools, *(pool for _, pool in running.values())):
            pool.shutdown()


def _initialize_worker() -> None:
    silence_opencv()
    tqdm.set_lock(threading.RLock())  # Its default lock is a semaphore, which a terminated process would leak.


def _track_clip(clip: Clip, open_source: Callable[[Path], Source], job_options: Mapping[str, Any]) -> ClipReport:
    report, start_time = ClipReport(), time.monotonic()
    try:
        if not (clip.location.is_file() or clip.location.is_dir()):
            raise InputError(f"{clip.location} does not exist, or is not a file or a directory")
        if not clip.marks and job_options.get("marks_path"):
            raise InputError(f"--boxes has no row whose video is {clip.name!r}")
        with closing(open_source(clip.location)) as source:
            log = report.messages.append
            job = TrackingJob(source, clip.marks, clip.paths, **job_options, log=log, shows_progress=False)
            record = CompletionRecord(job) if clip.marks else None
            if record and job.resume is not False and (summary := record.load()):
                return ClipReport("skipped", summary)
            report.summary = job.run()
        if record and report.summary:
            record.save(report.summary)
        report.status = "done"
    except Exception as error:  # Not even a bug on one clip may stop the others.
        report.messages.append(describe_error(error))
    report.seconds = time.monotonic() - start_time
    return report


def _build_summary_row(clip: Clip, report: ClipReport) -> list[Any]:
    summary = report.summary
    counts = [summary.target_count, summary.frame_count, summary.lost_frame_count] if summary else [None] * 3
    output = clip.paths.track if clip.marks else clip.paths.first_frame
    return [
        clip.name,
        report.status,
        *counts,
        report.seconds,
        report.messages[-1] if report.status == "failed" else output,
    ]
