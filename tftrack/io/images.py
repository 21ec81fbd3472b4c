"""Reads, writes and lists image files."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np

from tftrack.atomic import atomic_open
from tftrack.errors import InputError
from tftrack.io.frames import EXIF_ORIENTATION_TAG, MAX_SIDE, to_rgb
from tftrack.io.intensity import IntensityRange, convert_to_uint8, measure_intensity_range

ImageFile = str | os.PathLike[str] | BinaryIO  # A path, or a seekable binary file with a `name` for messages.

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (".avif", ".bmp", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".webp", *TIFF_SUFFIXES)
_NUMBERED_NAME = re.compile(r"\d+\.\w+")
_NUMBER = re.compile(r"\d+(?:[.,](\d+))?")  # Captures the digits after the decimal separator.
_DOTTED_RUN = re.compile(r"\d+(?:[.,]\d+){2,}")  # Three or more numbers, such as a date, have no decimal separator.


class ImageHeader(NamedTuple):
    """The stored size of an image, and the EXIF orientation (1 to 8) that `read_image` applies to it."""

    width: int
    height: int
    orientation: int


def read_image(file: ImageFile, intensity_range: IntensityRange | None = None) -> np.ndarray:
    """Reads an image file as (H, W, 3) RGB uint8, with its EXIF orientation applied.

    Args:
        file: a path or a binary file.
        intensity_range: the values to map to 0 and 255. By default a high-depth image is mapped from its own range,
            so pass the result of `measure_image_range` for the frames of a clip.
    """
    return to_rgb(convert_to_uint8(decode_image(file), intensity_range))


def measure_image_range(files: Sequence[ImageFile]) -> IntensityRange | None:
    """Measures the intensity range of a clip's image files. Returns None if they are 8-bit."""
    return measure_intensity_range(lambda index: decode_image(files[index]), len(files))


def decode_image(file: ImageFile) -> np.ndarray:
    """Reads an image file as (H, W) or RGB (H, W, 3) in its stored dtype, with its EXIF orientation applied."""
    with _open_image_file(file) as stream:
        read_image_header(stream, read_orientation=False)
        stream.seek(0)
        # `cv2.imread` cannot open non-ASCII paths on Windows.
        image = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
        if image is None:
            raise InputError(f"{stream.name} is corrupt or is not an image")
    if image.ndim == 2:
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.dtype == np.uint8 else image[..., 2::-1]


def read_image_header(file: ImageFile, read_orientation: bool = True) -> ImageHeader:
    """Reads an image's header, and rejects an oversized or multi-page image before it is decoded.

    Args:
        file: a path or a binary file.
        read_orientation: False reports orientation 1, which saves decoding a PNG, whose EXIF may follow its pixels.
    """
    with _open_image_file(file) as stream:
        is_tiff = stream.read(2) in (b"II", b"MM")
        stream.seek(0)
        return _read_tiff_header(stream) if is_tiff else _read_pillow_header(stream, read_orientation)


def check_pixel_count(name: str, width: int, height: int) -> None:
    if width * height > MAX_SIDE**2:
        raise InputError(f"{name} is larger than {MAX_SIDE}x{MAX_SIDE} pixels, got {width}x{height}")


