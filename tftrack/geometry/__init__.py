"""The affine group, polygon overlap and bilinear sampling, on tensors of any Keras back end."""

from tftrack.geometry.decomposition import (
    compute_ellipse_extent,
    compute_side_lengths,
    get_center,
    resize_affine,
    rotate_90_degrees,
)
from tftrack.geometry.group import (
    GENERATORS,
    between,
    compose,
    corners,
    determinant,
    distance,
    exp,
    inverse,
    invert_linear,
    log,
    make_affine,
    mean,
    motion,
    step,
    transform,
)
from tftrack.geometry.overlap import affine_iou, box_iou, hull
from tftrack.geometry.sampling import compute_linear_weights, make_unit_grid, sample_bilinear, sample_scalar_map
from tftrack.geometry.tensors import (
    Tensor,
    Tensors,
    cast_to_float32,
    is_optimizing_for_cpu,
    l2_normalize,
    multiply_matrices,
    optimize_for_cpu,
)

__all__ = [
    "GENERATORS",
    "Tensor",
    "Tensors",
    "affine_iou",
    "between",
    "box_iou",
    "cast_to_float32",
    "compose",
    "compute_ellipse_extent",
    "compute_linear_weights",
    "compute_side_lengths",
    "corners",
    "determinant",
    "distance",
    "exp",
    "get_center",
    "hull",
    "inverse",
    "invert_linear",
    "is_optimizing_for_cpu",
    "l2_normalize",
    "log",
    "make_affine",
    "make_unit_grid",
    "mean",
    "motion",
    "multiply_matrices",
    "optimize_for_cpu",
    "resize_affine",
    "rotate_90_degrees",
    "sample_bilinear",
    "sample_scalar_map",
    "step",
    "transform",
]


# BEGIN old names
precise = cast_to_float32
for_cpu = optimize_for_cpu
product = multiply_matrices
assemble = make_affine
inverse_linear = invert_linear
centre = get_center
sides = compute_side_lengths
extent = compute_ellipse_extent
resized = resize_affine
quarter_turn = rotate_90_degrees
bilinear = sample_bilinear
interpolate = sample_scalar_map
unit_grid = make_unit_grid
# END old names
