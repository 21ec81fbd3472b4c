"""Draws a batch of pairs with its labels."""

import numpy as np

from tftrack.io.writers.drawing import draw_polygon
from tftrack.regions import affine_to_polygon
from tftrack.training.data.generator import Pair

_GROUND_TRUTH_COLOR, _PRIOR_COLOR, _PREDICTION_COLOR = (0, 255, 0), (160, 160, 160), (255, 0, 255)
_COLUMN_COUNT = 4


def draw_pairs(batch: Pair, predictions: np.ndarray) -> np.ndarray:
    """Returns an RGB grid of templates and search crops, with the labels and the (B, 2, 3) predicted affines."""
    tiles = []
    for index, present in enumerate(batch["present"]):
        template, search = batch["template"][index].copy(), batch["search"][index].copy()
        _draw_affine(template, batch["template_affine"][index], _GROUND_TRUTH_COLOR)
        _draw_affine(search, batch["prior"][index], _PRIOR_COLOR)
        if present:
            _draw_affine(search, batch["affine"][index], _GROUND_TRUTH_COLOR)
        _draw_affine(search, predictions[index], _PREDICTION_COLOR)
        template = np.pad(template, [(0, max(len(search) - len(template), 0)), (0, 0), (0, 0)])
        tiles.append(np.pad(np.hstack([template, search]), [(2, 2), (2, 2), (0, 0)]))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMN_COUNT)
    return np.vstack([np.hstack(tiles[start : start + _COLUMN_COUNT]) for start in range(0, len(tiles), _COLUMN_COUNT)])


def _draw_affine(image: np.ndarray, affine: np.ndarray, color: tuple[int, int, int]) -> None:
    draw_polygon(image, np.nan_to_num(affine_to_polygon(affine)), color, 1)