@contextmanager
def translate_decoder_errors(name: str) -> Iterator[None]:
    """Raises `InputError` in place of the many exception types that image libraries raise on a corrupt file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{name} is corrupt or is not an image") from error


def write_image(path: str | os.PathLike[str], image: np.ndarray) -> None:
    """Writes an RGB image in the format that the extension of `path` names."""
    suffix = Path(path).suffix.lower()
    if suffix not in IMAGE_SUFFIXES:
        raise InputError(f"{path} must have an image extension, such as .png or .jpg, got {suffix!r}")
    with atomic_open(path, "wb") as file:
        file.write(cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1])


def list_images(directory: str | os.PathLike[str]) -> list[Path]:
    """Lists the paths of `list_image_names`."""
    return [Path(directory, name) for name in list_image_names(directory)]


def list_image_names(directory: str | os.PathLike[str]) -> list[str]:
    """Lists a directory's images in frame order, without hidden files: 2 precedes 10, and t0.04 precedes t0.2.

    Raises:
        InputError: if the order depends on whether a dot in the names is a decimal point, and they do not show which.
    """
    names = sorted(
        entry.name
        for entry in os.scandir(directory)
        if entry.name.lower().endswith(IMAGE_SUFFIXES) and not entry.name.startswith(".") and not entry.is_dir()
    )
    # Benchmarks zero-pad their frame numbers, and skipping the sort keys matters for their millions of files.
    if len(set(map(len, names))) == 1 and all(map(_NUMBERED_NAME.fullmatch, names)):
        return names
    stems = {name: _DOTTED_RUN.sub(lambda run: re.sub("[.,]", "_", run[0]), name.rpartition(".")[0]) for name in names}
    integer_order = sorted(names, key=lambda name: make_natural_key(stems[name]))
    decimal_order = sorted(names, key=lambda name: _make_decimal_key(stems[name]))
    if integer_order == decimal_order:
        return integer_order
    is_decimal = _infer_decimal_point(list(stems.values()))
    if is_decimal is None:
        first, second = next(pair for pair in zip(integer_order, decimal_order, strict=True) if pair[0] != pair[1])
        raise InputError(
            f"the frame order in {directory} is ambiguous: {first} precedes {second} as integers, "
            "but follows it as a decimal; pad the numbers to the same number of digits"
        )
    return decimal_order if is_decimal else integer_order


def make_natural_key(name: str) -> list[str | int]:
    """Makes a sort key that ignores letter case and compares runs of digits as integers."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))]


@contextmanager
def _open_image_file(file: ImageFile) -> Iterator[BinaryIO]:
    opened = Path(file).open("rb") if isinstance(file, str | os.PathLike) else nullcontext(file)  # noqa: SIM115
    with opened as stream, translate_decoder_errors(stream.name):
        stream.seek(0)
        yield stream


def _read_pillow_header(stream: BinaryIO, read_orientation: bool) -> ImageHeader:
    from PIL import Image  # Imported here because tracking a video does not need it.

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(stream)
    except Image.DecompressionBombError as error:
        pixel_count = re.findall(r"\d+", str(error))[0]  # Pillow reports the size only in its message.
        raise InputError(f"{stream.name} is larger than {MAX_SIDE}x{MAX_SIDE} pixels, got {pixel_count}") from None
    check_pixel_count(stream.name, *image.size)
    return ImageHeader(*image.size, image.getexif().get(EXIF_ORIENTATION_TAG, 1) if read_orientation else 1)


def _read_tiff_header(stream: BinaryIO) -> ImageHeader:
    import tifffile  # Pillow cannot parse the header of a float64 or float RGB TIFF.

    first_page, *other_pages = (page.aspage() for page in tifffile.TiffFile(stream).pages)
    if any(page.shape == first_page.shape and not page.subfiletype for page in other_pages):
        raise InputError(f"{stream.name} has {1 + len(other_pages)} pages: pass a multi-page TIFF as a video")
    check_pixel_count(stream.name, first_page.imagewidth, first_page.imagelength)
    orientation = int(first_page.tags.valueof(EXIF_ORIENTATION_TAG, 1))
    return ImageHeader(first_page.imagewidth, first_page.imagelength, orientation)


def _make_decimal_key(name: str) -> list[str | Decimal]:
    parts = re.split(r"(\d+(?:[.,]\d+)?)", name.casefold())
    return [Decimal(part.replace(",", ".")) if index % 2 else part for index, part in enumerate(parts)]


def _infer_decimal_point(stems: list[str]) -> bool | None:
    """Infers whether the digits after a dot are a fraction (True) or a counter (False). Returns None if ambiguous.

    Where their width varies, only a fraction has a leading zero beyond the minimum width (0.04 beside 0.2), and only
    a counter has a trailing zero there (1.10 beside 1.2).
    """
    has_leading_zero = has_trailing_zero = False
    for field in zip_longest(*map(_NUMBER.findall, stems), fillvalue=""):
        min_width = min(map(len, filter(None, field)), default=0)
        has_leading_zero |= any(len(digits) > min_width and digits[0] == "0" for digits in field)
        has_trailing_zero |= any(len(digits) > min_width and digits[-1] == "0" for digits in field)
    return None if has_leading_zero == has_trailing_zero else has_leading_zero
