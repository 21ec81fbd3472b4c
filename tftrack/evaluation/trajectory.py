"""A tracker's output for one pass over a sequence."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class FrameStatus(IntEnum):
    """The status of a frame under the reset protocol. The first three values are VOT's codes in result files."""

    SKIPPED = 0
    INITIALIZED = 1
    FAILED = 2
    TRACKED = 3


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The T predictions from frame `start_index` to the end of the sequence.

    Attributes:
        polygons: (T, 4, 2) in 0-based pixels, NaN where there is no prediction.
        start_index: index of the first frame in the sequence.
        seconds: (T,) duration of `init` or `update`, NaN where neither ran. None if the pass was not timed.
        statuses: (T,) `FrameStatus` values under the reset protocol, otherwise None.
    """

    polygons: np.ndarray
    start_index: int = 0
    seconds: np.ndarray | None = None
    statuses: np.ndarray | None = None
