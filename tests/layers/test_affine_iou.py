import numpy as np
import pytest
import shapely
import tensorflow as tf

from tftrack.layers import AffineIoU
from tftrack.regions import affine_to_polygon, box_to_affine


def compute_shapely_iou(a, b):
    a, b = shapely.polygons(affine_to_polygon(a))[:, None], shapely.polygons(affine_to_polygon(b))
    # On a fixed grid: in floating point, shapely can miss the overlap of sides that nearly coincide.
    intersection = shapely.area(shapely.intersection(a, b, grid_size=1e-7))
    return intersection / (shapely.area(a) + shapely.area(b) - intersection)


def compute_layer_iou(a, b):
    return np.asarray(AffineIoU()(np.float32(a)[None], np.float32(b)[None]))[0]


def sample_affines(rng, count, sides, center):
    angle = rng.uniform(-np.pi, np.pi, count)
    rotations = np.moveaxis([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], -1, 0)
    shears = np.eye(2) + rng.normal(0, 0.4, (count, 1, 1)) * [[0, 1], [0, 0]]
    linear = rotations @ shears * (np.exp(rng.normal(0, 0.4, (count, 1, 2))) * sides)
    return np.concatenate([linear, center + rng.normal(0, 0.2 * max(sides), (count, 2, 1))], -1).astype("float32")


@pytest.mark.parametrize("center", [0, 3800])
@pytest.mark.parametrize("sides", [(60, 40), (3, 3), (800, 0.5)])
def test_affine_iou_matches_shapely(sides, center):
    rng = np.random.default_rng(1)
    a, b = sample_affines(rng, 40, sides, center), sample_affines(rng, 30, sides, center)
    np.testing.assert_allclose(compute_layer_iou(a, b), compute_shapely_iou(a, b), atol=1e-3)


@pytest.mark.parametrize("sides", [(60, 40), (800, 0.5)])
@pytest.mark.parametrize(
    "relative_affine",
    [
        [[1, 0, 0], [0, 1, 0]],  # identical
        [[0.5, 0, 0], [0, 0.5, 0]],  # nested
        [[0.5, 0, 0.25], [0, 1, 0]],  # nested, sharing three sides
        [[1, 0, 1], [0, 1, 0]],  # side by side
        [[1, 0, 1], [0, 1, 1]],  # corner to corner
        [[1, 0, 0.3], [0, 1, 0]],  # translated along a side
        [[0, -1, 0], [1, 0, 0]],  # the same corners in another order
        [[-1, 0, 0], [0, 1, 0]],  # and in the other direction
    ],
)
def test_affine_iou_matches_shapely_for_coincident_sides(relative_affine, sides):
    a = sample_affines(np.random.default_rng(2), 12, sides, 3800)
    b = (a @ np.vstack([relative_affine, [0, 0, 1]])).astype("float32")
    np.testing.assert_allclose(np.diag(compute_layer_iou(a, b)), np.diag(compute_shapely_iou(a, b)), atol=1e-3)


def test_affine_iou_handles_zero_area():
    boxes = tf.constant([[np.zeros((2, 3)), [[4, 8, 0], [2, 4, 0]], [[5, 0, 0], [0, 5, 0]]]], tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(boxes)
        overlaps = AffineIoU()(boxes, boxes)
    np.testing.assert_allclose(overlaps[0], np.diag([0, 0, 1]), atol=1e-5)
    assert np.isfinite(tape.gradient(overlaps, boxes)).all()


@pytest.mark.parametrize("other", [[[30, 12, 8], [-9, 25, 4]], box_to_affine([-5, -4, 40, 30])])
def test_affine_iou_gradient_matches_finite_differences(other):
    a, b = box_to_affine([[-20, -10, 40, 20]]), tf.constant([[other]], tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(b)
        overlap = AffineIoU()(a[None].astype("float32"), b)
    perturbations = 1e-2 * np.eye(6).reshape(6, 2, 3)
    expected = (compute_shapely_iou(a, other + perturbations) - compute_shapely_iou(a, other - perturbations)) / 2e-2
    np.testing.assert_allclose(np.ravel(tape.gradient(overlap, b)), expected[0], atol=1e-4)
