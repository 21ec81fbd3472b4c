"""The `folder` kind: videos or image directories, each with a box table in 0-based pixels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tftrack.datasets.frames import VideoFrames, find_images
from tftrack.datasets.readers.annotations import read_target_sequences
from tftrack.datasets.readers.listing import Entry, create_layout_error, list_directory
from tftrack.datasets.sequence import AnnotatedSequence, FrameReader
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError
from tftrack.io.images import TIFF_SUFFIXES
from tftrack.io.sources import VIDEO_FILE_SUFFIXES

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
_FRAME_DIRECTORY_NAMES = {"color", "frames", "images", "img"}


def list_entries(spec: DatasetSpec) -> list[Entry]:
    entries = _list_clip_entries(spec, spec.root) or _list_collection_entries(spec)
    if not entries:
        raise create_layout_error(spec, "NAME.mp4 or NAME/ with NAME.txt beside it, or NAME/groundtruth.txt")
    [(name, count)] = Counter(entry.name for entry in entries).most_common(1)
    if count > 1:
        raise InputError(f"{spec.path} has {count} videos or annotation files named {name}: expected one")
    return entries


def _list_collection_entries(spec: DatasetSpec) -> list[Entry]:
    """Lists the clips in the root, whose tables are beside them or inside their directories."""
    paths, entries = list_directory(spec.root), []
    tables: dict[str, list[Path]] = {}
    for path in filter(_is_table, paths):
        tables.setdefault(path.stem.casefold(), []).append(path)
    for path in paths:
        if path.is_dir() or _is_video(path) or path.suffix.lower() in TIFF_SUFFIXES:
            name = path.name if path.is_dir() else path.stem
            clip_entries = (
                [_create_entry(spec, name, table, path) for table in tables.get(name.casefold(), ())]
                or _list_clip_entries(spec, path)
                or [_create_entry(spec, name, table, path) for table in tables.get(f"{name}.track".casefold(), ())]
            )
            if not clip_entries and _has_frames(path) and not _is_written_video(path):
                raise InputError(f"{path} has no annotations: expected {name}.txt or {name}.track.csv beside it")
            entries += clip_entries
    # Tables without frames suffice to score results.
    return entries or [_create_entry(spec, path.stem, path, path.with_suffix("")) for path in filter(_is_table, paths)]


def _list_clip_entries(spec: DatasetSpec, directory: Path) -> list[Entry]:
    """Lists the targets of a directory that has `groundtruth.txt`, or a `groundtruth.LABEL.txt` per target."""
    paths = list_directory(directory)
    tables = [path for path in paths if _is_table(path) and path.name.lower().partition(".")[0] == "groundtruth"]
    clips = [path for path in paths if _is_video(path) or path.name.lower() in _FRAME_DIRECTORY_NAMES]
    if tables and len(clips) > 1:
        raise InputError(f"{directory} has both {clips[0].name} and {clips[1].name}: expected one video")
    # A single TIFF is a stack; several are the frames.
    tiffs = [path for path in paths if path.suffix.lower() in TIFF_SUFFIXES]
    clip = clips[0] if clips else tiffs[0] if len(tiffs) == 1 else directory
    return [_create_entry(spec, directory.name + Path(table.stem).suffix, table, clip) for table in tables]


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLE_SUFFIXES


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_FILE_SUFFIXES


def _is_written_video(path: Path) -> bool:
    """Returns whether `path` is a rendered, blurred or stabilized video, which `tftrack-review` saves beside a clip."""
    from tftrack.io.writers.encoder import VIDEO_SUFFIXES, is_tagged_video  # Imports PyAV, which images do not need.

    return path.suffix.lower() in VIDEO_SUFFIXES and is_tagged_video(path)


def _has_frames(path: Path) -> bool:
    images = find_images(path, *(path / name for name in _FRAME_DIRECTORY_NAMES))
    return bool(images) or any(map(_is_video, [path, *list_directory(path)]))


def _create_entry(spec: DatasetSpec, name: str, table: Path, clip: Path) -> Entry:
    return Entry(name, (table, clip), partial(_read_targets, spec, name, table, clip))


def _read_targets(spec: DatasetSpec, name: str, table: Path, clip: Path) -> Iterator[AnnotatedSequence]:
    frames: FrameReader | None = None
    if clip.is_file():
        frames = VideoFrames.from_file(clip, spec.intensity_range)
    elif images := find_images(clip):
        frames = replace(images, intensity_range=spec.intensity_range)
    yield from read_target_sequences(name, table, frames)
