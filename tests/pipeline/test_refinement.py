import copy
import io
import pickle

import cv2
import numpy as np
import pytest

from tftrack.errors import InputError
from tftrack.pipeline.refinement import MODES, TRANSITION_FRAMES, Refiner
from tftrack.regions import UNIT_CORNERS, box_to_polygon, polygon_to_affine, polygon_to_box
from tftrack.tracking.result import Result

RECTANGLE = box_to_polygon((60, 50, 80, 60))
QUADRILATERAL = RECTANGLE + np.array([[4.3, 6.1], [-2.2, 0.4], [3.6, -1.5], [0.7, -5.2]])


def make_texture(seed):
    values = np.random.default_rng(seed).integers(0, 256, (12, 16), np.uint8)
    return cv2.resize(values, (160, 120), interpolation=cv2.INTER_CUBIC)


TEXTURE = make_texture(0)


def render_frame(polygon, texture=TEXTURE, size=(200, 160)):
    corners = (UNIT_CORNERS + 0.5) * texture.shape[::-1]
    homography = cv2.getPerspectiveTransform(np.float32(corners - 0.5), np.float32(polygon - 0.5))
    return cv2.warpPerspective(texture, homography, size, borderValue=90)


def make_result(polygon, angle=0.0, lost=False):
    return Result(polygon_to_affine(polygon), polygon_to_box(polygon), angle, 0.9, lost)


def rotate_polygon(polygon, degrees, scale=1.0):
    return cv2.transform(polygon[None], cv2.getRotationMatrix2D(polygon.mean(0), -degrees, scale))[0]


def start_refiner(mode, polygon=RECTANGLE, **render_options):
    refiner = Refiner(mode)
    refiner.init(render_frame(polygon, **render_options), polygon, make_result(polygon))
    return refiner


@pytest.mark.parametrize("mode", MODES)
def test_init_returns_exact_corners_and_keeps_unwrapped_angle(mode):
    refiner, frame = start_refiner(mode), render_frame(QUADRILATERAL, make_texture(1))
    result = refiner.init(frame, QUADRILATERAL, make_result(QUADRILATERAL, angle=720.0))
    np.testing.assert_array_equal(result.polygon, QUADRILATERAL)
    result = refiner.update(frame, make_result(QUADRILATERAL + 2))
    np.testing.assert_allclose(result.polygon, QUADRILATERAL, atol=0.05)
    assert result.angle == pytest.approx(720, abs=0.05)


@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_planar_recovers_perspective_under_uneven_light(channel_count):
    frame = (render_frame(QUADRILATERAL) * np.linspace(0.2, 1, 200)).astype(np.uint8)
    result = start_refiner("planar").update(np.dstack([frame] * channel_count), make_result(QUADRILATERAL + 3))
    np.testing.assert_allclose(result.polygon, QUADRILATERAL, atol=0.2)
    np.testing.assert_allclose(result.center, result.polygon.mean(0))
    np.testing.assert_allclose(result.box, polygon_to_box(result.polygon))
    assert (result.score, result.lost) == (0.9, False)


def test_planar_init_returns_bounding_box_like_update():
    result = Refiner("planar").init(render_frame(QUADRILATERAL), QUADRILATERAL, make_result(RECTANGLE))
    np.testing.assert_allclose(result.box, polygon_to_box(QUADRILATERAL))


def test_planar_ignores_partial_occlusion():
    frame = render_frame(QUADRILATERAL)
    frame[:, 90:110] = render_frame(RECTANGLE, make_texture(1))[:, 90:110]
    result = start_refiner("planar").update(frame, make_result(QUADRILATERAL + 1))
    np.testing.assert_allclose(result.polygon, QUADRILATERAL, atol=0.5)


@pytest.mark.parametrize(("marked_x", "x"), [(0, -80), (-80, 0)])
def test_planar_aligns_target_partly_outside_frame(marked_x, x):
    refiner, expected = start_refiner("planar", RECTANGLE + np.array([marked_x, 0])), RECTANGLE + np.array([x, 0.4])
    np.testing.assert_allclose(
        refiner.update(render_frame(expected), make_result(expected + 2)).polygon, expected, atol=0.5
    )


def test_planar_aligns_decimated_large_target():
    refiner, expected = start_refiner("planar", 11 * RECTANGLE, size=(1701, 1401)), 11 * QUADRILATERAL
    result = refiner.update(render_frame(expected, size=(1701, 1401)), make_result(expected + 20))
    np.testing.assert_allclose(result.polygon, expected, atol=0.5)


def test_rigid_unwraps_angle_and_keeps_marked_size():
    refiner = start_refiner("rigid")
    for angle in range(20, 420, 20):
        polygon = rotate_polygon(RECTANGLE + angle / 70, angle, scale=1.05)
        result = refiner.update(render_frame(polygon), make_result(rotate_polygon(polygon, 4) + 2))
        np.testing.assert_allclose(result.polygon, rotate_polygon(RECTANGLE + angle / 70, angle), atol=0.1)
        np.testing.assert_allclose(result.box[:2] + result.box[2:] / 2, result.center)
        assert result.angle == pytest.approx(angle, abs=0.1)


@pytest.mark.parametrize("mode", MODES)
def test_update_fades_to_tracker_and_back(mode):
    refiner, tracked = start_refiner(mode), make_result(RECTANGLE + 4)
    visible, occluded = render_frame(RECTANGLE), render_frame(RECTANGLE, make_texture(1))
    frames = [visible] + [occluded] * TRANSITION_FRAMES + [visible] * TRANSITION_FRAMES
    offsets = np.array([refiner.update(frame, tracked).polygon - RECTANGLE for frame in frames])
    np.testing.assert_allclose(offsets[TRANSITION_FRAMES], 4)
    np.testing.assert_allclose(offsets[[0, -1]], 0, atol=0.05)
    assert np.abs(np.diff(offsets, axis=0)).max() < 4 / TRANSITION_FRAMES + 0.05


