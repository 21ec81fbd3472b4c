"""One target in one video."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tftrack.datasets.frames import ImageFiles, VideoFrames
from tftrack.datasets.masks import CocoSegmentation, LabelImages
from tftrack.errors import InputError

FrameReader = ImageFiles | VideoFrames
MaskReader = LabelImages | CocoSegmentation


@dataclass(frozen=True, eq=False)
class AnnotatedSequence:
    """One target in one video. A still image is a sequence of length 1.

    A sequence holds no open file, so it can be pickled.

    Attributes:
        name: unique within its data set.
        polygons: (T, 4, 2) in continuous 0-based pixels, NaN where the target is absent or the frame is unlabeled.
        frame_reader: None if the data set has only annotations, which suffices to score results.
        mask_reader: None if the data set has no masks.
        upright: whether the annotations are axis-aligned boxes rather than polygons.
        labeled_indices: the frames that were annotated, as present or as absent. None if all were.
        attributes: the benchmark's tags for this sequence, such as `OCC`.
        size: the frames' width and height, if the annotations state them.
        skipped_row_count: the number of leading rows of the annotation file that the benchmark excludes.
    """

    name: str
    polygons: np.ndarray
    frame_reader: FrameReader | None = None
    mask_reader: MaskReader | None = None
    upright: bool = True
    labeled_indices: tuple[int, ...] | None = None
    attributes: tuple[str, ...] = ()
    size: tuple[int, int] | None = None
    skipped_row_count: int = 0

    def __post_init__(self) -> None:
        if self.frame_reader is not None and len(self.frame_reader) != len(self):
            raise InputError(f"sequence {self.name} has {len(self.frame_reader)} frames but {len(self)} annotations")

    def __len__(self) -> int:
        return len(self.polygons)

    @property
    def present(self) -> np.ndarray:
        """(T,) whether each frame has a region."""
        return ~np.isnan(self.polygons[:, 0, 0])

    @property
    def labeled(self) -> np.ndarray:
        """(T,) whether each frame was annotated. The target is absent where `labeled & ~present`."""
        indices = np.arange(len(self))
        return np.isin(indices, indices if self.labeled_indices is None else self.labeled_indices)

    @property
    def has_frames(self) -> bool:
        return self.frame_reader is not None

    @property
    def has_masks(self) -> bool:
        return self.mask_reader is not None

    def frame(self, index: int) -> np.ndarray:
        """Returns an (H, W, 3) RGB uint8 frame, or raises `InputError`. Ascending `index` is fastest in a video."""
        return self._get_frame_reader().read_frame(range(len(self))[index])

    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        """Yields the frames from `start` on, decoding one at a time."""
        reader = self._get_frame_reader()
        if isinstance(reader, VideoFrames):
            return reader.read_frames(start)
        return map(reader.read_frame, range(len(self))[start:])

    def mask(self, index: int) -> np.ndarray | None:
        """Returns an (H, W) bool mask aligned with `frame(index)`, or None if the frame has none."""
        return self.mask_reader.read_mask(range(len(self))[index]) if self.mask_reader else None

    def _get_frame_reader(self) -> FrameReader:
        if self.frame_reader is None:
            raise InputError(f"sequence {self.name} has annotations but no frames")
        return self.frame_reader
