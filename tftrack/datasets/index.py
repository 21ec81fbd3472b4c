"""A data set's sequences as three arrays, which load and pickle quickly, and their cache on disk."""

import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, overload

import numpy as np
from platformdirs import user_cache_path

from tftrack.atomic import atomic_open
from tftrack.datasets.sequence import AnnotatedSequence, FrameReader, MaskReader

_FORMAT_VERSION = 3  # Increment whenever a reader would build a different index from the same files.
_READER_TYPES = {reader.__name__: reader for reader in get_args(FrameReader | MaskReader)}


@dataclass(frozen=True, eq=False)
class Index(Sequence[AnnotatedSequence]):
    """Sequences that are deserialized on access.

    Attributes:
        records: uint8, the concatenated JSON of each sequence's fields other than `polygons`.
        polygons: (total frame count, 4, 2).
        offsets: (sequence count + 1, 2), each sequence's start in `records` and in `polygons`.
    """

    records: np.ndarray
    polygons: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_sequences(cls, sequences: Iterable[AnnotatedSequence]) -> "Index":
        records, polygons, offsets = bytearray(), [np.empty((0, 4, 2))], [(0, 0)]
        for sequence in sequences:
            records += json.dumps(vars(sequence) | {"polygons": None}, default=_serialize_reader).encode()
            polygons.append(sequence.polygons)
            offsets.append((len(records), offsets[-1][1] + len(sequence)))
        return cls(np.frombuffer(records, np.uint8), np.concatenate(polygons), np.array(offsets))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> AnnotatedSequence: ...

    @overload
    def __getitem__(self, index: slice) -> list[AnnotatedSequence]: ...

    def __getitem__(self, index: int | slice) -> AnnotatedSequence | list[AnnotatedSequence]:
        selection = range(len(self))[index]
        if isinstance(selection, range):
            return [self[position] for position in selection]
        record_slice, frame_slice = map(slice, self.offsets[selection], self.offsets[selection + 1])
        fields = json.loads(self.records[record_slice].tobytes(), object_hook=_deserialize_object)
        return AnnotatedSequence(**fields | {"polygons": self.polygons[frame_slice].copy()})


def get_cache_directory() -> Path:
    return Path(os.environ.get("TFTRACK_CACHE") or user_cache_path("tftrack", appauthor=False), "indexes")


def load_or_build_index(key: str, input_paths: Iterable[str | Path], build_index: Callable[[], Index]) -> Index:
    """Loads the index cached under `key`, or builds and caches it if any of `input_paths` has changed."""
    path = get_cache_directory() / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.npz"
    fingerprint = _compute_fingerprint(input_paths)
    # A missing or corrupt cache file is rebuilt.
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as cached:
        if cached["fingerprint"] == fingerprint:
            return Index(cached["records"], cached["polygons"], cached["offsets"])
    index = build_index()
    try:
        with atomic_open(path, "wb") as file:
            np.savez(file, fingerprint=fingerprint, **vars(index))
    except OSError as error:
        logging.getLogger(__name__).warning("Cannot cache the index (%s): set TFTRACK_CACHE to a writable path", error)
    return index


def _compute_fingerprint(paths: Iterable[str | Path]) -> str:
    """Hashes sizes and modification times. A directory's time changes when an entry is added, removed or renamed."""
    digest = hashlib.sha256(bytes([_FORMAT_VERSION]))
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116, because constructing a million Path objects takes seconds
        except (FileNotFoundError, NotADirectoryError):
            continue
        digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}\n"))
    return digest.hexdigest()


def _serialize_reader(reader: FrameReader | MaskReader) -> dict[str, Any]:
    return {"reader_type": type(reader).__name__, **vars(reader)}


def _deserialize_object(fields: dict[str, Any]) -> Any:
    """Restores the tuples and readers that JSON stores as lists and objects."""
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    return _READER_TYPES[fields.pop("reader_type")](**fields) if "reader_type" in fields else fields
