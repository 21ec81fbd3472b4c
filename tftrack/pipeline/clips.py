"""Resolves a command's inputs to named clips, each with its marks and output paths."""

import dataclasses
import fnmatch
import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tftrack.errors import InputError
from tftrack.io.images import IMAGE_SUFFIXES, make_natural_key
from tftrack.io.marks import Mark
from tftrack.io.sources import VIDEO_FILE_SUFFIXES
from tftrack.io.writers.encoder import VIDEO_SUFFIXES, is_tagged_video
from tftrack.io.writers.image import is_tagged_image
from tftrack.io.writers.paths import OutputPaths, fold_name
from tftrack.pipeline.targets import list_target_names

PLACEHOLDER = "{video}"


@dataclass(frozen=True)
class Clip:
    """One input of a batch. `name` has replaced `PLACEHOLDER` in `paths`."""

    name: str
    location: Path
    marks: Sequence[Mark]
    paths: OutputPaths


def is_batch(locations: Sequence[str], templates: OutputPaths) -> bool:
    """Returns whether a command has several inputs, a directory of videos, or an output with `PLACEHOLDER`."""
    has_placeholder = any(PLACEHOLDER in str(path) for path in _get_templates(templates).values())
    return len(locations) > 1 or has_placeholder or bool(locations[0] and _list_videos(Path(locations[0]), templates))


def find_inputs(locations: Sequence[str], templates: OutputPaths) -> dict[str, Path]:
    """Returns each clip's path by name: its stem or, if two stems are equal, its path from the common directory."""
    if not all(locations):
        raise InputError("a video path is empty")
    paths = {
        _make_absolute(path): path
        for location in map(Path, locations)
        for path in _list_videos(location, templates) or [location]
        if not _is_own_output(path, templates)
    }
    if not paths:
        raise InputError(f"every input is an output of this command, got {' '.join(locations):.200}")
    stems = list(map(_remove_suffix, paths))
    names = [stem.name for stem in stems]
    if len(set(map(fold_name, names))) < len(names):
        common_directory = os.path.commonpath([stem.parent for stem in stems])
        names = [stem.relative_to(common_directory).as_posix() for stem in stems]
    first_paths: dict[str, Path] = {}
    for name, path in zip(names, paths.values(), strict=True):
        if (other := first_paths.setdefault(fold_name(name), path)) != path:
            raise InputError(f"{other} and {path} would both be named {name!r}: rename one, or use two commands")
    return dict(zip(names, paths.values(), strict=True))


def assign_marks(marks: Sequence[Mark], locations: Sequence[Path]) -> tuple[list[list[Mark]], list[str]]:
    """Returns the marks of each location, and the values of `Mark.video` that match none.

    A value matches if it is the end of a location's path, with or without the extension. None matches all.
    """
    indices_by_tail: dict[tuple[str, ...], set[int]] = {}
    for index, path in enumerate(map(_make_absolute, locations)):
        for parts in map(_split_path, (str(path), str(_remove_suffix(path)))):
            for start in range(len(parts)):
                indices_by_tail.setdefault(parts[start:], set()).add(index)
    assigned_marks: list[list[Mark]] = [[] for _ in locations]
    unmatched = []
    for mark in marks:
        indices = indices_by_tail.get(_split_path(mark.video), ()) if mark.video else range(len(locations))
        if mark.video and not indices:
            unmatched.append(mark.video)
        if mark.video and len(indices) > 1:
            first, second, *_ = (locations[index] for index in sorted(indices))
            raise InputError(f"the video {mark.video!r} in --boxes matches {first} and {second}: add its directory")
        for index in indices:
            assigned_marks[index].append(mark)
    return assigned_marks, list(dict.fromkeys(unmatched))


def expand_paths(templates: OutputPaths, name: str) -> OutputPaths:
    """Returns the output paths of the clip `name`."""
    paths = {field: _expand_path(path, name) for field, path in _get_templates(templates).items()}
    return dataclasses.replace(templates, **paths)  # type: ignore[arg-type]


def validate_templates(templates: OutputPaths, has_marks: bool) -> None:
    for field, path in _get_templates(templates).items():
        if PLACEHOLDER not in str(path):
            flag = "output" if field == "track" else field
            raise InputError(f"--{flag} must contain {PLACEHOLDER}, because each clip has its own file, got {path}")
    if not (templates.track if has_marks else templates.first_frame):
        raise InputError(f"many clips need --box or --boxes, and an output such as --output='tracks/{PLACEHOLDER}.csv'")


def reject_shared_paths(clips: Sequence[Clip]) -> None:
    """Raises if one clip's output is another's input or output. Each job checks its own paths."""
    owners = {fold_name(str(clip.location.resolve())): clip for clip in clips}
    for clip in clips:
        for path in clip.paths.list_paths(list_target_names(clip.marks)):
            if (owner := owners.setdefault(fold_name(str(path.resolve())), clip)) is not clip:
                raise InputError(f"{path} would be an output of {clip.location}, but belongs to {owner.location}")


def _list_videos(directory: Path, templates: OutputPaths) -> list[Path]:
    """Lists a directory's videos, or none if it has more images: it is then one clip, and they are its frames."""
    paths = [path for path in directory.iterdir() if not path.name.startswith(".")] if directory.is_dir() else []

    def select_inputs(suffixes: Sequence[str]) -> list[Path]:
        return [path for path in paths if path.suffix.lower() in suffixes and not _is_own_output(path, templates)]

    videos = select_inputs(VIDEO_FILE_SUFFIXES)
    if not videos or len(select_inputs(IMAGE_SUFFIXES)) > len(videos):
        return []
    return sorted(videos, key=lambda path: make_natural_key(path.name))


def _is_own_output(path: Path, templates: OutputPaths) -> bool:
    """Returns whether an earlier run of the command wrote `path` beside its inputs. A video is not its own output."""
    path = _make_absolute(path)
    for template in map(_make_absolute, _get_templates(templates).values()):
        # The last wildcard matches the target's name in per-target files.
        pattern = glob.escape(str(template.with_suffix(""))).replace(PLACEHOLDER, "*") + "*" + template.suffix
        if fnmatch.fnmatch(str(path), pattern) and path.is_file():
            if path.suffix.lower() not in VIDEO_SUFFIXES:
                return is_tagged_image(path)
            return path != _expand_path(template, path.stem) and is_tagged_video(path)
    return False


def _get_templates(templates: OutputPaths) -> dict[str, Path]:
    return {field: value for field, value in vars(templates).items() if isinstance(value, Path)}


def _expand_path(template: Path, name: str) -> Path:
    return Path(str(template).replace(PLACEHOLDER, name))


def _make_absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))  # Unlike `resolve`, keeps the name of a symlink.


def _remove_suffix(path: Path) -> Path:
    return path if path.is_dir() else path.with_suffix("")


def _split_path(text: str) -> tuple[str, ...]:
    return tuple(part for part in PurePosixPath(fold_name(text).replace("\\", "/")).parts if part != "..")
