"""Frame readers: picklable references to a sequence's image files or video file."""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from tftrack.errors import InputError
from tftrack.io import images
from tftrack.io.frames import apply_orientation, to_rgb
from tftrack.io.intensity import IntensityRange, convert_to_uint8
from tftrack.io.sources import open_source
from tftrack.io.sources.base import Source

WHOLE_FILE = (0, -1)  # As a byte range: offset and length.
MAX_OPEN_DECODERS = 4  # Per process. Each holds a file handle and its reference frames.
_MAX_CACHED_CLIPS = 4096  # A closed source holds only timestamps and an intensity range.
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # Every other EXIF orientation is its own inverse.

_open_sources: deque[Source] = deque()  # Least recently opened first.


@dataclass(frozen=True)
class ImageFiles:
    """A clip with an image file per frame, or a still image.

    Attributes:
        label_size: the width and height that the labels refer to, if they state it.
        exif: whether the labels refer to the image after EXIF rotation. None infers it from `label_size`.
        intensity_range: None measures it over all images in `directory`, as tracking does.
        byte_range: the offset and length of an image that is embedded in a larger file.
    """

    directory: str
    names: tuple[str, ...]
    label_size: tuple[int, int] | None = None
    exif: bool | None = True
    intensity_range: IntensityRange | None = None
    byte_range: tuple[int, int] = WHOLE_FILE

    def __len__(self) -> int:
        return len(self.names)

    def read_frame(self, index: int) -> np.ndarray:
        path = Path(self.directory, self.names[index])
        file = read_bytes(path, *self.byte_range)
        image, intensity_range = images.decode_image(file), self.intensity_range
        if intensity_range is None and image.dtype != np.uint8 and len(self) > 1:
            intensity_range = _measure_directory_range(path.parent, path.parent.stat().st_mtime_ns)
        return _align_with_labels(to_rgb(convert_to_uint8(image, intensity_range)), file, self.label_size, self.exif)


@dataclass(frozen=True)
class VideoFrames:
    """A video file or a multi-page TIFF. Its decoder belongs to the process, so this object holds no open file."""

    path: str
    frame_count: int
    modification_time: int
    intensity_range: IntensityRange | None = None

    @classmethod
    def from_file(cls, path: Path, intensity_range: IntensityRange | None) -> "VideoFrames":
        with closing(open_source(path)) as source:
            return cls(str(path), source.count_frames(), path.stat().st_mtime_ns, intensity_range)

    def __len__(self) -> int:
        return self.frame_count

    def read_frame(self, index: int) -> np.ndarray:
        return self._get_source().read_frame(index).image

    def read_frames(self, start: int) -> Iterator[np.ndarray]:
        return (frame.image for frame in self._get_source().read_frames(start))

    def _get_source(self) -> Source:
        """Returns this process's source for the file, and closes the decoders beyond `MAX_OPEN_DECODERS`."""
        source = _open_cached_source(self)
        if source not in _open_sources:
            _open_sources.append(source)
        while len(_open_sources) > MAX_OPEN_DECODERS:
            _open_sources.popleft().close()
        return source


def find_images(*directories: Path) -> ImageFiles | None:
    """Returns the images, in frame order, of the first directory that has any."""
    for directory in directories:
        if directory.is_dir() and (names := images.list_image_names(directory)):
            return ImageFiles(str(directory), tuple(names))
    return None


def read_bytes(path: Path, offset: int, length: int) -> io.BytesIO:
    """Reads a byte range of a file into a buffer whose `name` identifies it in error messages."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            buffer = io.BytesIO(file.read(length))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    buffer.name = f"{path} at byte {offset}" if offset else str(path)
    return buffer


def check_label_size(name: str, image: np.ndarray, label_size: tuple[int, int] | None) -> None:
    if label_size and image.shape[1::-1] != label_size:
        raise InputError(
            f"{name} is {image.shape[1]}x{image.shape[0]}, but its labels are for {label_size[0]}x{label_size[1]}"
        )


@lru_cache(_MAX_CACHED_CLIPS)
def _open_cached_source(video: VideoFrames) -> Source:
    return open_source(video.path, intensity_range=video.intensity_range)


@lru_cache(_MAX_CACHED_CLIPS)
def _measure_directory_range(directory: Path, modification_time: int) -> IntensityRange | None:
    """Measures a clip's range. `modification_time` only invalidates the cache."""
    return images.measure_image_range(images.list_images(directory))


def _align_with_labels(
    image: np.ndarray, file: io.BytesIO, label_size: tuple[int, int] | None, exif: bool | None
) -> np.ndarray:
    """Undoes the EXIF rotation of `image` if the labels refer to its stored pixels, and checks its size."""
    orientation = 1 if exif else images.read_image_header(file).orientation
    if orientation in range(2, 9):
        height, width = image.shape[:2]
        # Only orientations 5 to 8 of a non-square image change its size.
        if exif is None and (label_size is None or orientation < 5 or width == height):
            raise InputError(
                f"{file.name} has EXIF orientation {orientation}, and its labels may refer to either orientation: "
                "add the option exif=1 if they refer to the displayed image, or exif=0 if to the stored pixels"
            )
        if exif is False or label_size != (width, height):
            image = apply_orientation(image, _INVERSE_ORIENTATIONS.get(orientation, orientation))
    check_label_size(file.name, image, label_size)
    return image
