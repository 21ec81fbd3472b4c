"""One tracker's results from a mark onward, in temporary files."""

import uuid
import weakref
from pathlib import Path

import numpy as np

from tftrack.io.sources.base import Frame
from tftrack.pipeline.result_log import pack_results, unpack_results
from tftrack.tracking.result import Result
from tftrack.tracking.runtime import State


class StoredPass:
    """The results of consecutive frames, and the tracker's state after the last. One thread appends; any may read.

    The files are deleted with the object, and stay closed between calls, because each mark has a pass.

    Args:
        origin_index: the first frame that is appended.
        step: 1 for a forward pass, or -1 for a backward pass.
    """

    def __init__(self, directory: Path, dtype: np.dtype, origin_index: int, step: int = 1) -> None:
        self.id = uuid.uuid4().hex
        self.next_index = self._origin_index = origin_index
        self._dtype, self._step = dtype, step
        self._records_path, self._state_path = directory / f"{self.id}.bin", directory / f"{self.id}.npz"
        self._cached_results: dict[int, Result | None] = {}
        for path in (self._records_path, self._state_path):
            weakref.finalize(self, path.unlink, missing_ok=True)

    def append(self, frame: Frame, result: Result) -> None:
        with self._records_path.open("ab") as file:
            file.write(pack_results(frame.time, [result], self._dtype).tobytes())
        self.next_index += self._step

    def read_records(self, start: int, stop: int) -> np.ndarray:
        """Returns the records of the appended frames `start` to `stop` - 1, in ascending order."""
        offset = start - self._origin_index if self._step > 0 else self._origin_index - (stop - 1)
        records = np.fromfile(self._records_path, self._dtype, stop - start, offset=offset * self._dtype.itemsize)
        return records[:: self._step]

    def read_result(self, frame_index: int) -> Result | None:
        return unpack_results(self.read_records(frame_index, frame_index + 1))[0]

    def read_cached_result(self, frame_index: int) -> Result | None:
        """Reads a result only once. For the few frames that are next to a mark."""
        if frame_index not in self._cached_results:
            self._cached_results[frame_index] = self.read_result(frame_index)
        return self._cached_results[frame_index]

    def save_state(self, state: State) -> None:
        np.savez(self._state_path, allow_pickle=False, **state)

    def load_state(self) -> State:
        with np.load(self._state_path) as arrays:
            return dict(arrays)
