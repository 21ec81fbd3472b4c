"""Measurements of tracked video with known physics, and `tftrack.measure` on the resulting files."""

import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from motion_scenes import (
    FRONTAL_VIEW,
    GRAVITY,
    OBLIQUE_VIEW,
    PIVOT,
    apply_view,
    compute_polygons,
    simulate_pendulum,
    simulate_projectile,
    write_video,
)

import tftrack
from tftrack.errors import InputError
from tftrack.io.calibration import MeasurementConfig, parse_measurement
from tftrack.io.marks import Mark
from tftrack.io.sources import open_source
from tftrack.io.writers.base import MOTION_COLUMNS
from tftrack.io.writers.paths import OutputPaths
from tftrack.io.writers.text import COLUMNS
from tftrack.pipeline.job import TrackingJob

RULER = [apply_view(FRONTAL_VIEW, [[0, 0], [1, 0]]), "1m"]
RECTANGLE = [apply_view(OBLIQUE_VIEW, [[0, 1], [1.5, 1], [1.5, 0], [0, 0]]), "1.5m", "100cm"]
VARIABLE_TIMES = np.concatenate([[0], np.cumsum(np.resize([1 / 30, 1 / 60, 1 / 24, 1 / 40, 1 / 20], 27))])
FLAGS = {"calibrate": "15,355,265,355,1m", "origin": "15,355"}


def read_columns(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([float(row[name] or "nan") for row in rows]) for name in rows[0] if name != "target"}


def track_scene(directory, times, simulate, view, calibrate, origin, playback_speed=1):
    """Tracks a generated video, and returns the track's columns."""
    polygons = compute_polygons(*simulate(times), view)
    write_video(directory / "clip.mp4", times / playback_speed, polygons)
    measurement = parse_measurement(calibrate, apply_view(view, origin), False, None)
    source = open_source(directory / "clip.mp4", None if playback_speed == 1 else 1 / times[1])
    TrackingJob(source, [Mark("card", polygons[0])], OutputPaths(directory / "t.csv", measurement=measurement)).run()
    return read_columns(directory / "t.csv")


@pytest.mark.parametrize(
    "times, view, calibrate, playback_speed",
    [
        pytest.param(np.arange(28) / 30, FRONTAL_VIEW, RULER, 1, id="30_fps"),
        pytest.param(np.arange(108) / 120, FRONTAL_VIEW, RULER, 0.25, id="slow_motion"),
        pytest.param(VARIABLE_TIMES, OBLIQUE_VIEW, RECTANGLE, 1, id="variable_rate_oblique"),
    ],
)
def test_projectile_gives_gravity(times, view, calibrate, playback_speed, tmp_path):
    motion = track_scene(tmp_path, times, simulate_projectile, view, calibrate, (0, 0), playback_speed)
    assert motion["acceleration"].mean() == pytest.approx(GRAVITY, rel=0.01)
    np.testing.assert_allclose(motion["acceleration"], GRAVITY, rtol=0.05)
    np.testing.assert_allclose(motion["velocity_x"], 1.5, atol=0.04)
    np.testing.assert_allclose(motion["velocity_y"], 4.4 - GRAVITY * times, atol=0.04)
    positions = np.column_stack([motion["position_x"], motion["position_y"]])
    np.testing.assert_allclose(positions, simulate_projectile(times)[0], atol=0.003)
    assert motion["angular_velocity"].mean() == pytest.approx(90, rel=0.03)


def test_pendulum_gives_gravity(tmp_path):
    times = np.arange(45) / 30
    motion = track_scene(tmp_path, times, simulate_pendulum, FRONTAL_VIEW, RULER, PIVOT)
    # By conservation of energy, v² / 2 = -g y + constant.
    slope, _ = np.polyfit(motion["position_y"], motion["speed"] ** 2 / 2, 1)
    assert -slope == pytest.approx(GRAVITY, rel=0.01)
    angular_velocity = np.degrees(np.gradient(simulate_pendulum(times)[1], times))
    assert np.polyfit(angular_velocity, motion["angular_velocity"], 1)[0] == pytest.approx(1, abs=0.03)


@pytest.fixture(scope="module")
def track_path(tmp_path_factory):
    """The command's measured track of two targets. One is corrected in frame 12, and the other starts in frame 3."""
    directory, times = tmp_path_factory.mktemp("track"), np.arange(20) / 30
    polygons = compute_polygons(*simulate_projectile(times))
    write_video(directory / "clip.mp4", times, polygons)
    marks = [("=card", 0, 0), ("=card", 12, 3), ("late", 3, 0)]
    rows = [",".join(map(str, [name, index, *polygons[index].ravel() + offset])) for name, index, offset in marks]
    (directory / "boxes.csv").write_text("\n".join(rows))
    flags = ["--boxes=boxes.csv", "--output=t.csv", *(f"--{name}={value}" for name, value in FLAGS.items())]
    subprocess.run([sys.executable, "-m", "tftrack.cli.track", "clip.mp4", *flags], cwd=directory, check=True)
    return directory / "t.csv"


