"""Refines a tracker's results to sub-pixel accuracy, by aligning the marked frame's pixels to each later frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tftrack.errors import InputError
from tftrack.io.frames import check_frame
from tftrack.pipeline.alignment import Template, align_templates, compute_size, extract_templates, is_convex
from tftrack.regions import UNIT_CORNERS, polygon_to_affine, polygon_to_box, region_to_polygon
from tftrack.tracking.result import Result

MODES = ("planar", "rigid")
START_THRESHOLD = 0.5  # The correlation that an alignment needs after a failed or lost frame.
CONTINUE_THRESHOLD = 0.25  # After an aligned frame. The hysteresis keeps the output from alternating.
CONFIDENT_THRESHOLD = 0.6  # Below it, a homography can fit shadows or reflections with the wrong corners.
MAX_UNCONFIDENT_DEVIATION = 0.2  # From the last confident alignment, in the tracker's side lengths.
MAX_CENTER_DISTANCE = 0.5  # From the tracker's center, in target sizes.
MAX_SIZE_RATIO = 2.0  # Between the aligned size and the tracker's.
TRANSITION_FRAMES = 8  # The length of a cross-fade between the aligned polygon and the tracker's.


@dataclass
class _State:
    """Every field is an array, so that `numpy.savez` stores it."""

    marked_polygon: np.ndarray
    polygon: np.ndarray  # The last output, with `box` and `angle`.
    box: np.ndarray
    angle: np.ndarray
    recent_polygons: np.ndarray  # (0 to 2, 4, 2), from consecutive successful alignments up to the last frame.
    aligned_offset: np.ndarray  # The last aligned polygon, in the coordinates of the tracker's unit square.
    output_offset: np.ndarray  # The same, but with the marked size in the mode "rigid".
    confident_offset: np.ndarray  # `aligned_offset` at the last correlation of at least CONFIDENT_THRESHOLD.
    weight: np.ndarray  # Of the alignment in the output, in [0, 1].


class Refiner:
    """Refines one target's results. It does not change the tracker, nor a result's `score` and `lost`.

    Args:
        mode: "planar" fits a homography. "rigid" moves and rotates the marked polygon.
    """

    def __init__(self, mode: str) -> None:
        validate_mode(mode)
        self._is_rigid = mode == "rigid"
        self._templates: list[Template] = []
        self._state: _State | None = None

    def init(self, frame: Any, region: ArrayLike, result: Result) -> Result:
        """Marks or corrects the target, and returns the tracker's `result` for `region` with its exact corners."""
        polygon = region_to_polygon(region)
        self._templates = extract_templates(check_frame(frame), polygon, self._is_rigid) if is_convex(polygon) else []
        offset = _convert_to_offset(polygon, result)
        box, angle, weight = self._compute_box(polygon, result), np.array(result.angle), np.array(1.0)
        self._state = _State(polygon, polygon, box, angle, polygon[None], offset, offset, offset, weight)
        return _make_result(self._state, result)

    def update(self, frame: Any, result: Result) -> Result:
        """Refines the tracker's `result` for the next frame. A lost result holds the last refined pose."""
        if (state := self._state) is None:
            raise InputError("update was called before init: mark the target with init(frame, region, result) first")
        aligned = None if result.lost else self._align_polygon(check_frame(frame), state, result)
        if aligned is None:
            state.recent_polygons = state.recent_polygons[:0]
        else:
            state.recent_polygons = np.array([*state.recent_polygons[-1:], aligned])
            state.aligned_offset = _convert_to_offset(aligned, result)
            if self._is_rigid:
                aligned = _fit_similarity(state.marked_polygon, aligned, keep_size=True)
            state.output_offset = _convert_to_offset(aligned, result)
        if not result.lost:
            state.weight = np.clip(state.weight + (-1 if aligned is None else 1) / TRANSITION_FRAMES, 0, 1)
            self._update_output(state, result)
        return _make_result(state, result)

    @property
    def state(self) -> dict[str, np.ndarray]:
        """A copy of the state. Assign it to a refiner of the same mode to resume from there."""
        templates = {f"template_{index}": template.values for index, template in enumerate(self._templates)}
        return {name: np.array(value) for name, value in (vars(self._state) | templates).items()} if self._state else {}

    @state.setter
    def state(self, state: Mapping[str, ArrayLike]) -> None:
        arrays = {name: np.array(value) for name, value in state.items()}
        templates = [arrays.pop(name) for name in sorted(arrays) if name.startswith("template_")]
        self._state = _State(**arrays) if arrays else None
        self._templates = [Template(values, arrays["marked_polygon"], self._is_rigid) for values in templates]

    def _align_polygon(self, frame: np.ndarray, state: _State, result: Result) -> np.ndarray | None:
        """Returns the aligned polygon, or None if the alignment fails or contradicts the tracker."""
        guesses = [(_apply_offset(state.aligned_offset, result), 0), (result.polygon, 0)]
        if len(recent := state.recent_polygons):
            guesses.insert(0, (2 * recent[-1] - recent[0], 1))  # Constant velocity.
        if self._is_rigid:
            guesses = [(_fit_similarity(state.marked_polygon, guess), level) for guess, level in guesses]
        guesses = [(guess, level) for guess, level in guesses if is_convex(guess)]
        if not (guesses and self._templates):
            return None
        polygon, correlation = align_templates(self._templates, frame, guesses)
        if correlation < (CONTINUE_THRESHOLD if len(recent) else START_THRESHOLD):
            return None
        size = compute_size(result.polygon)
        is_near = np.hypot(*polygon.mean(0) - result.center) < MAX_CENTER_DISTANCE * size
        has_similar_size = size / MAX_SIZE_RATIO < compute_size(polygon) < size * MAX_SIZE_RATIO
        if not (is_near and has_similar_size):
            return None
        offset = _convert_to_offset(polygon, result)
        if correlation >= CONFIDENT_THRESHOLD:
            state.confident_offset = offset
        # A wheel may rotate relative to the tracker's polygon, and a similarity cannot distort it.
        is_consistent = self._is_rigid or np.abs(offset - state.confident_offset).max() < MAX_UNCONFIDENT_DEVIATION
        return polygon if is_consistent else None

    def _update_output(self, state: _State, result: Result) -> None:
        polygon = _apply_offset(_scale_offset(state.output_offset, float(state.weight)), result)
        side, previous_side = (_to_complex(polygon_to_affine(corners)[:, 0]) for corners in (polygon, state.polygon))
        state.angle = state.angle + np.angle(side * previous_side.conj(), deg=True)
        state.box = result.box + state.weight * (self._compute_box(polygon, result) - result.box)
        state.polygon = polygon

    def _compute_box(self, polygon: np.ndarray, result: Result) -> np.ndarray:
        # A wheel does not fill its rotated polygon, so the tracker's estimate of its extent is kept.
        size = result.box[2:]
        return np.r_[polygon.mean(0) - size / 2, size] if self._is_rigid else polygon_to_box(polygon)


