import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from inference_inputs import make_affine, make_settings, make_target, make_tensor

from tftrack.configs.model import ModelConfig
from tftrack.inference import redetection
from tftrack.inference.redetection import Mode
from tftrack.inference.state import Detection

BOX, DISTANT_BOX, CENTER = (120, 60, 20, 20), (150, 60, 20, 20), (130, 70)
REGION = (0, 0, 250, 150)
TILE_SIDE = 50
MODEL_CONFIG = ModelConfig(search_size=150, rectify=True, target_size=47.99)  # Crops of 62.5 px overlap by a fifth.


@tf.function(autograph=False)  # The tests run hundreds of passes, which are slow in eager mode.
def update_redetection(state, detection, target, region, settings):
    mode = redetection.decode_mode(state.mode)
    return redetection.update(state, mode, detection, target, region, SimpleNamespace(**settings), MODEL_CONFIG)


def run_pass(state, affine, score, target, settings, region=REGION):
    detection = Detection(affine, None, make_tensor(score))
    return update_redetection(state, detection, target, make_tensor(region), vars(settings))


def look_up_transition(mode, was_lost, score, is_displaced, max_crops, is_scan_due):
    """Returns (accepted, lost, next mode) from the module's table, for the default thresholds and the first tiles."""
    is_candidate, is_search = score >= 0.45, mode in (Mode.SEARCH, Mode.COARSE_SEARCH)
    if mode == Mode.LOCAL and max_crops and is_candidate and is_displaced:
        return False, True, Mode.VERIFY
    if mode == Mode.LOCAL and score >= (0.4 if was_lost else 0.25):
        return True, False, Mode.SCAN if max_crops and is_scan_due and score >= 0.7 else Mode.LOCAL
    if is_search and is_candidate:
        return False, True, Mode.VERIFY
    if mode == Mode.VERIFY and score >= 0.7:
        return True, False, Mode.LOCAL
    if mode in (Mode.SCAN, Mode.COARSE_SCAN):
        return False, False, Mode.VERIFY_DISTRACTOR if is_candidate else Mode.LOCAL
    if mode == Mode.VERIFY_DISTRACTOR:
        return False, False, Mode.LOCAL
    if max_crops <= (is_search or not was_lost):
        return False, True, Mode.LOCAL
    return False, True, Mode.SEARCH if is_search else Mode.COARSE_SEARCH


@pytest.mark.parametrize(
    ("mode", "was_lost"),
    [(mode, 0) for mode in (Mode.LOCAL, Mode.SCAN, Mode.COARSE_SCAN, Mode.VERIFY_DISTRACTOR)]
    + [(mode, 1) for mode in (Mode.LOCAL, Mode.SEARCH, Mode.COARSE_SEARCH, Mode.VERIFY)],
)
def test_redetection_matches_transition_table(mode, was_lost):
    target, settings = make_target(BOX, was_lost), [make_settings(max_redetection_crops=count) for count in range(3)]
    for inputs in itertools.product((0.1, 0.3, 0.42, 0.6, 0.8), (0, 1), range(3), (0, 1)):
        score, is_displaced, max_crops, is_scan_due = inputs
        values = {"mode": mode, "acceptance_threshold": 0.7, "scan_countdown": 1 - is_scan_due}
        state = redetection.init(target.affine)._replace(**{name: make_tensor(value) for name, value in values.items()})
        affine = make_affine(DISTANT_BOX if is_displaced else BOX)
        decision, state = run_pass(state, affine, score, target, settings[max_crops])
        actual = (decision.accepted[0], decision.lost[0], state.mode[0])
        assert actual == look_up_transition(mode, was_lost, *inputs), inputs
        assert state.again[0] == float(state.mode[0] != Mode.LOCAL.value)


@pytest.mark.parametrize(("was_lost", "lost_threshold", "expected"), [(1, 0.25, 0.7), (0, 0.25, 0.4), (0, 0, 0)])
def test_redetection_lowers_acceptance_threshold_for_tracked_target(was_lost, lost_threshold, expected):
    target, settings = make_target(BOX, was_lost), make_settings(lost_threshold=lost_threshold)
    _, state = run_pass(redetection.init(target.affine), make_affine(DISTANT_BOX), 0.9, target, settings)
    np.testing.assert_allclose(state.acceptance_threshold, [expected], atol=1e-6)


