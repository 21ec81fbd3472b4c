"""Tracks one target, frame by frame."""

import os
import zlib
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tftrack.errors import InputError
from tftrack.io.frames import Pixels, check_frame, to_rgb
from tftrack.presets.directory import ModelDirectory, is_int8_faster, locate_model
from tftrack.regions import affine_to_polygon, check_region, polygon_to_box
from tftrack.regions.formats import convert_region
from tftrack.settings import resolve_tracking_settings
from tftrack.tracking.correction import orient_region
from tftrack.tracking.crop import cut
from tftrack.tracking.litert import load_runtime
from tftrack.tracking.result import Result
from tftrack.tracking.runtime import Function, GraphRuntime, State

_RESULT_KEYS = ("affine", "box", "angle", "score", "lost")
# The other state entries that `init` derives from the pose alone.
_POSE_KEYS = ("window", "small_crop_window", "search_affine", "mean_size", "confident_log_size")


class Tracker:
    """Tracks one target: `init` marks it in a frame, and `update` localizes it in each later frame.

    A copy or a pickle has its own state, and continues the track independently.

    Args:
        model: a preset's name, a model directory, or a Keras model. None selects the default preset.
        threads: the number of threads for one update.
        bgr: whether frames have OpenCV's channel order instead of RGB.
        settings: overrides of the model's tracking settings, by name.
        search: whether to search the frame for a lost target, and not only its last position.
        region: x, y, w, h of the part of the frame to search.
        quantized: selects the int8 or the float graph of a model that has both. None selects the faster one on this
            processor.

    Attributes:
        settings: all tracking settings. A change takes effect at the next `init`.
        quantized: whether the int8 graph runs.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Any = None,
        threads: int = 1,
        bgr: bool = False,
        settings: Mapping[str, Any] | None = None,
        search: bool = True,
        region: ArrayLike | None = None,
        quantized: bool | None = None,
    ) -> None:
        if threads < 1:
            raise InputError(f"threads must be at least 1, got {threads}")
        self._runtime: GraphRuntime
        self._directory: ModelDirectory | None = None
        if model is None or isinstance(model, str | os.PathLike):
            self._directory = locate_model(model)
            role, self.quantized = _select_graph(self._directory, quantized)
            self._runtime = load_runtime(self._directory.read_file(role), threads)
            self._defaults = self._directory.config["tracking"]
        elif hasattr(model, "create_runtime"):
            self._runtime, self._defaults, self.quantized = model.create_runtime(), vars(model.tracking), False
        else:
            raise InputError(f"model must be a preset name, a directory or a tftrack model, got {type(model).__name__}")
        changes = dict(settings or {})
        if not search and "max_redetection_crops" in self._defaults:
            changes["max_redetection_crops"] = 0
        self.settings = resolve_tracking_settings(self._defaults, changes)
        self._bgr, self._region = bgr, region
        self._state: State = {}

    def init(self, frame: Any, region: ArrayLike, box_format: str = "xywh") -> Result:
        """Marks the target by a box or by four corners, and returns that as this frame's result.

        Args:
            box_format: "xywh" (left, top, width, height), "xyxy" (left, top, right, bottom), "cxcywh" (center, width,
                height) or "xywhr" (center, width, height, clockwise radians). It does not affect corners.
        """
        frame = check_frame(frame)
        height, width = frame.shape[:2]
        settings = resolve_tracking_settings(self._defaults, self.settings)
        values = {
            "affine": check_region(convert_region(region, box_format), width, height),
            "frame_size": (width, height),
            "region": self._get_search_box(width, height),
            "settings": self._directory.encode_settings(settings) if self._directory else list(settings.values()),
        }
        inputs = {name: np.array([value], np.float32) for name, value in values.items()}
        fill = np.array([cv2.mean(to_rgb(frame))[:3]], np.float32)
        crop = self._extract_crop(frame, self._runtime.window(inputs["affine"]), self._runtime.template_size, fill)
        self._state = {**self._runtime.init(crop, inputs), "fill": fill}
        if self._directory:  # The weights of a Keras model can change, so they have no identifier.
            self._state["weights_id"] = _compute_weights_id(self._directory)
        return self._get_result()

    def update(self, frame: Any) -> Result:
        """Localizes the target in the next frame."""
        state = self._state
        if not state:
            raise InputError("update was called before init: mark the target with init(frame, box) first")
        frame = check_frame(frame, keep_lazy=True)
        width, height = state["frame_size"][0].tolist()
        if frame.shape[:2] != (height, width):
            raise InputError(
                f"this frame is {frame.shape[1]}x{frame.shape[0]}, but the first was {width:.0f}x{height:.0f}: "
                "resize it, or call init again"
            )
        state.update(self._run_small_crop_pass(frame) or self._run_full_pass(frame))
        while state["again"][0] == 1:
            is_coarse = "next_function" in state and state["next_function"].item() == Function.UPDATE_COARSE
            state.update(self._run_full_pass(frame, is_coarse))
        return self._get_result()

    def correct(self, frame: Any, region: ArrayLike, box_format: str = "xywh") -> Result:
        """Marks the target again, as `init` does, but continues its unwrapped angle. Call `update(frame)` first.

        An axis-aligned box has no orientation, so it becomes the result's `box`, and the polygon keeps its angle. An
        "xywhr" box is ambiguous by quarter turns, and the one nearest to the track's angle is used. Four corners are
        used in the given order.
        """
        if not self._state:
            raise InputError("correct was called before init: mark the target with init(frame, box) first")
        previous, frame = self._get_result(), check_frame(frame)
        converted = convert_region(region, box_format)
        check_region(converted, *frame.shape[1::-1])  # An error must name the caller's box.
        angle = self.init(frame, orient_region(region, box_format, previous)).angle
        self._state["angle"] = np.array([angle + 360 * round((previous.angle - angle) / 360)], np.float32)
        if np.size(converted) == 4:
            self._state["box"] = np.array(converted, np.float32).reshape(1, 4)
        return self._get_result()

    def set_pose(self, result: Result) -> None:
        """Moves the target to the pose of `result`, and keeps the appearance that `init` recorded."""
        pose = {name: np.array([getattr(result, name)], np.float32) for name in _RESULT_KEYS}
        inputs = {name: self._state[name] for name in ("frame_size", "region", "settings")}
        size = self._runtime.template_size
        state = self._runtime.init(np.zeros((size, size, 3), np.uint8), inputs | {"affine": pose["affine"]})
        self._state |= {name: value for name, value in state.items() if name in _POSE_KEYS} | pose

    def spawn(self) -> "Tracker":
        """Returns a new tracker with the same model and options, which may run in another thread."""
        tracker = self.__copy__()
        tracker._state = {}
        return tracker

    def __copy__(self) -> "Tracker":
        tracker = object.__new__(type(self))
        vars(tracker).update(vars(self), settings=dict(self.settings), _state=self.state)
        return tracker

    @property
    def state(self) -> State:
        """A copy of the tracker's state. Assign it to a tracker of the same model to resume from there."""
        return {name: value.copy() for name, value in self._state.items()}

    @state.setter
    def state(self, state: Mapping[str, ArrayLike]) -> None:
        arrays = {name: np.array(value, np.float32) for name, value in state.items()}
        if arrays and (mismatch := self._find_state_mismatch(arrays)):
            raise InputError(f"the state does not belong to this model ({mismatch}): call init instead")
        self._state = arrays

    def _find_state_mismatch(self, state: State) -> str | None:
        for name, shape in (self._runtime.state_shapes | {"fill": (1, 3)}).items():
            if name not in state:
                return f"it has no entry {name!r}"
            if state[name].shape != shape:
                return f"{name!r} must have shape {shape}, got {state[name].shape}"
            if not np.isfinite(state[name]).all():
                return f"{name!r} is not finite"
        if self._directory and "weights_id" in state and state["weights_id"] != _compute_weights_id(self._directory):
            return "it was computed with other weights"
        return None

    def _get_search_box(self, width: int, height: int) -> ArrayLike:
        if self._region is None:
            return (0, 0, width, height)
        try:
            return polygon_to_box(affine_to_polygon(check_region(self._region, width, height)))
        except InputError as error:
            raise InputError(f"the search region is invalid: {error}") from error

    def _run_small_crop_pass(self, frame: Pixels) -> State:
        """Returns the changed state entries, or none if the frame requires a full pass."""
        runtime, state = self._runtime, self._state
        if not (runtime.small_search_size and state["use_small_crop"][0] == 1):
            return {}
        crop = self._extract_crop(frame, state["small_crop_window"], runtime.small_search_size, state["fill"])
        changes = runtime.update_small_crop(crop, state)
        return changes if changes["use_small_crop"][0] == 1 else {}

    def _run_full_pass(self, frame: Pixels, is_coarse: bool = False) -> State:
        """Returns the state entries that change."""
        runtime, state = self._runtime, self._state
        crop = self._extract_crop(frame, state["window"], runtime.search_size, state["fill"])
        return runtime.update_coarse(crop, state) if is_coarse else runtime.update(crop, state)

    def _extract_crop(self, frame: Pixels, window: np.ndarray, size: int, fill: np.ndarray) -> np.ndarray:
        crop = to_rgb(cut(frame, window[0], size, fill[0].tolist()))
        return cv2.cvtColor(crop, cv2.COLOR_BGR2RGB) if self._bgr else crop

    def _get_result(self) -> Result:
        state = self._state
        affine, box = state["affine"][0].astype(float), state["box"][0].astype(float)
        return Result(affine, box, state["angle"].item(), state["score"].item(), bool(state["lost"].item()))


def _select_graph(directory: ModelDirectory, quantized: bool | None) -> tuple[str, bool]:
    """Returns the file role of the graph to run, and whether that graph is int8."""
    if "float_step" in directory.config["files"] and not (is_int8_faster() if quantized is None else quantized):
        return "float_step", False
    return "step", bool(directory.config["model"].get("eight_bit"))


def _compute_weights_id(directory: ModelDirectory) -> np.ndarray:
    """Hashes the name of the weights file, which contains its digest, to 24 bits: float32 represents those exactly."""
    return np.array([zlib.crc32(str(directory.config["files"].get("weights")).encode()) >> 8], np.float32)