def validate_mode(mode: str) -> None:
    if mode not in MODES:
        raise InputError(f"refine must be one of {', '.join(MODES)}, got {mode!r}")


def _make_result(state: _State, result: Result) -> Result:
    affine, angle = polygon_to_affine(state.polygon), float(state.angle)
    return replace(result, affine=affine, box=state.box.copy(), angle=angle, corners=state.polygon.copy())


def _convert_to_offset(polygon: np.ndarray, result: Result) -> np.ndarray:
    return (polygon - result.center) @ np.linalg.pinv(result.affine[:, :2]).T


def _apply_offset(offset: np.ndarray, result: Result) -> np.ndarray:
    return offset @ result.affine[:, :2].T + result.center


def _scale_offset(offset: np.ndarray, weight: float) -> np.ndarray:
    """Interpolates from the unit square to `offset`. The rotation is separate, or a half turn would collapse it."""
    square, corners, center = _to_complex(UNIT_CORNERS), _to_complex(offset - offset.mean(0)), offset.mean(0)
    angle = np.angle(np.vdot(square, corners))
    shape = square + weight * (corners * np.exp(-1j * angle) - square)
    return _to_points(shape * np.exp(1j * weight * angle)) + weight * center


def _fit_similarity(source: np.ndarray, destination: np.ndarray, keep_size: bool = False) -> np.ndarray:
    """Returns the polygon `source`, moved, rotated and scaled onto `destination` by least squares."""
    corners = _to_complex(source - source.mean(0))
    factor = np.vdot(corners, _to_complex(destination)) / np.vdot(corners, corners)
    return _to_points(corners * (np.exp(1j * np.angle(factor)) if keep_size else factor)) + destination.mean(0)


def _to_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def _to_points(values: np.ndarray) -> np.ndarray:
    return np.stack([values.real, values.imag], -1)