def edit_track(track_path, path, edit_rows, delimiter=",", encoding="utf-8"):
    """Saves `edit_rows(rows)` at `path`. Rows are dicts, without the measurements."""
    with track_path.open() as file:
        rows = edit_rows([{name: row[name] for name in COLUMNS} for row in csv.DictReader(file)])
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def round_column(name):
    return lambda rows: [row | {name: f"{float(row[name]):.2f}"} for row in rows]


def test_command_appends_columns_and_skips_correction(track_path):
    assert track_path.read_text().splitlines()[0].split(",") == [*COLUMNS, *MOTION_COLUMNS]
    motion = read_columns(track_path)
    assert motion["frame"][np.isnan(motion["speed"])].tolist() == [12]
    np.testing.assert_allclose(motion["velocity_x"][motion["frame"] != 12], 1.5, atol=0.05)


def test_measure_reproduces_command(track_path, tmp_path):
    plain_path = edit_track(track_path, tmp_path / "plain.csv", list)
    motion = tftrack.measure(plain_path, **FLAGS, output=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == track_path.read_text()
    assert set(motion.pop("target")) == {"=card", "late"}
    expected = read_columns(track_path)
    for name, values in motion.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-6)


def test_measure_reads_track_saved_by_spreadsheet(track_path, tmp_path):
    def localize_rows(rows):
        symbols = str.maketrans(".-", ",\N{MINUS SIGN}")
        cells = [{name: re.sub(r"\.0*$", "", cell).translate(symbols) for name, cell in row.items()} for row in rows]
        return sorted(cells, key=lambda row: (row["target"], row["score"]))

    path = edit_track(track_path, tmp_path / "saved.csv", localize_rows, ";", "utf-16")
    np.testing.assert_equal(tftrack.measure(path, **FLAGS), tftrack.measure(track_path, **FLAGS))


def test_measure_treats_deleted_rows_as_lost(track_path, tmp_path):
    lost_path, deleted_path = tmp_path / "lost.csv", tmp_path / "deleted.csv"
    edit_track(track_path, lost_path, lambda rows: [row | {"lost": row["frame"] == "7"} for row in rows])
    edit_track(track_path, deleted_path, lambda rows: [row for row in rows if row["frame"] != "7"])
    motion = tftrack.measure(lost_path)
    is_lost = motion["frame"] == 7
    assert np.isnan(motion["position_x"][is_lost]).all()
    np.testing.assert_equal(tftrack.measure(deleted_path), {name: values[~is_lost] for name, values in motion.items()})


@pytest.mark.parametrize(
    "column, message, options",
    [("time", "times rounded", {"fps": 30}), ("score", "scores rounded", {"corrections": {"=card": [12]}})],
)
def test_measure_needs_option_for_rounded_column(column, message, options, track_path, tmp_path):
    path = edit_track(track_path, tmp_path / "rounded.csv", round_column(column))
    with pytest.raises(InputError, match=message):
        tftrack.measure(path)
    np.testing.assert_allclose(tftrack.measure(path, **options)["speed"], tftrack.measure(track_path)["speed"])


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("1,2,30,40\n", {}, "header with the column frame"),
        ("frame,x,y,w,h\n0,1,2,30,40\n", {}, "no column time: pass fps"),
        ("frame,x,y,w,h\n0,1,2,30,40\n", {"fps": 0}, "fps must be positive"),
        ("frame,x,y,w,h\n0,1,2,30,40\n0,1,2,30,40\n", {"fps": 1}, "line 3: .* second row for frame 0"),
        ("frame,time,x,y,w,h\n0,1,1,2,30,40\n1,1,1,2,30,40\n", {}, "line 3: time must increase"),
        ("frame,x,y,w,h\n0,1,2,30,40\n", {"fps": 1, "corrections": {"a": [0]}}, "corrections must name targets"),
    ],
)
def test_measure_rejects_invalid_input(text, options, message, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        tftrack.measure(tmp_path / "t.csv", **options)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_measure_replaces_only_its_own_output(name, track_path, tmp_path):
    for _ in range(2):
        tftrack.measure(track_path, output=tmp_path / name)
    if name.endswith("jsonl"):
        speeds = [json.loads(line)["speed"] for line in (tmp_path / name).read_text().splitlines()]
        assert speeds.count(None) == 1
    (tmp_path / name).write_text("notes")
    with pytest.raises(InputError, match="not recognized"):
        tftrack.measure(track_path, output=tmp_path / name)
    with pytest.raises(InputError, match="is an input"):
        tftrack.measure(track_path, output=track_path, overwrite=True)


def test_measure_plots_with_units(track_path, tmp_path):
    tftrack.measure(track_path, **FLAGS, plot=tmp_path / "plot.svg")
    svg = (tmp_path / "plot.svg").read_text()
    assert [label for label in ("y (m)", "speed (m/s)", "(m/s²)", "counterclockwise") if label not in svg] == []


def test_measurement_rejects_format_without_columns():
    with pytest.raises(InputError, match="--format=mot has no columns"):
        OutputPaths(text_format="mot", measurement=MeasurementConfig())
