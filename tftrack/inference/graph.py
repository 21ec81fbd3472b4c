"""The tracking step as pure functions on tensors. LiteRT, ONNX and the SavedModel are exports of `TrackingGraph`.

A runtime only extracts crops. For each frame, it passes the crop at the state's `window` to `update`, and repeats that
while `again` is 1. One `update`, or pass, runs these components in order:

1. The model's localizer finds the target in the crop. `siamese.py` selects an anchor. `agrcnn.py` runs:
   - `proposals`: candidate affines from the dense head and the manifold sampler;
   - `scoring`: a score and a refined pose for each, a displacement penalty, and NMS;
   - `distractors`: rejects known distractors during re-detection, and records new ones during a scan;
   - `memory`: updates the dynamic template and the memory from a confident detection;
   - `smoothing`: filters size, rotation and shear by their uncertainty;
   - `alignment`: refines a rigid target's pose on the pixels of the first frame.
   With `config.mirror`, `flip.py` also runs the localizer on the flipped crop.
   On a wide, coarse crop, `coarse_search` replaces the localizer.
2. `redetection` accepts or rejects the detection, and decides whether the frame needs another pass, and where.
   Only an accepted detection changes the result and the appearance model.
3. `motion` moves the next frame's crop along the target's velocity.
4. `small_crop` decides whether the next frame may start with the cheaper `update_small_crop`.

`update` is correct for every pass. `update_small_crop` and `update_coarse` are optional, and only save time.

Each component is a module, and its settings are in `tftrack.configs.tracking`. One that has state defines it as a named
tuple. Outside the graph, the state is a flat dictionary keyed by those tuples' field names.
"""

import functools
import math
from types import SimpleNamespace
from typing import Any, NamedTuple

from keras import ops

from tftrack import geometry
from tftrack.configs.tracking import MotionConfig
from tftrack.geometry import Tensor, Tensors
from tftrack.inference import coarse_search, motion, redetection, small_crop
from tftrack.inference.flip import FlipLocalizer
from tftrack.inference.network import TrackingNetwork
from tftrack.inference.predicates import logical_and, logical_not, run_if, select
from tftrack.inference.state import (
    Detection,
    Localization,
    Localizer,
    SearchPass,
    TargetState,
    flatten_state,
    unflatten_state,
)
from tftrack.tracking.runtime import Function

_MIN_SIDE = 4.0  # Pixels.


class GraphState(NamedTuple):
    """The state outside the localizer."""

    target: TargetState
    redetection: redetection.RedetectionState
    coarse_search: coarse_search.CoarseSearchState
    motion: motion.MotionState
    small_crop: small_crop.SmallCropState
    window: Tensor  # (1, 2, 3) transform from the pixels of the next crop to those of the frame
    next_function: Tensor  # (1,) the cheapest `Function` for the next pass of the same frame
    region: Tensor  # (1, 4) box that re-detection searches
    settings: Tensor  # (1, n) in the order of `setting_names`


