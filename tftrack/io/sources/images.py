"""Image directories and multi-page TIFFs as frame sources."""

import math
import threading
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from tftrack.errors import InputError
from tftrack.io.frames import EXIF_ORIENTATION_TAG, apply_orientation
from tftrack.io.images import check_pixel_count, decode_image, list_images, translate_decoder_errors
from tftrack.io.intensity import IntensityRange, measure_intensity_range
from tftrack.io.sources.base import Frame, Frames, Source, prefetch_frames
from tftrack.io.sources.position import Position

_THUMBNAIL_OR_MASK = 0b101  # Bits of the NewSubfileType tag.
_JPEG = 7  # The value of the Compression tag for which tifffile converts YCbCr to RGB.


class ImageSequence(Source):
    """A source whose frames are decoded independently, and have no timestamps."""

    frame_count: int
    is_replayable = True

    def read_frames(self, start: int = 0) -> Frames:
        return prefetch_frames(self._read_indices(range(start, self.frame_count)))

    def read_frames_backward(self, last: int) -> Frames:
        return prefetch_frames(self._read_indices(reversed(range(self.frame_count)[: last + 1])))

    def read_frame(self, index: int) -> Frame:
        if not 0 <= index < self.frame_count:
            raise self.make_missing_frame_error(Position(index))
        return self._make_frame(index, self._decode_frame(index))

    def count_frames(self) -> int:
        return self.frame_count

    @abstractmethod
    def _decode_frame(self, index: int) -> np.ndarray:
        """Returns a frame in its stored dtype."""

    def _get_frame_name(self, index: int) -> str:
        return f"frame {index} of {self.name}"

    def _measure_intensity_range(self) -> IntensityRange | None:
        return measure_intensity_range(self._decode_frame, self.frame_count)

    def _read_indices(self, indices: Iterable[int]) -> Frames:
        expected_format = None
        for index in indices:
            image = self._decode_frame(index)
            image_format = f"{image.shape[1]}x{image.shape[0]} {image.dtype.name}"
            expected_format = expected_format or image_format
            if image_format != expected_format:
                raise InputError(
                    f"{self._get_frame_name(index)} is {image_format}, but the previous frames are {expected_format}"
                )
            yield self._make_frame(index, image)


class ImageDirectory(ImageSequence):
    """A directory with one image file per frame."""

    def __init__(self, directory: Path, fps: float | None, intensity_range: IntensityRange | None) -> None:
        super().__init__(str(directory), fps, intensity_range)
        self.paths = list_images(directory)
        self.frame_count = len(self.paths)
        if not self.paths:
            raise InputError(f"{directory} has no images: pass the directory that contains the frames, or a video")

    def compute_fingerprint(self) -> str:
        listing = [(path.name, path.stat().st_size) for path in self.paths]
        return sha256(ascii((self.fps, listing, *(self._range_override or ()))).encode()).hexdigest()

    def _decode_frame(self, index: int) -> np.ndarray:
        return decode_image(self.paths[index])

    def _get_frame_name(self, index: int) -> str:
        return str(self.paths[index])


class TiffStack(ImageSequence):
    """A TIFF file with one page per frame. Thumbnails and masks are skipped."""

    def __init__(self, path: Path, fps: float | None, intensity_range: IntensityRange | None) -> None:
        import tifffile  # Imported here because other sources do not need it.

        super().__init__(str(path), fps, intensity_range)
        self._path = path
        self._lock = threading.Lock()
        self._tiff: Any = None  # Stays open between frames, because opening parses the first page's metadata.
        with translate_decoder_errors(self.name), tifffile.TiffFile(path) as tiff:
            self._page_offsets = [
                page.offset for page in tiff.pages if not page.aspage().subfiletype & _THUMBNAIL_OR_MASK
            ]
            # tifffile stops without an error at a link to a page that lies beyond the end of the file.
            tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
            if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
                raise InputError(f"{path} is corrupt or truncated after page {len(tiff.pages)}")
            series = tiff.series[0]
            stack_axes = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXS"}
            if sum(size > 1 for size in stack_axes.values()) > 1:
                raise InputError(f"{path} must have one page per frame, got axes {stack_axes}: export one channel")
            # ImageJ writes a stack of more than 4 GB as one page that is followed by the pixels of all frames.
            self._is_contiguous = series.is_truncated
            self.frame_count = math.prod(stack_axes.values()) if self._is_contiguous else len(self._page_offsets)
            if (stated_count := (tiff.imagej_metadata or {}).get("images", 0)) > self.frame_count:
                raise InputError(f"{path} is corrupt or truncated: it has {self.frame_count} of {stated_count} images")

    def compute_fingerprint(self) -> str:
        return self._hash_file(self._path)

    def close(self) -> None:
        with self._lock:
            if self._tiff is not None:
                self._tiff.close()
            self._tiff = None

    def _read_indices(self, indices: Iterable[int]) -> Frames:
        with closing(self):
            yield from super()._read_indices(indices)

    def _decode_frame(self, index: int) -> np.ndarray:
        import tifffile

        name = self._get_frame_name(index)
        with translate_decoder_errors(name), self._lock:
            tiff = self._tiff = tifffile.TiffFile(self._path) if self._tiff is None else self._tiff
            tiff.filehandle.seek(self._page_offsets[0 if self._is_contiguous else index])
            page = tifffile.TiffPage(tiff, index)
            check_pixel_count(name, page.imagewidth, page.imagelength)
            if self._is_contiguous:
                offset = page.dataoffsets[0] + index * page.nbytes
                dtype = np.dtype(page.dtype).newbyteorder(tiff.byteorder)
                image = tiff.filehandle.read_array(dtype, page.size, offset).reshape(page.shape)
            else:
                image = page.asarray()
            color_space = tifffile.PHOTOMETRIC(page.photometric).name
            if "S" in page.axes:
                image = np.moveaxis(image, page.axes.index("S"), -1)
                image = image[..., 0] if color_space.startswith("MINIS") else image[..., :3]
            if image.dtype == bool:
                image = image * np.uint8(255)
            if color_space == "PALETTE" and page.colormap is not None:
                image = (page.colormap.T >> 8).astype(np.uint8)[image]
            elif color_space == "MINISWHITE":
                image = -image if image.dtype.kind == "f" else ~image
            elif color_space not in ("MINISBLACK", "RGB") and (color_space, page.compression) != ("YCBCR", _JPEG):
                raise InputError(f"{name} must be gray, RGB or palette color, got {color_space}")
            return apply_orientation(image, page.tags.valueof(EXIF_ORIENTATION_TAG, 1))
