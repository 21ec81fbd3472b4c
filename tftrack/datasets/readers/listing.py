"""Directory listings and name lists that the readers share."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import DatasetSpec
from tftrack.errors import InputError
from tftrack.io.images import make_natural_key
from tftrack.io.tables import read_rows

GROUND_TRUTH_NAME = "groundtruth.txt"


class Entry(NamedTuple):
    """A video, an image or an annotation file that has been listed but not read.

    Attributes:
        name: the name that an `exclude` list matches.
        input_paths: the files and directories that `read_sequences` depends on. Iterated once.
        read_sequences: yields a sequence for each target.
        is_skippable: whether an `InputError` drops only this entry. False for benchmarks, whose score it would change.
    """

    name: str
    input_paths: Iterable[str | Path]
    read_sequences: Callable[[], Iterable[AnnotatedSequence]]
    is_skippable: bool = False


def create_layout_error(spec: DatasetSpec, expected: str) -> InputError:
    return InputError(f"{spec.path} does not have the {spec.kind} layout: expected {expected}")


def list_directory(directory: Path) -> list[Path]:
    """Lists the paths that are not hidden, in natural order. Returns [] if `directory` is not a directory."""
    paths = directory.iterdir() if directory.is_dir() else ()
    visible = (path for path in paths if not path.name.startswith((".", "__MACOSX")))
    return sorted(visible, key=lambda path: make_natural_key(path.name))


def iterate_input_paths(directory: Path, *other_paths: Path) -> Iterator[str | Path]:
    """Yields the `input_paths` of an entry that reads every file in `directory`."""
    yield from (directory, *other_paths)
    with os.scandir(directory) as files:
        yield from sorted(file.path for file in files)


def find_annotated_directories(parent: Path) -> dict[str, Path]:
    """Returns the subdirectories that have a `groundtruth.txt`, by name."""
    return {path.name: path for path in list_directory(parent) if (path / GROUND_TRUTH_NAME).is_file()}


def list_sequence_directories(parent: Path) -> list[Path]:
    """Lists the sequences that `list.txt` names or, without that file, all annotated subdirectories."""
    list_path, directories = parent / "list.txt", find_annotated_directories(parent)
    names = read_names(list_path) if list_path.is_file() else list(directories)
    return select_paths(directories, names, str(list_path))


def read_names(path: Path) -> list[str]:
    """Reads the first field of each line, without duplicates."""
    if not path.is_file():
        raise InputError(f"the name list {path} does not exist")
    return list(dict.fromkeys(row.fields[0] for row in read_rows(path)))


def select_paths(paths: dict[str, Path], names: list[str], list_name: str) -> list[Path]:
    """Selects `names`, ignoring case if need be. All must exist, because a score over a subset is not comparable."""
    paths = {name.casefold(): path for name, path in paths.items()} | paths
    if missing := [name for name in names if name.casefold() not in paths]:
        raise InputError(f"{len(missing)} of the {len(names)} names in {list_name} are missing, such as {missing[0]}")
    return [paths.get(name) or paths[name.casefold()] for name in names]
