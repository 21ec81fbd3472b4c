"""A plot of each target's path, score, and either size and angle or measured motion."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.io.calibration import MeasurementConfig
from tftrack.io.sources.base import Frame
from tftrack.io.writers.base import MOTION_COLUMNS, OUTPUT_TAG, Meter, Poses, Writer

# The arguments of `savefig` that store the tag in each format.
_TAG_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": OUTPUT_TAG}},
    ".svg": {"metadata": {"Creator": OUTPUT_TAG}},
    ".pdf": {"metadata": {"Creator": OUTPUT_TAG}},
    ".jpg": {"pil_kwargs": {"comment": OUTPUT_TAG}},
}
PLOT_SUFFIXES = tuple(_TAG_OPTIONS)
MAX_SAMPLES = 4096  # Exceeds the plot's width in pixels. Longer runs are subsampled, to bound memory.
MAX_LEGEND_ENTRIES = 10  # The length of Matplotlib's color cycle.
_POSE_FIELDS = ("position_x", "position_y", "size", "angle")
_POSE_LABELS = {"size": "size, √area (px)", "angle": "angle (°, clockwise)"}
_MOTION_LABELS = {
    "position_x": "position x ({unit})",
    "position_y": "position y ({unit})",
    "velocity_x": "velocity x ({unit}/s)",
    "velocity_y": "velocity y ({unit}/s)",
    "speed": "speed ({unit}/s)",
    "acceleration": "acceleration ({unit}/s²)",
    "angular_velocity": "angular velocity\n(°/s, {rotation})",
    "distance": "distance ({unit})",
}


class PlotWriter(Writer):
    """Collects samples during the run, and draws them on `close`. A `meter` replaces size and angle by its columns."""

    def __init__(self, path: Path, names: Sequence[str], meter: Meter | None = None) -> None:
        super().__init__(path)
        self.partial_path.write_bytes(b"")  # An unwritable path must fail before the run.
        self._names = names
        self._meter = meter
        self._fields = ("time", "score", "lost", *(MOTION_COLUMNS if meter else _POSE_FIELDS))
        self._samples: list[np.ndarray] = []
        self._stride = 1
        self._frame_count = 0

    def _write_frame(self, frame: Frame, poses: Poses) -> None:
        for measured_frame in self._meter.update(frame, poses) if self._meter else [(frame, poses, ())]:
            self._add_sample(*measured_frame)

    def _add_sample(self, frame: Frame, poses: Poses, motions: Sequence[Sequence[float]]) -> None:
        if self._frame_count % self._stride == 0:
            sample = np.full((len(poses), len(self._fields)), np.nan)
            for index, pose in enumerate(poses):
                if pose is not None:
                    sample[index, :3] = frame.time, pose.score, pose.lost
                    if not pose.lost:
                        size = np.sqrt(abs(np.linalg.det(pose.affine[:, :2])))
                        sample[index, 3:] = motions[index] if motions else (*pose.affine[:, 2], size, pose.angle)
            self._samples.append(sample)
        self._frame_count += 1
        if len(self._samples) == MAX_SAMPLES:
            del self._samples[1::2]
            self._stride *= 2

    def close(self) -> None:
        from matplotlib.figure import Figure  # Takes half a second, which would delay the first result.

        for measured_frame in self._meter.flush() if self._meter else ():
            self._add_sample(*measured_frame)
        config = self._meter.config if self._meter else MeasurementConfig()
        layout: list[Any]
        if self._meter:
            labels, size = _MOTION_LABELS, (15, 9)
            layout = [["path", *MOTION_COLUMNS[index : index + 2]] for index in range(0, len(MOTION_COLUMNS), 2)]
            layout[-1][0] = "score"
        else:
            labels, size, layout = _POSE_LABELS, (12, 6), [["path", name] for name in (*_POSE_LABELS, "score")]
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.subplot_mosaic(layout)
        lines = []
        for values in np.reshape(self._samples, (-1, len(self._names), len(self._fields))).transpose(1, 2, 0):
            track = dict(zip(self._fields, values, strict=True))
            time, lost, x, y = track["time"], track["lost"], track["position_x"], track["position_y"]
            lines += axes["path"].plot(x, y)
            color = lines[-1].get_color()
            axes["path"].plot(x[lost == 0][:1], y[lost == 0][:1], "o", color=color)
            for name in (*labels, "score"):
                axes[name].plot(time, track[name], color=color)
            axes["score"].fill_between(time, 0, 1, where=lost == 1, color=color, alpha=0.15, linewidth=0)
        axes["path"].set(title="Path of the center (dot: start)", xlabel=f"x ({config.unit})")
        axes["path"].set(ylabel=f"y ({config.unit})")
        axes["path"].set_aspect("equal", "datalim")
        axes["path"].yaxis.set_inverted(not config.origin)
        axes["score"].set(ylabel="score (shaded: lost)", ylim=(0, 1.03))
        rotation = "counterclockwise" if config.origin else "clockwise"
        for name, label in labels.items():
            axes[name].set(ylabel=label.format(unit=config.unit, rotation=rotation))
            axes[name].sharex(axes["score"])
            if name in ("speed", "acceleration"):
                axes[name].set_ylim(0, 1.05 * axes[name].get_ylim()[1])  # Autoscaling would magnify the noise.
        for name in set(layout[-1]) - {"path"}:
            axes[name].set(xlabel="time (s)")
        if len(lines) <= MAX_LEGEND_ENTRIES:
            for text in axes["path"].legend(lines, self._names, title="target").get_texts():
                text.set_parse_math(False)  # Dollar signs in a name are not mathtext.
        suffix = self.path.suffix.lower()
        figure.savefig(self.partial_path, format=suffix[1:], **_TAG_OPTIONS[suffix])
