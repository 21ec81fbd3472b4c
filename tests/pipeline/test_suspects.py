import numpy as np
import pytest

from tftrack import Result
from tftrack.io.marks import ABSENT
from tftrack.pipeline import suspects
from tftrack.pipeline.suspects import MAX_LISTED_RANGES, SuspectDetector, SuspectRange, format_ranges
from tftrack.pipeline.targets import Target

BOX = np.array([0, 0, 20, 20])
FIRST_INDEX = 100


@pytest.fixture(autouse=True, params=[7, 256])
def block_frame_count(request, monkeypatch):
    monkeypatch.setattr(suspects, "_BLOCK_FRAME_COUNT", request.param)


def create_result(x=0, score=0.9, lost=False):
    return Result(np.array([[20, 0, x], [0, 20, 10]], float), BOX, 0.0, score, lost)


def find_ranges(*tracks, regions=(), stops=None):
    marked_regions = dict.fromkeys([FIRST_INDEX, *regions], BOX)
    detector = SuspectDetector([Target(name, marked_regions, stops or {}) for name in "ab"[: len(tracks)]], FIRST_INDEX)
    for results in zip(*tracks, strict=True):
        detector.update(results)
    return list(map(str, detector.find_ranges()))


GOOD, LOST, LOW = create_result(), create_result(score=0.1, lost=True), create_result(score=0.3)


def test_detector_reports_lost_range_and_redetection():
    track = [GOOD] * 4 + [LOST] * 9 + [create_result(200)] * 3
    assert find_ranges(track) == ["'a', frames 104 to 112: lost", "'a', frame 113: re-detection"]


def test_detector_ignores_absent_frames_and_marks():
    track = [GOOD] * 4 + [LOST] * 9 + [create_result(200)] * 3 + [GOOD] * 2
    assert find_ranges(track, regions=[113, 116], stops={106: ABSENT}) == ["'a', frames 104 to 105: lost"]


def test_detector_drops_short_low_score_ranges_and_joins_nearby_ones():
    track = [GOOD, LOW, LOW, GOOD] + [LOW] * 3 + [GOOD] * 10 + [LOW] * 3 + [GOOD] * 11 + [LOW] * 3
    assert find_ranges(track) == ["'a', frames 104 to 119: low score", "'a', frames 131 to 133: low score"]


def test_detector_reports_jump_but_not_fast_motion():
    assert find_ranges([create_result(x) for x in (0, 0, 0, 0, 0, 30, 30, 30)]) == ["'a', frame 105: jump"]
    assert find_ranges([create_result(x) for x in (0, 10, 30, 60, 90, 120, 150)]) == []


def test_detector_reports_merge_but_not_crossing():
    other = [create_result(x) for x in [12] * 3 + [2] * 9 + [12] * 20 + [2] * 10]
    assert find_ranges([GOOD] * len(other), other) == ["'a', frames 132 to 141: merge with 'b'"]


def test_format_ranges_groups_nearby_reasons_and_limits_lines():
    ranges = [
        SuspectRange(4, 9, "a", "lost"),
        SuspectRange(5, 5, "b", "jump"),
        SuspectRange(10, 10, "a", "re-detection"),
    ]
    assert format_ranges(ranges)[1:] == ["  'a', frames 4 to 10: lost, re-detection", "  'b', frame 5: jump"]
    lines = format_ranges(SuspectRange(50 * index, 50 * index, "a", "jump") for index in range(MAX_LISTED_RANGES + 4))
    assert len(lines) == MAX_LISTED_RANGES + 2 and "and 4 more" in lines[-1]
