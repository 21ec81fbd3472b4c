"""Generates clips in which the target of a real video disappears and returns, independently of the training code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from tftrack.datasets.sequence import AnnotatedSequence
from tftrack.regions import box_to_polygon, polygon_to_box
from tftrack.regions.overlap import compute_intersection_area, compute_signed_area

# The phases of a clip, in frames. An occlusion or a pan has a transition on each side of the absent phase.
INITIAL_FRAMES, TRANSITION_FRAMES, ABSENT_FRAMES, FINAL_FRAMES = 30, 14, 20, 40
PHASE_ENDS = np.cumsum([INITIAL_FRAMES, TRANSITION_FRAMES, ABSENT_FRAMES, TRANSITION_FRAMES])
CLIP_LENGTH = int(PHASE_ENDS[-1]) + FINAL_FRAMES
CUT_RETURN_INDEX = INITIAL_FRAMES + ABSENT_FRAMES

# Sizes and distances, as multiples of the target's bounding box.
OCCLUDER_SCALE, DISTRACTOR_PATCH_SCALE, DISTRACTOR_DISTANCE = 1.4, 1.2, 1.6
DISTRACTOR_FEATHER = 0.08
PAN_MARGIN_PIXELS = 8


@dataclass(frozen=True)
class ClipFrame:
    """One frame of a generated clip. `image` may be overwritten by the next frame.

    Attributes:
        polygon: the target's corners, even where it is not visible.
        visibility: the visible fraction of the target's area.
        distractor: the distractor's corners, if there is one.
    """

    image: np.ndarray
    polygon: np.ndarray
    visibility: float = 1.0
    distractor: np.ndarray | None = None


@dataclass(frozen=True)
class Video:
    """The first `CLIP_LENGTH` frames of a sequence. A shorter one is padded by reflection."""

    images: list[np.ndarray]
    polygons: np.ndarray

    @classmethod
    def read(cls, sequence: AnnotatedSequence) -> "Video":
        images = list(islice(sequence.frames(), CLIP_LENGTH))
        indices = np.pad(np.arange(len(images)), (0, CLIP_LENGTH - len(images)), "reflect")
        return cls([images[index] for index in indices], sequence.polygons[indices])

    @property
    def size(self) -> np.ndarray:
        return np.array(self.images[0].shape[1::-1])

    def iterate_frames(self, start: int = 0, stop: int = CLIP_LENGTH) -> Iterator[ClipFrame]:
        return map(ClipFrame, self.images[start:stop], self.polygons[start:stop])


def generate_cut(video: Video, other: Video, rng: np.random.Generator) -> Iterator[ClipFrame]:
    """Cuts to `other`, then back to `video`, circularly shifted so that the target returns elsewhere."""
    stop = CUT_RETURN_INDEX + FINAL_FRAMES
    yield from video.iterate_frames(0, INITIAL_FRAMES)
    for image in other.images[:ABSENT_FRAMES]:
        yield ClipFrame(cv2.resize(image, video.size.tolist()), video.polygons[INITIAL_FRAMES], 0)
    swept_box = polygon_to_box(video.polygons[CUT_RETURN_INDEX:stop].reshape(-1, 2))
    shift_bounds = np.sort([-swept_box[:2], video.size - swept_box[:2] - swept_box[2:]], 0)
    shifts = rng.uniform(*shift_bounds, (4, 2)).astype(int)
    displacements = video.polygons[CUT_RETURN_INDEX].mean(0) + shifts - video.polygons[INITIAL_FRAMES].mean(0)
    shift = shifts[np.hypot(*displacements.T).argmax()]
    for frame in video.iterate_frames(CUT_RETURN_INDEX, stop):
        yield ClipFrame(np.roll(frame.image, shift, (1, 0)), frame.polygon + shift)


def generate_occlusion(video: Video, other: Video, rng: np.random.Generator) -> Iterator[ClipFrame]:
    """Slides a patch of `other` over the target, keeps it there, and slides it off the opposite side."""
    corner = (rng.uniform(0, 0.5, 2) * other.size).astype(int)
    texture = other.images[0][corner[1] :, corner[0] :][: other.size[1] // 2, : other.size[0] // 2]
    direction = np.roll([rng.choice([-1, 1]), 0], rng.integers(2))
    offsets = np.interp(range(CLIP_LENGTH), PHASE_ENDS, [-1, 0, 0, 1])
    for frame, offset in zip(video.iterate_frames(), offsets, strict=True):
        if abs(offset) == 1:
            yield frame
            continue
        box = _scale_box(polygon_to_box(frame.polygon), OCCLUDER_SCALE)
        box[:2] += offset * direction * box[2:]
        image = _paste_patch(frame.image, texture, box, feather=0)
        yield ClipFrame(image, frame.polygon, 1 - _compute_fraction_inside(frame.polygon, box))


def generate_pan(video: Video, other: Video, rng: np.random.Generator) -> Iterator[ClipFrame]:
    """Pans toward an image of `other` until the target has left by the nearer side, then pans back."""
    width, frame_box = video.size[0], np.array([0, 0, *video.size])
    background = cv2.resize(other.images[0], video.size.tolist())
    absent_x = video.polygons[PHASE_ENDS[1] : PHASE_ENDS[2] + 1, :, 0]
    exit_shifts = (-absent_x.max() - PAN_MARGIN_PIXELS, width - absent_x.min() + PAN_MARGIN_PIXELS)
    max_shift = np.clip(min(exit_shifts, key=abs), -width, width)
    shifts = np.interp(range(CLIP_LENGTH), PHASE_ENDS, [0, max_shift, max_shift, 0]).astype(int)
    for frame, shift in zip(video.iterate_frames(), shifts, strict=True):
        image = np.hstack([background, frame.image, background])[:, width - shift : 2 * width - shift]
        polygon = frame.polygon + (shift, 0)
        yield ClipFrame(np.ascontiguousarray(image), polygon, _compute_fraction_inside(polygon, frame_box))


def generate_distractor(video: Video, other: Video, rng: np.random.Generator) -> Iterator[ClipFrame]:
    """Adds a mirrored copy of the target to the occlusion clip, on the side where it is most inside the frame."""
    boxes, frame_box = polygon_to_box(video.polygons), np.array([0, 0, *video.size])
    x, y, w, h = boxes[0]
    patch_size = (round(DISTRACTOR_PATCH_SCALE * w), round(DISTRACTOR_PATCH_SCALE * h))
    patch = cv2.getRectSubPix(video.images[0], patch_size, (x + w / 2 - 0.5, y + h / 2 - 0.5))[:, ::-1]

    def compute_visibility(candidate_boxes: np.ndarray) -> float:
        return round(
            np.mean([_compute_fraction_inside(each, frame_box) for each in box_to_polygon(candidate_boxes)]), 1
        )

    sides = ((1, 0), (-1, 0), (0, 1), (0, -1))
    candidates = [boxes + np.pad(DISTRACTOR_DISTANCE * boxes[:, 2:] * side, ((0, 0), (0, 2))) for side in sides]
    for frame, box in zip(generate_occlusion(video, other, rng), max(candidates, key=compute_visibility), strict=True):
        image = _paste_patch(frame.image, patch, _scale_box(box, DISTRACTOR_PATCH_SCALE), DISTRACTOR_FEATHER)
        yield ClipFrame(image, frame.polygon, frame.visibility, box_to_polygon(box))


def generate_cut_on_canvas(
    video: Video, other: Video, rng: np.random.Generator, canvas_size: tuple[int, int], final_frame_count: int
) -> Iterator[ClipFrame]:
    """Shows `video` unscaled on a larger canvas, removes it, and shows it again at a random position."""
    background = cv2.resize(other.images[0], canvas_size)

    def paste_frames(indices: np.ndarray) -> Iterator[ClipFrame]:
        canvas, corner = background.copy(), rng.integers(0, np.maximum(1, canvas_size - video.size))
        view = canvas[corner[1] :, corner[0] :][: video.size[1], : video.size[0]]
        for index in indices:
            view[:] = video.images[index][: view.shape[0], : view.shape[1]]
            yield ClipFrame(canvas, video.polygons[index] + corner)

    yield from paste_frames(np.arange(INITIAL_FRAMES))
    yield from [ClipFrame(background, video.polygons[INITIAL_FRAMES], 0)] * ABSENT_FRAMES
    padding = max(0, final_frame_count - FINAL_FRAMES)
    yield from paste_frames(np.pad(CUT_RETURN_INDEX + np.arange(FINAL_FRAMES), (0, padding), "reflect"))


SCENARIOS: dict[str, Callable[[Video, Video, np.random.Generator], Iterator[ClipFrame]]] = {
    "cut": generate_cut,
    "occlusion": generate_occlusion,
    "pan": generate_pan,
    "distractor": generate_distractor,
}


def _scale_box(box: np.ndarray, scale: float) -> np.ndarray:
    return np.concatenate([box[:2] + (1 - scale) * box[2:] / 2, scale * box[2:]])


def _compute_fraction_inside(polygon: np.ndarray, box: np.ndarray) -> float:
    return min(1.0, compute_intersection_area(polygon, box_to_polygon(box)) / abs(compute_signed_area(polygon)))


def _paste_patch(image: np.ndarray, patch: np.ndarray, box: np.ndarray, feather: float) -> np.ndarray:
    """Returns a copy of `image` with `patch` resized to `box`, blended over the fraction `feather` of each side."""
    x, y, w, h = np.round(box).astype(int).tolist()
    image = image.copy()
    view = image[max(0, y) : max(0, y + h), max(0, x) : max(0, x + w)]
    if view.size:
        visible = np.s_[max(0, -y) : max(0, -y) + view.shape[0], max(0, -x) : max(0, -x) + view.shape[1]]
        ramps = [np.minimum(1, (0.5 - abs((np.arange(n) + 0.5) / n - 0.5)) / max(feather, 1e-6)) for n in (h, w)]
        alpha = np.outer(*ramps).astype(np.float32)[visible]
        resized_patch = cv2.resize(patch, (w, h), interpolation=cv2.INTER_AREA)
        view[:] = cv2.blendLinear(resized_patch[visible], view, alpha, 1 - alpha)
    return image
