"""A seekable source whose frames encode their indices, and a tracker that looks up the objects of each frame."""

import numpy as np

from tftrack import Result
from tftrack.io.sources.base import Frame, Source
from tftrack.regions import affine_to_polygon, box_to_polygon, check_region, polygon_to_box

WIDTH, HEIGHT, OBJECT_SIZE = 400, 40, 20
MAX_DISTANCE = 8  # From the last position, within which the tracker finds an object.
DEGREES_PER_FRAME = 40


def create_box(center_x):
    return center_x - OBJECT_SIZE / 2, 10, OBJECT_SIZE, OBJECT_SIZE


def create_corners(center_x):
    return box_to_polygon(create_box(center_x))


class IndexSource(Source):
    is_replayable = True

    def __init__(self, frame_count):
        super().__init__("the scene", 10, None)
        self.frame_count = frame_count

    def read_frames(self, start=0):
        yield from map(self._create_frame, range(start, self.frame_count))

    def read_frames_backward(self, last):
        yield from map(self._create_frame, range(min(last, self.frame_count - 1), -1, -1))

    def compute_fingerprint(self):
        return str(self.frame_count)

    def _create_frame(self, index):
        return Frame(index, index / self.fps, np.full((HEIGHT, WIDTH, 3), index, np.uint8))


class ScriptedTracker:
    """Follows the nearest of `object_positions[frame index]`. Its score is a hash of its whole history.

    As in `Tracker.correct`, a box continues the angle, and four corners only its whole turns.
    """

    def __init__(self, object_positions, updated_frames=None):
        self._object_positions = object_positions
        self.updated_frames = [] if updated_frames is None else updated_frames  # Shared with spawned trackers.

    def spawn(self):
        return ScriptedTracker(self._object_positions, self.updated_frames)

    def init(self, frame, region, box_format):
        affine = check_region(region, WIDTH, HEIGHT)
        self.state = {"affine": affine, "angle": 0.0, "hash": affine.sum() % 1}
        return self._get_result(1.0, False)

    def set_pose(self, result):
        self.state = self.state | {"affine": result.affine, "angle": result.angle}

    def correct(self, frame, region, box_format):
        angle = float(self.state["angle"])
        self.init(frame, region, box_format)
        self.state["angle"] = angle if np.size(region) == 4 else 360.0 * round(angle / 360)
        return self._get_result(1.0, False)

    def update(self, frame):
        index, affine = int(frame[0, 0, 0]), self.state["affine"].copy()
        self.updated_frames.append(index)
        position = min(self._object_positions[index], key=lambda x: abs(x - affine[0, 2]), default=np.inf)
        lost = abs(position - affine[0, 2]) > MAX_DISTANCE
        affine[0, 2] = affine[0, 2] if lost else position
        history_hash = (self.state["hash"] * 7.3 + index * 0.37) % 1
        self.state = {"affine": affine, "angle": self.state["angle"] + DEGREES_PER_FRAME, "hash": history_hash}
        return self._get_result((0.1 if lost else 0.8) + 0.1 * history_hash, bool(lost))

    def _get_result(self, score, lost):
        affine = self.state["affine"]
        return Result(affine, polygon_to_box(affine_to_polygon(affine)), float(self.state["angle"]), float(score), lost)


def describe_result(result):
    """Converts a result to a value that compares exactly."""
    return result and (result.polygon.tolist(), result.box.tolist(), result.angle, result.score, result.lost)
