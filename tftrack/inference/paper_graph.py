"""AGRCNN's tracker as published (section III.E), which `tracker="paper"` selects.

| Step    | Component           | Function                                                                       |
|---------|---------------------|--------------------------------------------------------------------------------|
| Init    | `init`              | Stores the first affine and the template, which never changes                  |
| 1       | `PaperState.window` | Centers the search crop on the previous affine                                 |
| 2       | `sample_candidates` | Draws M affines by equations 6 to 8                                            |
| 3 to 5  | `score_candidates`  | Extracts features once, then pools, scores and regresses each candidate        |
| 6       | `select_candidate`  | Applies affine NMS. Its survivor is the result, with no smoothing              |
| 7 and 8 | the runtime         | Calls `update` once per frame. The target is never lost, and never re-detected |

docs/papers.md gives our reading where the paper is silent.
"""

from typing import NamedTuple

from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor, Tensors
from tftrack.inference.graph import clip_to_frame, init_target, measure_rotation
from tftrack.inference.network import AGRCNNNetwork, Memory, Template
from tftrack.inference.predicates import modulo
from tftrack.inference.scoring import score_proposals
from tftrack.inference.siamese import convert_box_to_affine
from tftrack.inference.state import Detection, TargetState, flatten_state, unflatten_state
from tftrack.layers import AffineNMS, AffineSampler
from tftrack.layers.affine_sampler import NOISE_TABLE_ROWS

_MAX_VELOCITY_NORM = 1.0  # Bounds the series of `exp` and `log`. No step rotates or scales by more.


class PaperState(NamedTuple):
    target: TargetState
    template: Template
    manifold_velocity: Tensor  # (1, 6) the last motion in the Lie algebra, v in equation 7
    noise_index: Tensor  # (1,) row of the sampler's noise table, so that every runtime draws the same samples
    window: Tensor  # (1, 2, 3) transform from the pixels of the next crop to those of the frame
    settings: Tensor  # (1, 1) `step_gain`
    again: Tensor  # (1,) always 0: a frame has one search pass
    region: Tensor  # (1, 4) unused, but part of every graph's state


class PaperGraph:
    """The functions of `tftrack.tracking.runtime.GraphRuntime`, for one target."""

    def __init__(self, model: AGRCNNNetwork) -> None:
        self.model = model
        self.setting_names = list(vars(model.tracking))

    def window(self, affine: Tensor) -> Tensor:
        """Returns the transform of the template crop for a target at (1, 2, 3) `affine`."""
        return self.model.config.window(affine, self.model.config.template_size, ops)

    def init(self, crop: Tensor, inputs: Tensors) -> Tensors:
        """Returns the state, from the template `crop` and the inputs `affine`, `frame_size`, `region`, `settings`."""
        model, affine = self.model, inputs["affine"]
        template, _ = model.encode_template(model.extract_features(crop), geometry.between(self.window(affine), affine))
        state = PaperState(
            target=init_target(affine, inputs["frame_size"]),
            template=template,
            manifold_velocity=ops.zeros((1, 6)),
            noise_index=ops.zeros((1,)),
            window=model.config.window(affine, model.config.search_size, ops),
            settings=inputs["settings"],
            again=ops.zeros((1,)),
            region=inputs["region"],
        )
        return {name: ops.cast(tensor, "float32") for name, tensor in flatten_state(state).items()}

    def update(self, crop: Tensor, tensors: Tensors) -> Tensors:
        """Runs steps 2 to 6 on the `crop` at the state's `window`, and returns the state entries that change."""
        model, state = self.model, unflatten_state(PaperState, tensors)
        previous = state.target
        assert model.sampler is not None

        samples = sample_candidates(model.sampler, state)
        candidates = score_candidates(model, crop, state, samples)
        detection = select_candidate(model.nms, candidates, state.window)
        if not model.config.affine_weight:  # Row 1 of table 1 regresses only the axis-aligned box.
            detection = detection._replace(affine=convert_box_to_affine(detection.box))
        affine, box, score = clip_to_frame(detection, previous.frame_size)

        angle = previous.angle + measure_rotation(previous.affine, affine)
        state = state._replace(
            target=previous._replace(affine=affine, box=box, angle=angle, score=score),
            manifold_velocity=geometry.motion(previous.affine, affine, max_norm=_MAX_VELOCITY_NORM),
            noise_index=modulo(state.noise_index + 1, float(NOISE_TABLE_ROWS)),
            window=model.config.window(affine, model.config.search_size, ops),
        )
        return {name: tensor for name, tensor in flatten_state(state).items() if tensor is not tensors[name]}


def sample_candidates(sampler: AffineSampler, state: PaperState) -> Tensor:
    """Returns (1, M, 2, 3) samples around the previous affine, in crop pixels."""
    noise = sampler.sample_velocities(1, draw=state.noise_index) * state.settings[..., None]
    velocities = sampler.momentum * state.manifold_velocity[:, None] + noise
    previous = geometry.between(state.window, state.target.affine)
    return geometry.step(previous[:, None], velocities, max_norm=_MAX_VELOCITY_NORM)


def score_candidates(network: AGRCNNNetwork, crop: Tensor, state: PaperState, samples: Tensor) -> Detection:
    """Returns each sample's regressed affine in crop pixels, its box from the crop's origin in frame pixels, and p₁."""
    features = network.extract_features(crop)
    fused = network.fuse_features(features, state.template, Memory([]))
    candidates = score_proposals(network, features, state.template, fused, samples, None, state.window)
    return Detection(candidates.affine, candidates.box, candidates.score)


def select_candidate(nms: AffineNMS, candidates: Detection, window: Tensor) -> Detection:
    """Returns the survivor of NMS with the highest score, in frame pixels."""
    survivor = nms(candidates.affine, candidates.score, candidates.box)
    box = ops.matmul(survivor["shares"], candidates.box)[:, 0] + ops.pad(geometry.get_center(window), [(0, 0), (0, 2)])
    return Detection(geometry.compose(window, survivor["affines"][:, 0]), box, survivor["scores"][:, 0])
