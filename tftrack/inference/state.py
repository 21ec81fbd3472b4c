"""The types that the graph and its localizers exchange, and the conversion of typed state to named tensors.

Every tensor is float32, with a leading axis of length 1 that the shapes in this package's docstrings include.
"""

import itertools
import typing
from typing import Any, NamedTuple, Protocol

from tftrack.geometry import Tensor, Tensors


class TargetState(NamedTuple):
    """The tracking result, in frame pixels. While the target is `lost`, it holds the last accepted pose."""

    affine: Tensor  # (1, 2, 3)
    box: Tensor  # (1, 4) x, y, w, h
    angle: Tensor  # (1,) unwrapped degrees
    score: Tensor  # (1,)
    lost: Tensor  # (1,) predicate
    initial_affine: Tensor  # (1, 2, 3)
    frame_size: Tensor  # (1, 2) width, height


class SearchPass(NamedTuple):
    """One crop of a frame, and its purpose. `redetection.Mode` defines the predicates."""

    crop: Tensor  # (1, size, size, 3) RGB uint8
    window: Tensor  # (1, 2, 3) transform from crop pixels to frame pixels
    search_affine: Tensor  # (1, 2, 3) expected pose, in frame pixels
    is_redetecting: Tensor  # The target is lost, or a large displacement is being verified.
    is_scanning: Tensor  # The pass searches for distractors, not for the target.
    is_verifying_distractor: Tensor


class Detection(NamedTuple):
    """A localizer's estimate of the target, in frame pixels."""

    affine: Tensor  # (1, 2, 3)
    box: Tensor  # (1, 4)
    score: Tensor  # (1,) in [0, 1]


class Localization(NamedTuple):
    """A detection, and the localizer's next state for each decision that re-detection can take on it."""

    detection: Detection
    accepted_state: Any
    rejected_state: Any


class Localizer(Protocol):
    """Finds the target in a crop. Each architecture composes its own from the components of this package."""

    #: The type of the localizer's state, for `unflatten_state`.
    state_type: Any

    def init(self, crop: Tensor, crop_affine: Tensor, target: TargetState) -> Any:
        """Returns the state for a target at (1, 2, 3) `crop_affine` in the template `crop`."""

    def update(self, state: Any, search: SearchPass, target: TargetState, settings: Any) -> Localization:
        """Localizes the target in `search.crop`. `target` is the previous result."""


def flatten_state(state: Any, name: str = "", suffix: str = "") -> Tensors:
    """Names each tensor of nested named tuples by its field. A list appends `_INDEX`, and None is omitted."""
    if isinstance(state, list):
        parts = [flatten_state(item, name, f"{suffix}_{index}") for index, item in enumerate(state)]
    elif isinstance(state, tuple):
        parts = [flatten_state(value, field, suffix) for field, value in typing.cast(Any, state)._asdict().items()]
    else:
        return {} if state is None else {name + suffix: state}
    return {key: tensor for part in parts for key, tensor in part.items()}


def unflatten_state(state_type: Any, tensors: Tensors, name: str = "", suffix: str = "") -> Any:
    """Inverts `flatten_state`, guided by the annotations of `state_type`. A missing tensor becomes None."""
    if typing.get_origin(state_type) is list:
        (item_type,) = typing.get_args(state_type)
        items = (unflatten_state(item_type, tensors, name, f"{suffix}_{index}") for index in itertools.count())
        return list(itertools.takewhile(flatten_state, items))
    if hasattr(state_type, "_fields"):
        field_types = typing.get_type_hints(state_type).items()
        return state_type(*(unflatten_state(hint, tensors, field, suffix) for field, hint in field_types))
    return tensors.get(name + suffix)
