"""Tracks targets through a whole video. Nothing here imports TensorFlow.

`run.TrackingRun` yields each frame's results. `track.track` exposes it to Python, and `job.TrackingJob` writes it to
files for `tftrack-track`. `batch.run_batch` runs one job per clip.
"""
