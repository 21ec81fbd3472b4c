"""Loads a data set: lists its entries with the kind's reader, applies exclusions and builds the index."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from tftrack.datasets.index import Index, load_or_build_index
from tftrack.datasets.readers import coco, directory, got10k, imagenet, lasot, otb, segmentation, tfrecord, voc, vot
from tftrack.datasets.readers.listing import Entry, read_names
from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.datasets.spec import OTB_KINDS, VOT_KINDS, DatasetSpec, parse_spec
from tftrack.errors import InputError

#: Of the images of a training set. Up to this fraction, they are skipped.
MAX_UNREADABLE_FRACTION = 0.05
_ENTRY_LISTERS: dict[str, Callable[[DatasetSpec], list[Entry]]] = {
    **dict.fromkeys(OTB_KINDS, otb.list_entries),
    **dict.fromkeys(VOT_KINDS, vot.list_entries),
    "got10k": got10k.list_entries,
    "lasot": lasot.list_entries,
    "davis": segmentation.list_davis_entries,
    "masks": segmentation.list_image_entries,
    "vid": imagenet.list_entries,
    "det": imagenet.list_entries,
    "voc": voc.list_entries,
    "coco": coco.list_entries,
    "tfrecord": tfrecord.list_entries,
    "folder": directory.list_entries,
}


def load(source: str | DatasetSpec) -> Index:
    """Loads a data set as a sequence of `AnnotatedSequence`, one for each target in each video or image.

    The first call reads the annotations and caches an index. Later calls only check that the files are unchanged.

    Args:
        source: `KIND:PATH?option=value`, or the result of `parse_spec`.
    """
    spec = parse_spec(source) if isinstance(source, str) else source
    excluded_names = read_names(spec.exclude) if spec.exclude else []
    key = repr((replace(spec, path=spec.root, weight=1, exclude=None), sorted(excluded_names)))
    entries = _ENTRY_LISTERS[spec.kind](spec)
    input_paths = (path for entry in entries for path in entry.input_paths)
    return load_or_build_index(
        key, input_paths, lambda: Index.from_sequences(_read_sequences(spec, entries, excluded_names))
    )


def _read_sequences(spec: DatasetSpec, entries: list[Entry], excluded_names: list[str]) -> Iterator[AnnotatedSequence]:
    exclusions = {variant.casefold() for name in excluded_names for variant in (name, Path(name).name)}
    matched_exclusions: set[str] = set()
    errors, sequence_count = [], 0

    def is_included(name: str) -> bool:
        # Excluding `bear` also excludes its targets, such as `bear.2`.
        matches = exclusions & {name.casefold(), name.casefold().rpartition(".")[0]}
        matched_exclusions.update(matches)
        return not matches

    for entry in tqdm(entries, f"Indexing {spec.kind}", delay=1, disable=None, leave=False):
        try:
            for sequence in entry.read_sequences() if is_included(entry.name) else ():
                if is_included(sequence.name):
                    sequence_count += 1
                    yield sequence
        except InputError as error:
            if not entry.is_skippable:
                raise
            errors.append(error)
    if errors:
        message = f"{len(errors)} of {len(entries)} images in {spec.path} are unreadable; the first: {errors[0]}"
        if len(errors) > MAX_UNREADABLE_FRACTION * len(entries):
            raise InputError(message)
        logging.getLogger(__name__).warning("Skipped: %s", message)
    if exclusions and not matched_exclusions:
        raise InputError(f"{spec.exclude} matches nothing in {spec.path}: expected names such as {entries[0].name}")
    if not sequence_count:
        raise InputError(f"{spec.path} has no targets" + (" after exclusions" if exclusions else ""))
