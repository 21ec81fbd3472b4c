"""Finds objects in short clips and segments them in every frame, with DETR and SAM 2.1. All work is batched."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import DetrForObjectDetection, Sam2VideoConfig, Sam2VideoModel

DETECTOR = "facebook/detr-resnet-50"
SEGMENTER = "facebook/sam2.1-hiera-tiny"
DEFAULT_IMAGE_SIZE = 448  # SAM's 14 x 14 attention windows need no padding at multiples of 224.
MASK_SIZE = 256

_MAX_DETECTIONS = 3
_DETECTION_THRESHOLD = 0.7
_DETECTION_AREA_RANGE = (0.004, 0.6)  # As fractions of the frame.
_PART_AREA_RANGE = (0.004, 0.2)
_PART_QUALITY_THRESHOLD = 0.75
_QUALITY_THRESHOLD = 0.6
_CYCLE_IOU_THRESHOLD = 0.75
_MIN_COMPONENT_FRACTION = 0.05
_PERSON_CLASS = 1
_FURNITURE_CLASSES = (15, 62, 63, 65, 67)  # Benches, chairs, couches, beds and tables are mostly hidden.
_MEAN, _STDDEV = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Track(NamedTuple):
    """One object: its clip's index, its COCO class (0 for a part), (T, 256, 256) masks and (T,) validity flags."""

    clip_index: int
    category: int
    masks: np.ndarray
    valid: np.ndarray


class _Prediction(NamedTuple):
    """N objects in one frame: (N, 1, H, W) mask logits, (N,) predicted IoU (0 if absent), and (N, C) pointers."""

    logits: Tensor
    quality: Tensor
    pointer: Tensor

    @property
    def masks(self) -> Tensor:
        return functional.interpolate(self.logits.float(), MASK_SIZE, mode="bilinear")[:, 0] > 0


class _Memory(NamedTuple):
    """SAM's memory of N objects in one frame."""

    features: Tensor
    positions: Tensor
    pointer: Tensor


