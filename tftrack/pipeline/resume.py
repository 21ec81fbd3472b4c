"""Decides whether a run may resume or replace what an earlier run left at its output paths."""

import dataclasses
import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from tftrack.errors import InputError
from tftrack.io.marks import Mark
from tftrack.io.writers.base import get_partial_path
from tftrack.io.writers.paths import OutputPaths, is_nonempty_file
from tftrack.pipeline.checkpoint import Checkpoint, load_checkpoint
from tftrack.pipeline.refined_tracker import REFINER_PREFIX
from tftrack.pipeline.run import TrackingRun
from tftrack.presets.migrations import is_released_preset
from tftrack.tracking.tracker import Tracker

_FINGERPRINT_LABELS = {
    "video": "the fingerprint of the video, --fps and --intensity_range",
    "model": "the fingerprint of the model",
}


def build_identity(run: TrackingRun, model_fingerprint: str, tracker_options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns everything that determines a run's track, in the form that it has after a JSON round trip."""
    identity = {
        "video": run.source.compute_fingerprint(),
        "start": run.start_index,
        "end": None if run.end is None else str(run.end),
        "direction": run.direction,
        "refine": run.refine,
        "boxes": [
            (target.name, {index: region.tolist() for index, region in target.regions.items()})
            for target in run.targets
        ],
        # None, as in a checkpoint without these keys, unless such marks exist.
        "stops": {target.name: target.stops for target in run.targets if target.stops} or None,
        "backward": {target.name: sorted(target.backward_indices) for target in run.targets if target.backward_indices}
        or None,
        "model": model_fingerprint,
        **tracker_options,
    }
    return json.loads(json.dumps(identity))


def find_checkpoint(paths: OutputPaths) -> Checkpoint | None:
    """Loads the checkpoint of the unfinished run at `paths`, if any. `paths.overwrite` ignores an unreadable one."""
    try:
        return load_checkpoint(paths.checkpoint_directory) if paths.checkpoint_directory else None
    except InputError:
        if paths.overwrite:
            return None
        raise


def get_stored_marks(checkpoint: Checkpoint) -> list[Mark]:
    stops, backward_indices = (checkpoint.identity.get(key) or {} for key in ("stops", "backward"))
    marks = []
    for name, regions in checkpoint.identity["boxes"]:
        for index, region in (regions | stops.get(name, {})).items():
            box_format, backward = "xywhr" if len(region) == 5 else "xywh", int(index) in backward_indices.get(name, ())
            marks.append(Mark(name, region, int(index), box_format=box_format, backward=backward))
    return marks


def describe_mismatch(checkpoint: Checkpoint, identity: Mapping[str, Any], model_name: str) -> str | None:
    """Describes the first difference that prevents resuming. A preset may continue its earlier release's run."""
    for name, value in identity.items():
        stored = checkpoint.identity.get(name)
        if stored != value and not (name == "model" and is_released_preset(model_name, str(stored))):
            return f"{_FINGERPRINT_LABELS.get(name, name)} was {stored!r:.100}, got {value!r:.100}"
    return None


def reject_orphaned_partial_files(paths: OutputPaths, names: tuple[str, ...], is_replayable: bool) -> None:
    """Raises if a run would truncate partial files that no checkpoint accounts for, such as those of a camera's run.

    Args:
        is_replayable: whether the source can be read again. If so and the track goes to standard output, the run saves
            no checkpoint, and must be able to replace the partial files of its own previous attempt.
    """
    directory = paths.checkpoint_directory
    if paths.overwrite or (directory.exists() if directory else is_replayable):
        return
    for path in paths.list_paths(names):
        if is_nonempty_file(partial_path := get_partial_path(path)):
            raise InputError(
                f"{partial_path} holds an unfinished run that this command cannot resume: move it, or pass --overwrite"
            )


def transfer_checkpoint(checkpoint: Checkpoint, directory: Path, run: TrackingRun, tracker: Tracker) -> Checkpoint:
    """Rebuilds for `tracker` the states of a checkpoint that other weights wrote.

    Each target's appearance comes from its latest mark, because the last box may have drifted off the target. Its pose
    comes from the result log.
    """
    with run.open_result_log(directory) as result_log:
        _, last_results = result_log.read(checkpoint.frame_index)
    target_indices_by_frame: dict[int, list[int]] = {}
    for target_index in checkpoint.states:
        target = run.targets[target_index]
        past_indices = [index for index in target.regions if index <= checkpoint.frame_index]
        marked_index = target.first_index if checkpoint.is_backward else max(past_indices)
        target_indices_by_frame.setdefault(marked_index, []).append(target_index)
    states = {}
    for marked_index, target_indices in target_indices_by_frame.items():
        with closing(run.source), run.open_result_log(directory) as result_log:
            _, marked_results = result_log.read(marked_index)
            image = run.source.read_frame(marked_index).image
        for target_index in target_indices:
            last_result, marked_result = last_results[target_index], marked_results[target_index]
            assert last_result and marked_result
            # Unlike a correction's box, its result has the track's orientation.
            tracker.init(image, marked_result.polygon)
            tracker.set_pose(last_result)
            stored = checkpoint.states[target_index]
            states[target_index] = tracker.state | {
                key: stored[key] for key in stored if key.startswith(REFINER_PREFIX)
            }
    return dataclasses.replace(checkpoint, states=states)