def test_update_holds_pose_while_lost_and_aligns_after_redetection():
    refiner, expected = start_refiner("planar", QUADRILATERAL), RECTANGLE + 30
    result = refiner.update(render_frame(expected), make_result(RECTANGLE + 3, lost=True))
    assert result.lost
    np.testing.assert_array_equal(result.polygon, QUADRILATERAL)
    result = refiner.update(render_frame(expected), make_result(expected + 2))
    np.testing.assert_allclose(result.polygon, expected, atol=0.2)


def test_planar_does_not_lock_onto_shifted_checkerboard():
    checkerboard = np.kron(np.indices((6, 8)).sum(0) % 2, np.full((20, 20), 200)).astype(np.uint8)
    refiner = start_refiner("planar", texture=checkerboard)
    for x in (10, 20, 10, 0):  # At the reversal, a constant velocity is off by one period.
        expected = RECTANGLE + np.array([x, 0])
        result = refiner.update(render_frame(expected, checkerboard), make_result(expected + 1))
        np.testing.assert_allclose(result.polygon, expected, atol=0.2)


def test_rigid_centers_plain_disc_without_accumulating_rotation():
    rng, (rows, columns) = np.random.default_rng(0), np.indices((100, 100)) + 0.5
    refiner = Refiner("rigid")
    for index in range(20):
        x = 40 + 0.7 * index
        disc = np.clip(30.5 - np.hypot(columns - x, rows - 50), 0, 1)
        frame, polygon = rng.normal(60 + 150 * disc, 3).astype(np.uint8), (x, 50) + 60 * UNIT_CORNERS
        result = (
            refiner.update(frame, make_result(polygon + 1))
            if index
            else refiner.init(frame, polygon, make_result(polygon))
        )
        np.testing.assert_allclose(result.center, (x, 50), atol=0.2)
        assert abs(result.angle) < 15


def test_update_leaves_shift_along_stripes_to_tracker():
    stripes = np.repeat(TEXTURE[:1], 120, 0)
    refiner, frame = start_refiner("planar", texture=stripes), render_frame(RECTANGLE, stripes)
    for y in (1.0, -1.0, 0.5):
        result = refiner.update(frame, make_result(RECTANGLE + np.array([2, y])))
        np.testing.assert_allclose(result.polygon, RECTANGLE + np.array([0, y]), atol=0.2)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("polygon", "noise"),
    [
        pytest.param(RECTANGLE, 0, id="blank"),
        pytest.param(RECTANGLE, 20, id="noise"),
        pytest.param(box_to_polygon((50, 50, 1, 1)), 20, id="one_pixel"),
        pytest.param(box_to_polygon((199, 159, 50, 50)), 20, id="outside"),
        pytest.param(np.array([[10.0, 10], [50, 10], [90, 10], [50, 80]]), 20, id="triangle"),
    ],
)
def test_update_returns_tracker_result_for_unalignable_target(mode, polygon, noise):
    frames = np.random.default_rng(0).integers(100, 101 + noise, (TRANSITION_FRAMES + 1, 160, 200), np.uint8)
    refiner, tracked = Refiner(mode), make_result(polygon + 1)
    refiner.init(frames[0], polygon, make_result(polygon))
    results = [refiner.update(frame, tracked) for frame in frames[1:]]
    np.testing.assert_allclose(results[-1].polygon, tracked.polygon)
    np.testing.assert_allclose(results[-1].box, tracked.box)


@pytest.mark.parametrize("mode", MODES)
def test_state_resumes_identically(mode):
    refiner, restored, file = start_refiner(mode), Refiner(mode), io.BytesIO()
    refiner.update(render_frame(RECTANGLE + 1.3), make_result(RECTANGLE))
    np.savez(file, **refiner.state)
    restored.state = np.load(io.BytesIO(file.getvalue()))
    refiners = [refiner, restored, copy.deepcopy(refiner), pickle.loads(pickle.dumps(refiner))]
    expected, *results = (each.update(render_frame(RECTANGLE + 2.1), make_result(RECTANGLE)) for each in refiners)
    np.testing.assert_array_equal([result.polygon for result in results], [expected.polygon] * 3)


def test_refiner_rejects_unknown_mode_and_update_before_init():
    with pytest.raises(InputError, match="planar, rigid, got 'affine'"):
        Refiner("affine")
    with pytest.raises(InputError, match="before init"):
        Refiner("rigid").update(TEXTURE, make_result(RECTANGLE))


@pytest.mark.parametrize(
    ("correlation", "corner_shift", "is_accepted"), [(0.4, 30, False), (0.4, 8, True), (0.8, 30, True)]
)
def test_planar_rejects_weak_alignment_that_distorts_polygon(correlation, corner_shift, is_accepted, monkeypatch):
    refiner, aligned = start_refiner("planar"), RECTANGLE + corner_shift * np.outer([0, 1, 0, 0], [1, 0])
    monkeypatch.setattr("tftrack.pipeline.refinement.align_templates", lambda *_: (aligned, correlation))
    result = refiner.update(render_frame(RECTANGLE), make_result(RECTANGLE))
    np.testing.assert_allclose(result.polygon, aligned if is_accepted else RECTANGLE, atol=1e-6)