class ClipLabeler:
    """Holds both models. Images are resized to `image_size` pixels, a multiple of 32."""

    def __init__(self, image_size: int = DEFAULT_IMAGE_SIZE) -> None:
        self.image_size = image_size
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        config = Sam2VideoConfig.from_pretrained(SEGMENTER)
        config.image_size = config.prompt_encoder_config.image_size = self.image_size
        config.vision_config.backbone_feature_sizes = [[self.image_size // stride] * 2 for stride in (4, 8, 16)]
        config.memory_attention_rope_feat_sizes = [self.image_size // 16] * 2
        self.sam = Sam2VideoModel.from_pretrained(SEGMENTER, config=config).eval().to(self.device)
        self.detr = DetrForObjectDetection.from_pretrained(DETECTOR).eval().to(self.device)

    @torch.inference_mode()
    def segment_boxes(self, images: list[np.ndarray], boxes: list[np.ndarray]) -> np.ndarray:
        """Returns (N, 256, 256) masks for each image's (n, 4) boxes x1, y1, x2, y2, given as fractions of its size."""
        indices = torch.tensor([index for index, own in enumerate(boxes) for _ in own], device=self.device)
        prompts = torch.tensor(np.concatenate(boxes), dtype=torch.float32, device=self.device)
        with self._autocast():
            features, _ = self._encode(self._preprocess(images))
            return self._decode_prompt([level[indices] for level in features], prompts).masks.cpu().numpy()

    @torch.inference_mode()
    def label_clips(self, clips: list[list[np.ndarray]]) -> list[Track]:
        """Tracks the objects of each clip's first frame. Clips are lists of RGB frames, all of one length.

        A frame is valid only if tracking from it back to the first frame gives the first mask again.
        """
        with self._autocast():
            pixels = [self._preprocess(list(frames)) for frames in zip(*clips, strict=True)]
            first_features, positions = self._encode(pixels[0])
            indices, categories, boxes = self._propose_objects(pixels[0], first_features)
            if not len(indices):
                return []
            first_features = [level[indices] for level in first_features]
            first = self._decode_prompt(first_features, boxes)
            memories = [self._memorize(first_features, first, is_prompted=True)]
            masks, valid = [first.masks], [first.quality > _QUALITY_THRESHOLD]
            for frame_pixels in pixels[1:]:
                features = [level[indices] for level in self._encode(frame_pixels)[0]]
                prediction = self._propagate(features, positions, memories)
                memories[1:] = [self._memorize(features, prediction, is_prompted=False)]
                returned = self._propagate(first_features, positions, memories[1:]).masks
                cycle_iou = (returned & masks[0]).sum((1, 2)) / (returned | masks[0]).sum((1, 2)).clamp(min=1)
                masks.append(prediction.masks)
                valid.append((prediction.quality > _QUALITY_THRESHOLD) & (cycle_iou > _CYCLE_IOU_THRESHOLD))
        columns = indices.tolist(), categories.tolist(), *(torch.stack(x, 1).cpu().numpy() for x in (masks, valid))
        return [track for track in map(Track, *columns) if track.valid.sum() > 1]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda")

    def _preprocess(self, images: list[np.ndarray]) -> Tensor:
        tensors = (torch.from_numpy(image).to(self.device).permute(2, 0, 1)[None] / 255 for image in images)
        pixels = torch.cat([functional.interpolate(image, self.image_size, mode="bilinear") for image in tensors])
        return (pixels - _MEAN.to(self.device)) / _STDDEV.to(self.device)

    def _encode(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """Returns (B, C, H, W) feature maps, finest first, and the (H · W, 1, C) position encoding of the last."""
        outputs = self.sam.get_image_features(pixels, return_dict=True)
        levels = zip(outputs.fpn_hidden_states, self.sam.backbone_feature_sizes, strict=True)
        features = [level.permute(1, 2, 0).unflatten(2, size) for level, size in levels]
        return features, outputs.fpn_position_encoding[-1][:, :1]

    def _propose_objects(self, pixels: Tensor, features: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the image index, class and box of each image's best detections, and of one part of any class."""
        outputs = self.detr(pixel_values=functional.interpolate(pixels, scale_factor=(1, 1.375), mode="bilinear"))
        scores, classes = outputs.logits.float().softmax(-1)[..., :-1].max(-1)
        centers, sizes = outputs.pred_boxes.float().chunk(2, -1)
        boxes = torch.cat([centers - sizes / 2, centers + sizes / 2], -1).clamp(0, 1)
        usable = (scores > _DETECTION_THRESHOLD) & _is_within(sizes.prod(-1), _DETECTION_AREA_RANGE)
        usable &= ~torch.isin(classes, torch.tensor(_FURNITURE_CLASSES, device=self.device))
        # People are the commonest class by far, so any other goes first.
        ranks = usable * (scores + sizes.prod(-1).sqrt() + 0.5 * (classes != _PERSON_CLASS))
        top_ranks, top = ranks.topk(_MAX_DETECTIONS)
        indices, slots = top_ranks.nonzero(as_tuple=True)
        queries = top[indices, slots]

        # A point near the top of a person usually selects a head or a face.
        rows = torch.arange(len(pixels), device=self.device)
        person_scores, person = (scores * (classes == _PERSON_CLASS)).max(-1)
        heads = centers[rows, person] - sizes[rows, person] * torch.tensor([0, 0.33], device=self.device)
        use_head = (person_scores > _DETECTION_THRESHOLD) & (torch.rand_like(person_scores) < 0.6)
        points = torch.where(use_head[:, None], heads, 0.25 + 0.5 * torch.rand_like(heads))
        part = self._decode_prompt(features, points)
        part_masks = part.masks
        is_part = _is_within(part_masks.float().mean((1, 2)), _PART_AREA_RANGE)
        is_part &= part.quality > _PART_QUALITY_THRESHOLD
        return (
            torch.cat([indices, rows[is_part]]),
            torch.cat([classes[indices, queries], 0 * rows[is_part]]),
            torch.cat([boxes[indices, queries], _compute_boxes(part_masks[is_part])]),
        )

    def _decode_prompt(self, features: list[Tensor], prompts: Tensor) -> _Prediction:
        """Segments one object an image, from (N, 4) boxes or (N, 2) points in fractions of the image's size."""
        embeddings = [*features[:-1], features[-1] + self.sam.no_memory_embedding.view(1, -1, 1, 1)]
        points = prompts.view(len(prompts), 1, -1, 2) * self.image_size
        is_box = points.shape[2] == 2
        labels = torch.tensor([2, 3] if is_box else [1], device=self.device).expand(points.shape[:3])
        return self._decode(embeddings, points, labels, multimask=not is_box)

    def _decode(self, embeddings: list[Tensor], points: Tensor, labels: Tensor, multimask: bool) -> _Prediction:
        sam, count = self.sam, len(points)
        sparse, dense = sam.prompt_encoder(input_points=points, input_labels=labels, input_boxes=None, input_masks=None)
        logits, qualities, tokens, presence = sam.mask_decoder(
            image_embeddings=embeddings[-1],
            image_positional_embeddings=sam.get_image_wide_positional_embeddings().repeat(count, 1, 1, 1),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=multimask,
            high_resolution_features=embeddings[:-1],
        )
        best = torch.arange(count, device=self.device), 0, qualities[:, 0].argmax(-1)
        is_present = presence.view(count, 1) > 0
        return _Prediction(
            torch.where(is_present[..., None], logits[best], -1024)[:, None],
            qualities[best] * is_present[:, 0],
            torch.where(is_present, sam.object_pointer_proj(tokens[best]), sam.no_object_pointer),
        )

    def _propagate(self, features: list[Tensor], positions: Tensor, memories: list[_Memory]) -> _Prediction:
        """Segments objects from `memories`: the conditioning frame's, then optionally the previous frame's.

        The model's own video loop handles one object at a time, which leaves a GPU idle.
        """
        sam, (count, channels, height, width) = self.sam, features[-1].shape
        pointers, pointer_positions = sam._process_object_pointers(
            [len(memories), 1][: len(memories)], [own.pointer for own in memories], 16, count, channels, self.device
        )
        times = sam.memory_temporal_positional_encoding[[-1, 0]]
        memory_positions = [own.positions + time for own, time in zip(memories, times, strict=False)]
        conditioned = sam.memory_attention(
            current_vision_features=features[-1].flatten(2).permute(2, 0, 1),
            current_vision_position_embeddings=positions,
            memory=torch.cat([own.features.float() for own in memories] + [pointers.float()]),
            memory_posision_embeddings=torch.cat([*memory_positions, pointer_positions.float()]),
            num_object_pointer_tokens=len(pointers),
        )
        conditioned = conditioned.reshape(count, height, width, channels).permute(0, 3, 1, 2)
        no_points = torch.zeros(count, 1, 1, 2, device=self.device)
        return self._decode([*features[:-1], conditioned], no_points, no_points[..., 0].int() - 1, multimask=True)

    def _memorize(self, features: list[Tensor], prediction: _Prediction, is_prompted: bool) -> _Memory:
        logits = functional.interpolate(prediction.logits.float(), self.image_size, mode="bilinear")
        cells = features[-1].flatten(2).permute(2, 0, 1)
        return _Memory(
            *self.sam._encode_new_memory(cells, logits, prediction.quality.view(-1, 1, 1), is_prompted),
            prediction.pointer,
        )


def resize_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resizes a mask to (width, height), and drops small components that would stretch its box."""
    resized = cv2.resize(mask.astype(np.uint8) * 255, size) > 127
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(resized.view(np.uint8))
    areas = statistics[1:, cv2.CC_STAT_AREA]
    return np.r_[False, areas >= _MIN_COMPONENT_FRACTION * areas.max(initial=0)][labels]


def _is_within(values: Tensor, limits: tuple[float, float]) -> Tensor:
    return (values > limits[0]) & (values < limits[1])


def _compute_boxes(masks: Tensor) -> Tensor:
    """Returns (N, 4) x1, y1, x2, y2 around (N, S, S) masks, as fractions of S."""
    occupied = torch.stack([masks.any(1), masks.any(2)], 1).float()
    side = masks.shape[-1]
    return torch.cat([occupied.argmax(-1), side - occupied.flip(-1).argmax(-1)], -1) / side
