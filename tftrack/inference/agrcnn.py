"""AGRCNN's localizer: the order in which its components run on one crop."""

from typing import NamedTuple

from keras import ops

from tftrack.configs.tracking import AGRCNNTracking
from tftrack.geometry import Tensor
from tftrack.inference import alignment, distractors, memory, proposals, scoring, smoothing
from tftrack.inference.network import AGRCNNNetwork, Memory, Template
from tftrack.inference.predicates import greater_equal, logical_and, logical_not, select
from tftrack.inference.state import Localization, SearchPass, TargetState

_UPDATE_COUNT_PERIOD = 1024  # `update_count` wraps, so that float32 holds it exactly in a video of any length.


class AGRCNNState(NamedTuple):
    template: Template
    memory: Memory
    proposals: proposals.ProposalState
    distractors: distractors.DistractorState
    smoothing: smoothing.SmoothingState
    alignment: alignment.AlignmentState
    has_texture: Tensor  # (1,) whether the template crop shows anything that can be localized
    update_count: Tensor  # (1,) accepted detections


class AGRCNNLocalizer:
    """Implements `Localizer`. A network without an affine loss is tracked with axis-aligned boxes, and not aligned."""

    state_type = AGRCNNState

    def __init__(self, network: AGRCNNNetwork) -> None:
        self._network = network
        self._is_affine = network.config.affine_weight > 0

    def init(self, crop: Tensor, crop_affine: Tensor, target: TargetState) -> AGRCNNState:
        features = self._extract_features(crop)
        template, _ = self._network.encode_template(features, crop_affine)
        return AGRCNNState(
            template=template,
            memory=memory.init(self._network, features, crop_affine),
            proposals=proposals.init(self._network),
            distractors=distractors.init(template.template_features[-1]),
            smoothing=smoothing.init(target.affine),
            alignment=alignment.init(crop, crop_affine) if self._is_affine else alignment.AlignmentState(),
            has_texture=scoring.detect_texture(crop),
            update_count=ops.zeros((1,)),
        )

    def update(
        self, state: AGRCNNState, search: SearchPass, target: TargetState, settings: AGRCNNTracking
    ) -> Localization:
        network = self._network
        features = distractors.mask_target_cells(network.necks, self._extract_features(search.crop), search, target)
        fused = network.fuse_features(features, state.template, memory.read(state.memory, search))

        window = scoring.create_window(search, target, settings)
        affines, score_map = proposals.generate_proposals(network, state.proposals, fused, window, state.update_count)
        candidates = scoring.score_proposals(
            network, features, state.template, fused, affines, score_map, search.window
        )
        # The network scores a blank template about 0.5 anywhere on a blank background.
        candidates = candidates._replace(score=candidates.score * state.has_texture)

        def sample_features(affines: Tensor) -> Tensor:
            return network.necks[-1].sample_features(features[-1], affines)

        dynamic_template = state.memory.dynamic_template[-1]
        candidates, known_distractors = distractors.reject_candidates(
            state.distractors, candidates, sample_features, dynamic_template, search, target, settings
        )
        best = scoring.select_candidate(candidates, window, network.nms)
        known_distractors = distractors.update(known_distractors, best, sample_features, search, target, settings)

        next_memory = memory.update(state.memory, network, features, best, settings)
        detection, next_smoothing = smoothing.update(state.smoothing, best, search, target, settings, self._is_affine)
        next_alignment = state.alignment
        if self._is_affine:
            is_visible = logical_and(
                greater_equal(best.score, settings.lost_threshold), logical_not(search.is_scanning)
            )
            affine, next_alignment = alignment.update(
                state.alignment, best.affine, detection.affine, search, is_visible, state.update_count, settings
            )
            detection = detection._replace(affine=affine)

        rejected_state = state._replace(distractors=known_distractors)
        accepted_state = rejected_state._replace(
            memory=next_memory,
            proposals=proposals.update(state.proposals, detection.affine, search, target),
            smoothing=next_smoothing,
            alignment=next_alignment,
            update_count=select(
                greater_equal(state.update_count + 1, _UPDATE_COUNT_PERIOD), 0.0, state.update_count + 1
            ),
        )
        return Localization(detection, accepted_state, rejected_state)

    def _extract_features(self, crop: Tensor) -> list[Tensor]:
        return [ops.cast(level, "float32") for level in self._network.extract_features(crop)]
