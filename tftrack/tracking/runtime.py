"""The interface through which `Tracker` runs a tracking graph, compiled or in Keras."""

import enum
from typing import Protocol

import numpy as np

#: Named float32 arrays, each with a leading axis of length 1.
State = dict[str, np.ndarray]


class Function(enum.IntEnum):
    """The functions that run a pass. The state's `next_function` is the cheapest for a pass that repeats a frame."""

    UPDATE = 0
    UPDATE_SMALL_CROP = 1
    UPDATE_COARSE = 2


class GraphRuntime(Protocol):
    """Pure functions that contain all tracking logic. The caller only extracts the crops that they request.

    Any number of targets and threads may share one runtime.

    Attributes:
        template_size, search_size: sides of the RGB uint8 crops.
        small_search_size: side of the crop of `update_small_crop`, or 0 if the graph has no such function.
        state_shapes: the shape of each entry of the state.
    """

    template_size: int
    search_size: int
    small_search_size: int
    state_shapes: dict[str, tuple[int, ...]]

    def window(self, affine: np.ndarray) -> np.ndarray:
        """Returns the (1, 2, 3) transform of the template crop for a target at (1, 2, 3) `affine`."""

    def init(self, crop: np.ndarray, inputs: State) -> State:
        """Returns the state, from the template and `affine`, `frame_size` (w, h), `region` (a box) and `settings`."""

    def update(self, crop: np.ndarray, state: State) -> State:
        """Returns the entries that change, given the crop at the state's `window`.

        They include the result: `affine`, `box`, `angle`, `score` and `lost`. While `again` is 1, the same frame
        requires another `update`.
        """

    def update_small_crop(self, crop: np.ndarray, state: State) -> State:
        """Runs a cheaper `update` on the crop at `small_crop_window`.

        It may start a frame if `use_small_crop` is 1, and the caller must then discard the output unless its
        `use_small_crop` is also 1.
        """

    def update_coarse(self, crop: np.ndarray, state: State) -> State:
        """Runs a cheaper `update` on the same crop, if `next_function` selects it."""
