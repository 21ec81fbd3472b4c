import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import tftrack
from tftrack import InputError
from tftrack.configs import AGRCNNTracking, SiameseTracking
from tftrack.io.demo_clip import DemoClip
from tftrack.regions import polygon_to_box

CLIP = DemoClip(width=480, height=270)


@pytest.fixture(scope="module")
def frames():
    return list(CLIP)


@pytest.fixture(scope="module")
def tracker():
    return tftrack.Tracker()


def track_frames(tracker, frames):
    return [tracker.init(frames[0], CLIP.polygons[0]), *map(tracker.update, frames[1:])]


def compute_iou(first, second):
    first, second = shapely.polygons(first), shapely.polygons(second)
    return shapely.area(shapely.intersection(first, second)) / shapely.area(shapely.union(first, second))


def test_tracker_follows_full_rotation(tracker, frames):
    results = track_frames(tracker, frames)
    assert compute_iou([result.polygon for result in results], CLIP.polygons).mean() > 0.8
    angles = np.degrees(np.unwrap(np.arctan2(CLIP.affines[:, 1, 0], CLIP.affines[:, 0, 0])))
    assert angles[-1] > 350
    assert np.abs([result.angle for result in results] - angles).max() < 20
    assert not any(result.lost for result in results)


def test_tracker_reports_lost_target_and_redetects_it(tracker, frames):
    last = track_frames(tracker, frames[:5])[-1]
    empty = np.tile(frames[0][:, 240:], (1, 2, 1))
    for _ in range(3):
        result = tracker.update(empty)
        assert result.lost
        np.testing.assert_array_equal(result.polygon, last.polygon)
    for _ in range(6):
        result = tracker.update(np.roll(frames[4], (60, 280), (0, 1)))
    assert not result.lost
    assert compute_iou(result.polygon, CLIP.polygons[4] + (280, 60)) > 0.7


def test_tracker_redetects_small_target_across_large_frame(frames):
    before, after = np.full((2, 1080, 1920, 3), 110, np.uint8)
    before[:270, :480] = after[780:1050, 1400:1880] = frames[0]
    tracker = tftrack.Tracker()
    track_frames(tracker, [before] * 3)
    result = [tracker.update(after) for _ in range(15)][-1]
    assert not result.lost
    assert compute_iou(result.polygon, CLIP.polygons[0] + (1400, 780)) > 0.7


def test_tracker_reports_blank_wall_as_lost(tracker):
    first, *others = np.random.default_rng(0).normal(150, 2, (6, 240, 360, 3)).astype(np.uint8)
    tracker.init(first, (100, 100, 60, 40))
    for result in map(tracker.update, others):
        assert result.lost
        np.testing.assert_allclose(result.box, (100, 100, 60, 40), atol=0.01)


def test_trackers_share_interpreter(frames, monkeypatch):
    tracker = tftrack.Tracker()
    monkeypatch.setattr("tftrack.tracking.litert.Interpreter", None)  # Creating another one would raise.
    expected = track_frames(tracker, frames[:2])[-1]
    for other in (tracker.spawn(), tftrack.Tracker()):
        np.testing.assert_array_equal(track_frames(other, frames[:2])[-1].affine, expected.affine)


@pytest.mark.parametrize(("settings", "switches"), [({}, False), ({"distractor_scan_interval": 0}, True)])
def test_redetection_rejects_known_distractor(frames, settings, switches):
    x, y, w, h = polygon_to_box(CLIP.polygons[0]).astype(int)
    scene = np.tile(frames[0][:, 240:], (1, 2, 1))
    distractor_only, both = scene.copy(), scene.copy()
    for image, left in ((distractor_only, 300), (both, 300), (both, 100)):
        image[100 : 100 + h, left : left + w] = frames[0][y : y + h, x : x + w]
    tracker = tftrack.Tracker(settings=settings)
    tracker.init(both, (100, 100, w, h))
    for _ in range(30):
        tracker.update(both)
    assert any(not tracker.update(distractor_only).lost for _ in range(15)) == switches
    if not switches:
        assert abs(tracker.update(both).box[0] - 100) < 10


@pytest.mark.parametrize("options", [{"search": False}, {"region": (0, 0, 160, 270)}])
def test_search_can_be_disabled_or_restricted(frames, options):
    tracker = tftrack.Tracker(**options)
    track_frames(tracker, frames[:2])
    assert all(tracker.update(np.roll(frames[1], 300, 1)).lost for _ in range(6))


def test_bgr_frames_give_same_track(tracker, frames):
    results = track_frames(tftrack.Tracker(bgr=True), [frame[..., ::-1].copy() for frame in frames[:10]])
    np.testing.assert_allclose(results[-1].affine, track_frames(tracker, frames[:10])[-1].affine, atol=1e-3)


def test_tracker_resumes_from_state(tracker, frames):
    track_frames(tracker, frames[:10])
    other = tracker.spawn()
    other.state = tracker.state
    np.testing.assert_array_equal(other.update(frames[10]).affine, tracker.update(frames[10]).affine)


def test_state_of_other_model_is_rejected(tracker, frames):
    tracker.init(frames[0], CLIP.polygons[0])
    state = tracker.state
    with pytest.raises(InputError, match="does not belong to this model .it has no entry 'kernel_"):
        tftrack.Tracker("igtrack_mobile").state = state
    for name, value, message in (
        ("box", np.zeros(4), r"'box' must have shape \(1, 4\), got \(4,\)"),
        ("score", [np.nan], "'score' is not finite"),
        ("weights_id", state["weights_id"] + 1, "other weights"),
    ):
        with pytest.raises(InputError, match=message):
            tracker.state = state | {name: value}


