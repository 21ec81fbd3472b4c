"""Encodes the demo clip, and tracks it as `tftrack-track` would."""

import dataclasses
from contextlib import closing
from pathlib import Path

from tftrack.atomic import atomic_path
from tftrack.io.demo_clip import DemoClip
from tftrack.io.marks import Mark
from tftrack.io.sources import open_source
from tftrack.io.sources.base import DEFAULT_FPS
from tftrack.io.writers.encoder import Encoder
from tftrack.io.writers.paths import OutputPaths
from tftrack.pipeline.job import TrackingJob
from tftrack.pipeline.outputs import log_message
from tftrack.presets import locate_model
from tftrack.regions import polygon_to_box


def run_demo(clip: DemoClip, output_directory: Path, model: str | None, overwrite: bool) -> None:
    video_path = output_directory / "demo_clip.mp4"
    clip_paths = OutputPaths(render=video_path, overwrite=overwrite)
    paths = OutputPaths(
        track=output_directory / "demo_track.csv",
        render=output_directory / "demo_tracked.mp4",
        stabilize=output_directory / "demo_stabilized.mp4",
        plot=output_directory / "demo_plot.png",
        overwrite=overwrite,
    )
    # Reject invalid arguments before the clip is generated.
    locate_model(model)
    clip_paths.validate([], [])
    paths.validate([], [])
    with clip_paths.lock([]):
        with atomic_path(video_path) as path, closing(Encoder(path, video_path.suffix, DEFAULT_FPS)) as encoder:
            for index, image in enumerate(clip):
                encoder.write(image, index / DEFAULT_FPS)
        box = polygon_to_box(clip.polygons[0]).round()
        box_text = ",".join(f"{value:g}" for value in box)
        log_message(f"Tracking the card, as with: tftrack-track {video_path} --box={box_text}")
        # An unfinished demo is not worth resuming, and must not block one with other flags.
        paths = dataclasses.replace(paths, overwrite=True)
        TrackingJob(open_source(video_path), [Mark("card", box)], paths, model=model, resume=False).run()
