"""Frame sources: video files, images, cameras, streams and iterables."""

import re
from os import PathLike, fspath
from pathlib import Path
from urllib.parse import urlsplit

from tftrack.errors import InputError
from tftrack.io.images import IMAGE_SUFFIXES, TIFF_SUFFIXES, read_image_header
from tftrack.io.intensity import IntensityRange
from tftrack.io.sources.base import Source
from tftrack.io.sources.images import ImageDirectory, TiffStack

# Identifies the videos in a directory. A file that is named explicitly may have any extension.
VIDEO_FILE_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".gif", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"),
)


def open_source(
    location: str | PathLike[str] | int, fps: float | None = None, intensity_range: IntensityRange | None = None
) -> Source:
    """Opens the source that `location` names.

    Args:
        location: a video file, a multi-page TIFF, an image directory, a camera (0, /dev/video0), a pipe or a URL.
        fps: overrides the source's timestamps, so that each frame's time is its index divided by `fps`.
        intensity_range: the pixel values to map to 0 and 255. By default it is measured, for high-depth sources only.
    """
    # These modules import PyAV, which frames in memory do not need.
    from tftrack.io.sources.stream import Camera, Stream
    from tftrack.io.sources.video import VideoFile

    name = str(location) if isinstance(location, int) else fspath(location)
    if not name:
        raise InputError("the video path is empty")
    if name.lower().startswith("file://"):
        name = _convert_file_url(name)
    elif re.match(r"\w{2,}://", name):  # A single letter is a Windows drive.
        return Stream(name, fps, intensity_range)
    path = Path(name)
    if isinstance(location, int) or (name.isdecimal() and not path.exists()):
        return Camera(int(name), fps, intensity_range)
    if device := re.fullmatch(r"/dev/video(\d+)", name):
        return Camera(int(device[1]), fps, intensity_range)
    if not path.exists():
        raise InputError(f"{name} does not exist")
    if path.is_dir():
        return ImageDirectory(path, fps, intensity_range)
    if not path.is_file():
        return Stream(str(path.absolute()), fps, intensity_range)
    if path.suffix.lower() in TIFF_SUFFIXES:
        return TiffStack(path, fps, intensity_range)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        read_image_header(path, read_orientation=False)  # FFmpeg decodes an image of any size while probing it.
    return VideoFile(path, fps, intensity_range)


def _convert_file_url(url: str) -> str:
    from urllib.request import url2pathname  # Imported here because it loads the HTTP and TLS modules.

    _, host, path, _, _ = urlsplit(url)
    if host.endswith(":"):  # file://C:/clip.mp4 has its drive in the position of the host.
        path = f"/{host}{path}"
    elif host not in ("", "localhost"):
        path = f"//{host}{path}"
    return url2pathname(path)
