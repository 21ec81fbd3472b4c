"""Photometric augmentation: color, exposure, shading, motion blur, resolution, noise and compression."""

import math

import cv2
import numpy as np

# Drawn once per clip.
_GRAYSCALE_PROBABILITY = 0.12
_DOWNSCALE_PROBABILITY = 0.35
_JPEG_PROBABILITY = 0.2
_NOISE_PROBABILITY = 0.4
# Drawn per crop.
_EXPOSURE_PROBABILITY = 0.08
_SHADING_PROBABILITY = 0.25

_LUMA = np.array([0.299, 0.587, 0.114])
_CHROMA = np.eye(3) - _LUMA
_GRAYSCALE = np.tile(np.append(_LUMA, 0), (3, 1))
_CONTRAST_PIVOT = 110  # The gray level that a change of contrast leaves unchanged.
_NOISE_SIZE = 512


def sample_color_transform(strength: float, rng: np.random.Generator) -> np.ndarray:
    """Returns a homogeneous 4 × 4 RGB transform that changes saturation, contrast, brightness and tint."""
    values = rng.normal(0, strength, 6)
    saturation, contrast, gains = math.exp(1.5 * values[0]), math.exp(values[1]), np.exp(values[2] + 0.3 * values[3:])
    transform = np.eye(4)
    transform[:3, :3] = (saturation * _CHROMA + _LUMA) * (contrast * gains)[:, None]
    transform[:3, 3] = _CONTRAST_PIVOT * (1 - contrast) * gains
    return transform


class PhotometricAugmenter:
    """Augments the crops of a clip with shared camera parameters, plus a smaller variation per crop."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        chroma_noise, luma_noise = (rng.normal(0, 1, (_NOISE_SIZE, _NOISE_SIZE, channels)) for channels in (3, 1))
        self.noise = np.clip((0.5 * chroma_noise + luma_noise) * 32 + 128, 0, 255).astype(np.uint8)
        self.resample_parameters()

    def resample_parameters(self, strength: float = 1.0) -> None:
        """Draws the camera parameters of a new clip. `strength` scales the probability of each degradation."""
        rng, self.strength = self.rng, strength
        self.color_transform = sample_color_transform(0.13, rng)
        self.output_transform = _GRAYSCALE if rng.random() < _GRAYSCALE_PROBABILITY else np.eye(3, 4)
        self.downscale_factor = (
            math.exp(rng.uniform(0, 1.2)) if rng.random() < strength * _DOWNSCALE_PROBABILITY else 1.0
        )
        self.jpeg_quality = int(rng.integers(25, 90)) if rng.random() < strength * _JPEG_PROBABILITY else 0
        self.noise_gain = rng.uniform(0, 0.2) if rng.random() < strength * _NOISE_PROBABILITY else 0.0

    def augment_crop(self, crop: np.ndarray, blur_probability: float) -> np.ndarray:
        """Returns an augmented copy of a square RGB crop."""
        rng = self.rng
        variation = sample_color_transform(rng.choice([0.02, 0.07, 0.17]), rng)
        crop = cv2.transform(crop, self.output_transform @ variation @ self.color_transform)
        if rng.random() < self.strength * _EXPOSURE_PROBABILITY:
            crop = self._change_exposure(crop)
        if rng.random() < self.strength * _SHADING_PROBABILITY:
            crop = self._add_shading(crop)
        if rng.random() < blur_probability:
            crop = self._add_motion_blur(crop)
        return self._degrade_crop(crop, self.downscale_factor * math.exp(rng.normal(0, 0.22)))

    def _change_exposure(self, crop: np.ndarray) -> np.ndarray:
        gamma, gain = np.exp(self.rng.normal(0, 0.4)), np.exp(self.rng.uniform(-1.4, 0.5))
        return cv2.LUT(crop, np.minimum(np.linspace(0, 1, 256) ** gamma * gain * 255, 255).astype(np.uint8))

    def _add_shading(self, crop: np.ndarray) -> np.ndarray:
        grid_size = len(crop) // 24 + 1
        percent = np.clip(np.exp(self.rng.normal(0, 0.25, (grid_size, grid_size, 1))) * 100, 0, 255).astype(np.uint8)
        return cv2.multiply(crop, cv2.resize(np.repeat(percent, 3, -1), crop.shape[:2]), scale=0.01)

    def _add_motion_blur(self, crop: np.ndarray) -> np.ndarray:
        offset = np.clip(np.rint(self.rng.normal(0, (3.5, 2.5))), -5, 5).astype(int)
        kernel = cv2.line(np.zeros((11, 11), np.float32), (5 - offset).tolist(), (5 + offset).tolist(), (1,))
        return cv2.filter2D(crop, -1, kernel / kernel.sum())

    def _degrade_crop(self, crop: np.ndarray, downscale_factor: float) -> np.ndarray:
        """Simulates a smaller target: downscales, adds noise and JPEG artifacts, and restores the size."""
        full_size = len(crop)
        size = min(round(full_size / downscale_factor), _NOISE_SIZE) if downscale_factor > 1.2 else full_size
        if size < full_size:
            crop = cv2.resize(cv2.blur(crop, (3, 3)) if downscale_factor > 2.2 else crop, (size, size))
        if self.noise_gain and size <= _NOISE_SIZE:
            top, left = self.rng.integers(0, _NOISE_SIZE - size + 1, 2)
            noise = self.noise[top : top + size, left : left + size]
            crop = cv2.addWeighted(crop, 1, noise, self.noise_gain, -128 * self.noise_gain)
        if self.jpeg_quality:
            _, encoded = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])
            crop = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
        return cv2.resize(crop, (full_size, full_size)) if size < full_size else crop