class TrackingGraph:
    """The functions of `tftrack.tracking.runtime.GraphRuntime`, for one target."""

    def __init__(self, model: TrackingNetwork, localizer: Localizer) -> None:
        self.model = model
        self.setting_names = list(vars(model.tracking))
        self._localizer: Localizer = FlipLocalizer(localizer) if model.config.mirror else localizer
        self._has_motion = isinstance(model.tracking, MotionConfig)

    def window(self, affine: Tensor) -> Tensor:
        """Returns the transform of the template crop for a target at (1, 2, 3) `affine`."""
        return self.model.config.window(affine, self.model.config.template_size, ops)

    def init(self, crop: Tensor, inputs: Tensors) -> Tensors:
        """Returns the state, from the template `crop` and the inputs `affine`, `frame_size`, `region`, `settings`."""
        affine, config = inputs["affine"], self.model.config
        target = init_target(affine, inputs["frame_size"])
        small_size = self.model.small_search_size
        state = GraphState(
            target=target,
            redetection=redetection.init(affine),
            coarse_search=coarse_search.init(crop, self.window(affine), affine),
            motion=motion.init() if self._has_motion else motion.MotionState(),
            small_crop=small_crop.init(affine, config, small_size) if small_size else small_crop.SmallCropState(),
            window=config.window(affine, config.search_size, ops),
            next_function=ops.zeros((1,)),
            region=inputs["region"],
            settings=inputs["settings"],
        )
        localizer_state = self._localizer.init(crop, geometry.between(self.window(affine), affine), target)
        return flatten_state(state) | flatten_state(localizer_state)

    def update(self, crop: Tensor, tensors: Tensors) -> Tensors:
        """Runs a pass of any mode on the `crop` at the state's `window`, and returns the state entries that change."""
        return self._run_pass(crop, tensors, Function.UPDATE)

    def update_small_crop(self, crop: Tensor, tensors: Tensors) -> Tensors:
        """Runs a pass of the network on the `crop` at the state's `small_crop_window`."""
        return self._run_pass(crop, tensors | {"window": tensors["small_crop_window"]}, Function.UPDATE_SMALL_CROP)

    def update_coarse(self, crop: Tensor, tensors: Tensors) -> Tensors:
        """Equals `update` on a coarse crop, but omits the network, whose output such a pass discards."""
        return self._run_pass(crop, tensors, Function.UPDATE_COARSE)

    def _run_pass(self, crop: Tensor, tensors: Tensors, function: Function) -> Tensors:
        config, state = self.model.config, unflatten_state(GraphState, tensors)
        # Has the attributes of `model.tracking`, as (1,) tensors.
        settings: Any = SimpleNamespace(
            **dict(zip(self.setting_names, ops.unstack(state.settings, axis=1), strict=True))
        )
        previous, mode = state.target, redetection.decode_mode(state.redetection.mode)
        search = SearchPass(
            crop=crop,
            window=state.window,
            search_affine=state.redetection.search_affine,
            is_redetecting=redetection.is_redetecting(mode, previous.lost),
            is_scanning=mode.is_scanning,
            is_verifying_distractor=mode.verify_distractor,
        )

        localizer_state = unflatten_state(self._localizer.state_type, tensors)
        propose = functools.partial(coarse_search.propose, state.coarse_search, search, previous, state.region)
        if function is Function.UPDATE_COARSE:
            detection, coarse_state = propose()
            localization = Localization(detection, localizer_state, localizer_state)
        else:
            localization = self._localizer.update(localizer_state, search, previous, settings)
            detection, coarse_state = clip_to_frame(localization.detection, previous.frame_size), state.coarse_search
            if function is Function.UPDATE:
                detection, coarse_state = run_if(mode.is_coarse, propose, (detection, coarse_state))

        decision, next_search = redetection.update(
            state.redetection, mode, detection, previous, state.region, settings, config
        )
        localizer_state = select(decision.accepted, localization.accepted_state, localization.rejected_state)
        target = previous._replace(
            affine=decision.affine,
            box=select(decision.accepted, detection.box, previous.box),
            angle=previous.angle + decision.accepted * measure_rotation(previous.affine, detection.affine),
            score=decision.score,
            lost=decision.lost,
        )

        if self._has_motion:
            next_motion = motion.update(state.motion, detection.affine, previous)
            state = state._replace(motion=select(decision.accepted, next_motion, state.motion))
            # The target moves between frames, not between the passes of one frame.
            frame_count = logical_and(logical_not(next_search.again), logical_not(target.lost))
            predicted = motion.predict_affine(next_search.search_affine, state.motion, frame_count, settings)
            next_search = next_search._replace(search_affine=predicted)

        if small_size := self.model.small_search_size:
            next_small_crop = small_crop.update(search, next_search.search_affine, target, settings, config, small_size)
            state = state._replace(small_crop=next_small_crop)

        window = config.window(next_search.search_affine, config.search_size, ops)

        def prepare_repeated_pass() -> tuple[Tensor, Tensor, coarse_search.CoarseSearchState]:
            next_mode = redetection.decode_mode(next_search.mode)
            next_function = next_mode.is_coarse * Function.UPDATE_COARSE.value
            coarse_window = coarse_search.compute_window(next_search.search_affine, config.search_size)
            next_state = coarse_state
            if function is not Function.UPDATE_COARSE:  # Only a confident LOCAL pass precedes a scan.
                next_state = coarse_search.update_template(coarse_state, search, target.affine, next_mode.scan)
            return select(next_mode.is_coarse, coarse_window, window), next_function, next_state

        next_window, next_function, next_coarse_state = run_if(
            next_search.again, prepare_repeated_pass, (window, ops.zeros((1,)), coarse_state)
        )
        state = state._replace(
            target=target,
            redetection=next_search,
            coarse_search=next_coarse_state,
            window=next_window,
            next_function=next_function,
        )
        outputs = flatten_state(state) | flatten_state(localizer_state)
        return {name: tensor for name, tensor in outputs.items() if tensor is not tensors[name]}


def init_target(affine: Tensor, frame_size: Tensor) -> TargetState:
    """Returns the result of the first frame, for a target at (1, 2, 3) `affine`."""
    size = geometry.compute_ellipse_extent(affine)
    return TargetState(
        affine=affine,
        box=ops.concatenate([affine[..., 2] - size / 2, size], -1),
        angle=ops.arctan2(affine[:, 1, 0], affine[:, 0, 0]) * (180 / math.pi),
        score=ops.ones((1,)),
        lost=ops.zeros((1,)),
        initial_affine=affine,
        frame_size=frame_size,
    )


def clip_to_frame(detection: Detection, frame_size: Tensor) -> Detection:
    """Keeps the center inside the frame, and the side lengths between `_MIN_SIDE` and twice the frame's longer side."""
    affine, box = detection.affine, detection.box
    max_side = 2 * ops.max(frame_size, -1)
    sides, size = (
        ops.minimum(ops.maximum(pair, _MIN_SIDE), max_side)
        for pair in (geometry.compute_side_lengths(affine), box[:, 2:])
    )
    center = geometry.get_center(affine)
    clipped_center = ops.minimum(ops.relu(center), frame_size)
    corner = box[:, :2] + (box[:, 2:] - size) / 2 + (clipped_center - center)
    return detection._replace(
        affine=geometry.make_affine(geometry.resize_affine(affine, sides)[..., :2], clipped_center),
        box=ops.concatenate([corner, size], -1),
    )


def measure_rotation(previous: Tensor, current: Tensor) -> Tensor:
    """Returns the (1,) angle in degrees from the first side of the `previous` affine to that of the `current` one."""
    previous, current = previous[..., :1], current[..., :1]
    sine, cosine = (ops.sum(side * current, (1, 2)) for side in (geometry.rotate_90_degrees(previous), previous))
    return ops.arctan2(sine, cosine) * (180 / math.pi)
