"""`MotionMeter` on polygons whose motion is known analytically."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from tftrack.io.calibration import MeasurementConfig
from tftrack.io.sources.base import Frame
from tftrack.io.writers.base import MOTION_COLUMNS
from tftrack.pipeline.kinematics import MotionMeter

CORNERS = 20 * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
DERIVATIVES = MOTION_COLUMNS[2:7]


def create_pose(position, angle=0.0, lost=False):
    corners = position + CORNERS * np.exp(1j * np.radians(angle))
    return SimpleNamespace(polygon=np.column_stack([corners.real, corners.imag]), lost=lost)


def measure_positions(times, positions, angles=0, lost_frames=(), corrections=(), **options):
    """Measures complex `positions`, and returns the columns by name."""
    meter, results = MotionMeter(MeasurementConfig(**options), [corrections]), []
    for index, (time, position, angle) in enumerate(np.broadcast(times, positions, angles)):
        results += meter.update(Frame(index, time, None), [create_pose(position, angle, index in lost_frames)])
    return dict(zip(MOTION_COLUMNS, np.array([result.motions[0] for result in results + meter.flush()]).T, strict=True))


def create_noise(count, deviation):
    return np.random.default_rng(0).normal(0, deviation, (count, 2)) @ (1, 1j)


@pytest.mark.parametrize("smooth", [None, 0, 0.3, 100])
@pytest.mark.parametrize("frame_count", [3, 6, 40])
def test_meter_is_exact_for_constant_acceleration_at_irregular_times(frame_count, smooth):
    times = np.cumsum(np.random.default_rng(0).choice([0.02, 0.04, 0.3], frame_count, p=[0.5, 0.4, 0.1]))
    motion = measure_positions(times, 300 * times + 1000j * times**2, 500 * times, origin=(0, 0), smooth=smooth)
    np.testing.assert_allclose(motion["position_y"], -1000 * times**2, atol=0.01)
    np.testing.assert_allclose(motion["velocity_x"], 300, atol=0.5)
    np.testing.assert_allclose(motion["velocity_y"], -2000 * times, atol=0.5)
    np.testing.assert_allclose(motion["speed"], np.hypot(300, 2000 * times), atol=0.5)
    np.testing.assert_allclose(motion["acceleration"], 2000, rtol=0.01)
    np.testing.assert_allclose(motion["angular_velocity"], -500, rtol=0.01)


@pytest.mark.parametrize("fps, frequency", [(1 / 60, 0.0005), (30, 1), (30, 2), (240, 5), (1000, 20)])
def test_meter_default_window_keeps_amplitude_and_phase(fps, frequency):
    times, rate = np.arange(120) / fps, 2 * np.pi * frequency
    positions = 100 * np.exp(1j * rate * times)
    motion = measure_positions(times, positions + create_noise(120, 0.1))
    errors = np.abs((motion["velocity_x"] + 1j * motion["velocity_y"]) / (1j * rate * positions) - 1)
    assert np.median(errors) < 0.015
    assert errors[2:-2].max() < 0.04
    assert errors.max() < 0.08  # At the first and last frame, the window is one-sided.
    assert motion["distance"][-1] == pytest.approx(100 * rate * times[-1], rel=0.01)


def test_meter_default_window_averages_noise_in_slow_motion():
    times = np.arange(200) / 240
    motion = measure_positions(times, 1250j * times**2 + create_noise(200, 0.5))
    np.testing.assert_allclose(motion["acceleration"], 2500, rtol=0.1)  # Finite differences are off by 70,000.


def test_meter_distance_excludes_most_noise():
    noise = create_noise(90, 0.3)
    assert measure_positions(np.arange(90) / 30, noise)["distance"][-1] < np.abs(np.diff(noise)).sum() / 3


def test_meter_does_not_differentiate_across_lost_frames_or_corrections():
    indices = np.arange(40)
    jumps = 500 * ((indices > 12) + 1j * (indices >= 25))
    motion = measure_positions(indices / 10, 3 * indices + jumps, 90 * (indices >= 25), {10, 12}, {25})
    for column, values in motion.items():
        assert np.flatnonzero(np.isnan(values)).tolist() == ([10, 11, 12, 25] if column in DERIVATIVES else [10, 12])
    assert np.nanmax(np.abs([motion["speed"] - 30, motion["acceleration"], motion["angular_velocity"]])) < 1e-6
    assert motion["distance"][-1] == pytest.approx(3 * (9 + 11 + 14))


def test_meter_has_no_acceleration_for_two_frames():
    motion = measure_positions([0, 0.5], [0, 10])
    assert motion["speed"] == pytest.approx([20, 20])
    assert np.isnan(motion["acceleration"]).all()


def test_meter_holds_one_window_and_no_images():
    meter, indices = MotionMeter(MeasurementConfig(), [(), ()]), []
    for index in range(60):
        image = np.zeros((1, 1, 3))
        results = meter.update(Frame(index, index / 30, image), [create_pose(index), None])
        indices += [result.frame.index for result in results]
        image_reference = weakref.ref(image)
        del image
        assert image_reference() is None
        assert len(indices) >= index - 13
    assert indices + [result.frame.index for result in meter.flush()] == list(range(60))