def test_set_pose_moves_target_and_keeps_appearance(tracker, frames):
    moved_frame = np.roll(frames[0], (60, 280), (0, 1))
    pose = tracker.init(moved_frame, CLIP.polygons[0] + (280, 60))
    expected = tracker.update(moved_frame)
    tracker.init(frames[0], CLIP.polygons[0])
    tracker.set_pose(pose)
    np.testing.assert_allclose(tracker.update(moved_frame).polygon, expected.polygon, atol=0.5)


def test_set_pose_resets_size_statistics(tracker, frames):
    pose = tracker.init(frames[0], (50, 50, 10, 40))
    tracker.init(frames[0], (100, 100, 80, 80))
    tracker.set_pose(pose)
    np.testing.assert_allclose(tracker.state["mean_size"], [(10, 40)], rtol=1e-5)
    np.testing.assert_allclose(tracker.state["confident_log_size"], [np.log(20)], rtol=1e-5)


def test_quantized_selects_graph(frames):
    int8, float32 = (tftrack.Tracker(quantized=quantized) for quantized in (True, False))
    assert int8.spawn().quantized and not float32.quantized
    assert track_frames(int8, frames[:2])[-1].score != track_frames(float32, frames[:2])[-1].score
    assert not tftrack.Tracker("igtrack_mobile", quantized=True).quantized


def track_static_scene(frames, **settings):
    tracker = tftrack.Tracker(settings={"distractor_scan_interval": 0, **settings})
    track_frames(tracker, frames[:1] * 4)
    return tracker


def test_small_crop_pass_matches_full_pass_on_static_target(frames):
    small, full = track_static_scene(frames), track_static_scene(frames, enable_small_crop=False)
    assert small.state["use_small_crop"] == 1 and full.state["use_small_crop"] == 0
    assert compute_iou(small.update(frames[0]).polygon, full.update(frames[0]).polygon) > 0.95
    assert not np.array_equal(small.state["memory_keys"], full.state["memory_keys"])


def test_failed_small_crop_pass_is_discarded(frames):
    shift = round(0.9 * np.ptp(CLIP.polygons[0][:, 1]))
    small, full = track_static_scene(frames), track_static_scene(frames)
    full.state = full.state | {"use_small_crop": [0]}
    result, _ = (tracker.update(np.roll(frames[0], shift, 0)) for tracker in (small, full))
    assert compute_iou(result.polygon, CLIP.polygons[0] + (0, shift)) > 0.7
    np.testing.assert_equal(small.state, full.state)


def test_tracker_errors_name_cause(tracker, frames):
    with pytest.raises(InputError, match="before init"):
        tracker.spawn().update(frames[0])
    with pytest.raises(InputError, match="neither a preset"):
        tftrack.Tracker("no_such_model")
    with pytest.raises(InputError, match="'speed' is not a setting"):
        tftrack.Tracker(settings={"speed": 1})
    with pytest.raises(InputError, match="scale_rate must be from 0 to 1, got 50"):
        tftrack.Tracker(settings={"scale_rate": 50})
    tracker.init(frames[0], polygon_to_box(CLIP.polygons[0]))
    with pytest.raises(InputError, match="the first was 480x270"):
        tracker.update(frames[1][:100])


def make_settings_strategy(config_class):
    """Draws the default or a bound of the valid range for each setting. Three crops keep the test fast."""
    strategies = {
        field.name: st.booleans()
        if field.type is bool
        else st.sampled_from([field.default, field.metadata["minimum"], field.metadata["maximum"]])
        for field in dataclasses.fields(config_class)
    }
    return st.fixed_dictionaries(strategies | {"max_redetection_crops": st.integers(0, 3)})


@pytest.mark.parametrize(
    ("preset", "config_class"), [("agrcnn_mobile", AGRCNNTracking), ("igtrack_mobile", SiameseTracking)]
)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    size=st.tuples(st.integers(8, 400), st.integers(8, 400)),
    center=st.tuples(st.floats(0.1, 0.9), st.floats(0.1, 0.9)),
    relative_size=st.tuples(st.floats(0, 2), st.floats(0, 2)),
    contrast=st.sampled_from([1, 8, 256]),
    data=st.data(),
)
def test_tracker_output_is_valid_for_any_frame_box_and_setting(
    preset, config_class, size, center, relative_size, contrast, data
):
    tracker = tftrack.Tracker(preset, settings=data.draw(make_settings_strategy(config_class)))
    noise = np.random.default_rng(0).integers(0, contrast, (8, *size[::-1], 3), np.uint8)
    sides = np.multiply(relative_size, size) + 1.5
    tracker.init(noise[0], (*(np.multiply(center, size) - sides / 2), *sides))
    for frame in noise:
        result = tracker.update(frame)
        assert np.isfinite([*result.affine.ravel(), *result.box, result.angle]).all()
        assert np.linalg.det(result.affine[:, :2]) > 0
        assert result.box[2:].min() > 0
        assert 0 <= result.score <= 1


def test_tracking_imports_no_tensorflow_or_av_and_prints_nothing():
    program = """
import sys, numpy, tftrack
tracker, frame = tftrack.Tracker(), numpy.zeros((50, 50, 3), "uint8")
tracker.init(frame, (5, 5, 20, 20)), tracker.update(frame)
print([name for name in ("tensorflow", "keras", "av") if name in sys.modules])
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (run.stdout, run.stderr) == ("[]\n", "")
