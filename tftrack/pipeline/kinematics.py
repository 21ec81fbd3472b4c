"""Converts poses to positions and their derivatives as frames arrive, in memory that the smoothing window bounds."""

import cmath
import dataclasses
import math
from collections import deque
from collections.abc import Container, Sequence

import numpy as np

from tftrack.io.calibration import MeasurementConfig, project_points
from tftrack.io.sources.base import EMPTY_IMAGE, Frame
from tftrack.io.writers.base import MOTION_COLUMNS, MeasuredFrame, Poses
from tftrack.pipeline.smoothing import MAX_WINDOW, MIN_SAMPLE_COUNT, Fit, fit_adaptive_window, fit_window

# The residuals up to which the adaptive window stays at its full width.
POSITION_TOLERANCE = 0.01  # As a fraction of the target's diagonal.
ANGLE_TOLERANCE = math.radians(2)
_EMPTY_MOTION = (math.nan,) * len(MOTION_COLUMNS)


class MotionMeter:
    """Measures each target's `MOTION_COLUMNS`. Implements `tftrack.io.writers.base.Meter`.

    Args:
        corrections: for each target, the indices of the frames in which a mark moves it.
        pixel_aspect_ratio: a pixel's displayed width over its height.
    """

    def __init__(
        self, config: MeasurementConfig, corrections: Sequence[Container[int]], pixel_aspect_ratio: float = 1.0
    ) -> None:
        self.config = config
        self._corrections = corrections
        self._homography = config.compute_homography(pixel_aspect_ratio)
        self._targets = [_TargetMeter(config.smooth) for _ in corrections]
        self._pending_frames: deque[tuple[Frame, Poses]] = deque()

    def update(self, frame: Frame, poses: Poses) -> list[MeasuredFrame]:
        self._pending_frames.append((dataclasses.replace(frame, pixels=EMPTY_IMAGE), poses))
        for target, pose, corrections in zip(self._targets, poses, self._corrections, strict=True):
            corners = np.full((4, 2), np.nan)
            if pose is not None and not pose.lost:
                # Rounded as in a track file, so that measuring that file gives the same values.
                pixels = np.array([round(value, 2) for value in pose.polygon.ravel().tolist()])
                corners = project_points(self._homography, pixels.reshape(4, 2))
            target.add_sample(round(frame.time, 6), corners @ (1, 1j), frame.index in corrections)
        return self._pop_frames()

    def flush(self) -> list[MeasuredFrame]:
        for target in self._targets:
            target.end_segment()
        return self._pop_frames()

    def _pop_frames(self) -> list[MeasuredFrame]:
        return [
            MeasuredFrame(*self._pending_frames.popleft(), [target.motions.popleft() for target in self._targets])
            for _ in range(min(len(target.motions) for target in self._targets))
        ]


class _TargetMeter:
    """Smooths each segment of one track separately. A lost frame or a correction ends a segment.

    Attributes:
        motions: the finished rows, one per added sample, which the caller removes.
    """

    def __init__(self, smooth: float | None) -> None:
        self.motions: deque[tuple[float, ...]] = deque()
        self._smooth = smooth
        self._window = MAX_WINDOW if smooth is None else smooth
        self._samples = np.empty((0, 5))  # The segment's recent rows of time, x, y, unwrapped angle and diagonal.
        self._next_index = 0  # Of the first sample that is not yet in `motions`.
        self._starts_with_correction = False
        self._last_position: complex | None = None
        self._distance = 0.0

    def add_sample(self, time: float, corners: np.ndarray, is_correction: bool) -> None:
        """Adds (4,) corners as complex numbers x + iy, which are NaN if the target has no position."""
        position = corners.mean()
        if cmath.isnan(position) or is_correction or (len(self._samples) and time <= self._samples[-1, 0]):
            self.end_segment()
        if cmath.isnan(position):
            self.motions.append(_EMPTY_MOTION)
            return
        angle = cmath.phase(corners[1] - corners[0] + corners[2] - corners[3])
        if len(self._samples):
            angle += math.tau * round((self._samples[-1, 3] - angle) / math.tau)
        else:
            self._starts_with_correction = is_correction
        sample = time, position.real, position.imag, angle, abs(corners[2] - corners[0])
        self._samples = np.concatenate([self._samples, [sample]])
        # At either end of a segment, the whole window lies on one side of its sample.
        times = self._samples[:, 0]
        while self._next_index + MIN_SAMPLE_COUNT < len(times) and times[self._next_index] + self._window < time:
            self._measure_next_sample()
        window_start = int(np.searchsorted(times, times[self._next_index] - self._window))
        expired_count = max(0, min(window_start - 1, self._next_index - MIN_SAMPLE_COUNT))
        self._samples, self._next_index = self._samples[expired_count:], self._next_index - expired_count

    def end_segment(self) -> None:
        while self._next_index < len(self._samples):
            self._measure_next_sample()
        self._samples, self._next_index, self._last_position = self._samples[:0], 0, None

    def _measure_next_sample(self) -> None:
        time, x, y, _, diagonal = self._samples[self._next_index].tolist()
        position = self._fit_signal(self._samples[:, 1:3] @ (1, 1j), time, POSITION_TOLERANCE * diagonal)
        angular_velocity = math.degrees(
            self._fit_signal(self._samples[:, 3], time, ANGLE_TOLERANCE).first_derivative.real
        )
        velocity = position.first_derivative
        derivatives = velocity.real, velocity.imag, abs(velocity), abs(position.second_derivative), angular_velocity
        if cmath.isnan(velocity) or (self._last_position is None and self._starts_with_correction):
            derivatives = (math.nan,) * 5
        if self._last_position is not None:
            self._distance += abs(position.value - self._last_position)
        self.motions.append((x, y, *derivatives, self._distance))
        self._last_position = position.value
        self._next_index += 1

    def _fit_signal(self, values: np.ndarray, time: float, tolerance: float) -> Fit:
        if self._smooth is None:
            return fit_adaptive_window(self._samples[:, 0], values, time, tolerance)
        return fit_window(self._samples[:, 0], values, time, self._smooth)