class FakeTracker:
    """Runs re-detection with a localizer that detects an object at the center of every crop."""

    def __init__(self, region=REGION, distractor_scan_interval=0, **changes):
        self.settings = make_settings(
            redetection_crop_scale=1, distractor_scan_interval=distractor_scan_interval, **changes
        )
        self.region, self.target = region, make_target(BOX)
        self.state = redetection.init(self.target.affine)

    def track_frame(self, get_score):
        """Returns the mode and the crop center of each pass of one frame. `get_score` maps a center to its score."""
        passes = []
        while not passes or self.state.again[0]:
            affine = self.state.search_affine
            center = tuple(np.round(affine[0, :, 2]).tolist())
            passes.append((Mode(int(self.state.mode[0])), center))
            decision, self.state = run_pass(
                self.state, affine, get_score(center), self.target, self.settings, self.region
            )
            self.target = self.target._replace(affine=decision.affine, score=decision.score, lost=decision.lost)
        return passes


@pytest.mark.parametrize(
    ("mode", "region", "tile_side", "first_center"),
    [(Mode.SEARCH, region, TILE_SIDE, (125, 75)) for region in (REGION, (100, 50, 100, 300), (100, 50, 50, 50))]
    + [(Mode.COARSE_SEARCH, (0, 0, 1440, 960), 480, (240, 240))],  # 24 sides of the target.
)
def test_search_visits_each_tile_once_starting_at_target(mode, region, tile_side, first_center):
    tracker, (x, y, width, height) = FakeTracker(region), region
    corners = itertools.product(range(x, x + width, tile_side), range(y, y + height, tile_side))
    expected = {(left + tile_side / 2, top + tile_side / 2) for left, top in corners}
    frames = [tracker.track_frame(lambda _: 0) for _ in range(11)]
    assert all(len(passes) == 4 and passes[0] == (Mode.LOCAL, CENTER) for passes in frames[1:])
    tiles = [center for passes in frames for pass_mode, center in passes if pass_mode == mode]
    assert tiles[0] == first_center
    assert set(tiles[: len(expected)]) == expected


def test_search_verifies_and_then_tracks_distant_target():
    tracker = FakeTracker()
    for _ in range(12):
        passes = tracker.track_frame(lambda center: 0.95 * (center == (225, 25)))
    assert passes == [(Mode.LOCAL, (225, 25))]
    assert not tracker.target.lost[0]


def test_search_continues_after_failed_verification():
    tracker = FakeTracker()
    passes = [each for _ in range(11) for each in tracker.track_frame(lambda center: 0.5 * (center == (225, 25)))]
    assert tracker.target.lost[0] and (Mode.VERIFY, (225, 25)) in passes
    assert len({center for mode, center in passes if mode == Mode.SEARCH}) == 15


def test_scan_follows_interval_and_keeps_result():
    tracker = FakeTracker(distractor_scan_interval=4)
    frames = [tracker.track_frame(lambda center: 0.9 if center == CENTER else 0.99) for _ in range(10)]
    scans = {index: passes[1] for index, passes in enumerate(frames) if len(passes) > 1}
    side_scans = [(Mode.SCAN, center) for center in ((160, 70), (100, 70), (130, 100), (130, 40))]
    assert scans == dict(enumerate([*side_scans, (Mode.COARSE_SCAN, (125, 75))])) | {8: side_scans[0]}
    np.testing.assert_array_equal(tracker.target.affine, make_affine(BOX))
    assert float(tracker.target.score[0]) == pytest.approx(0.9)
    assert not tracker.target.lost[0]


def test_scan_skips_sides_outside_region():
    tracker = FakeTracker((0, 55, 250, 30), distractor_scan_interval=4)  # The margins above and below are 5 px.
    frames = [tracker.track_frame(lambda center: 0.9 * (center == CENTER)) for _ in range(10)]
    scans = {index: passes[1][0] for index, passes in enumerate(frames) if len(passes) > 1}
    assert scans == {0: Mode.SCAN, 1: Mode.SCAN, 4: Mode.COARSE_SCAN, 8: Mode.SCAN}
