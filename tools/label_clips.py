"""Labels a directory of clips for training: DETR proposes objects, and SAM 2.1 segments them in a few sparse frames.

    pip install torch torchvision transformers timm
    python tools/label_clips.py my_clips data/my_clips
    tftrack-train --flagfile=experiments/finetune.flags --train_data=davis:data/my_clips

A clip is a video, or a directory of images. The output has DAVIS's layout, with one sequence for each object. Its
masks are model-labelled. Repeating the command skips the clips that are done.
"""

import itertools
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from absl import flags
from clip_labeler import DEFAULT_IMAGE_SIZE, ClipLabeler, Track, resize_mask
from tqdm import tqdm

from tftrack.atomic import lock_output
from tftrack.cli.program import run_program
from tftrack.errors import InputError
from tftrack.io.images import write_image
from tftrack.io.sources import open_source

INTERVAL = flags.DEFINE_float("interval", 0.3, "Seconds between labeled frames; 0 labels every frame.", 0)
SEGMENT_COUNT = flags.DEFINE_integer("segments", 3, "Maximum number of 8-frame segments from each clip.", 1)
IMAGE_SIZE = flags.DEFINE_integer("image_size", DEFAULT_IMAGE_SIZE, "Model input in pixels; 224 is faster.", 128)
flags.register_validator(IMAGE_SIZE, lambda size: size % 32 == 0, "expected a multiple of 32")
BATCH_SIZE = flags.DEFINE_integer("batch_size", 1, "Clips labeled at once. 32 keeps a GPU busy.", 1)

SEGMENT_LENGTH = 8
MAX_FRAME_SIDE = 448
MIN_BOX_SIDE, MIN_MASK_AREA, MIN_FILL_FRACTION = 8, 100, 0.15
MAX_BORDER_COUNT = 2.5  # The mean number of frame borders that a box touches.
MIN_APPEARANCE_CHANGE = 5  # In gray levels. An overlay or a frozen frame changes less.


def read_segments(path: Path) -> list[list[np.ndarray]]:
    """Returns a clip's first segments, as lists of at least two downscaled frames."""
    source = open_source(path)
    step = max(round(source.fps * INTERVAL.value), 1)
    images = []
    for frame in itertools.islice(source.read_frames(), 0, step * SEGMENT_LENGTH * SEGMENT_COUNT.value, step):
        scale = min(MAX_FRAME_SIDE / max(frame.image.shape), 1)
        images.append(cv2.resize(frame.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    return [images[start : start + SEGMENT_LENGTH] for start in range(0, len(images) - 1, SEGMENT_LENGTH)]


def select_frames(track: Track, images: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns the image and mask of each usable frame, or nothing if the track would not teach a tracker anything."""
    height, width = images[0].shape[:2]
    frames, thumbnails, border_counts = [], [], []
    for image, small_mask in itertools.compress(zip(images, track.masks, strict=True), track.valid):
        mask = resize_mask(small_mask, (width, height))
        x, y, w, h = cv2.boundingRect(mask.view(np.uint8))
        if min(w, h) >= MIN_BOX_SIDE and mask.sum() > max(MIN_MASK_AREA, MIN_FILL_FRACTION * w * h):
            frames.append((image, mask))
            thumbnails.append(cv2.resize(image[y : y + h, x : x + w], (12, 12), interpolation=cv2.INTER_AREA) * 1.0)
            border_counts.append(sum(margin < 2 for margin in (x, y, width - x - w, height - y - h)))
    has_changed = any(np.abs(thumbnail - thumbnails[0]).mean() >= MIN_APPEARANCE_CHANGE for thumbnail in thumbnails)
    return frames if has_changed and np.mean(border_counts) < MAX_BORDER_COUNT else []


def label_batch(labeler: ClipLabeler, paths: list[Path], output_directory: Path) -> list[Path]:
    """Writes the sequences of the clips at `paths`, and returns the paths that were readable."""
    segments_by_length, readable_paths = defaultdict(dict), []
    for path in paths:
        try:
            for index, images in enumerate(read_segments(path)):
                segments_by_length[len(images)][f"{path.name}-{index}"] = images
            readable_paths.append(path)
        except InputError as error:
            tqdm.write(f"Skipped: {error}")
    for segments in segments_by_length.values():
        names, clips = list(segments), list(segments.values())
        for track_index, track in enumerate(labeler.label_clips(clips)):
            sequence_name = f"{names[track.clip_index]}-{track_index}"
            for index, (image, mask) in enumerate(select_frames(track, clips[track.clip_index])):
                write_image(output_directory / "JPEGImages/480p" / sequence_name / f"{index:05}.jpg", image)
                mask_image = np.dstack([mask.view(np.uint8) * 255] * 3)
                write_image(output_directory / "Annotations/480p" / sequence_name / f"{index:05}.png", mask_image)
    return readable_paths


def main(argv: list[str]) -> None:
    if len(argv) != 3 or not Path(argv[1]).is_dir():
        raise InputError(f"expected a directory of clips and an output directory, got {argv[1:]}")
    output_directory = Path(argv[2])
    markers = output_directory / "labeled"
    if not markers.exists() and any(output_directory.glob("[!.]*")):
        raise InputError(f"{output_directory} is not empty, and is not an output of this tool")
    with lock_output(output_directory, is_directory=True):
        markers.mkdir(exist_ok=True)
        paths = [path for path in sorted(Path(argv[1]).glob("[!.]*")) if not (markers / path.name).exists()]
        labeler = ClipLabeler(IMAGE_SIZE.value)
        for start in tqdm(range(0, len(paths), BATCH_SIZE.value), unit=" batches"):
            for path in label_batch(labeler, paths[start : start + BATCH_SIZE.value], output_directory):
                (markers / path.name).touch()


if __name__ == "__main__":
    run_program(main)
