"""AGRCNN's proposals: a random walk on the affine manifold."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tftrack import geometry
from tftrack.geometry import Tensor
from tftrack.layers.geometric import GeometricLayer

NOISE_TABLE_ROWS = 16


@keras.saving.register_keras_serializable("tftrack")
class AffineSampler(GeometricLayer):
    """Draws candidates S·exp(a·v + μ′) around each affine: AGRCNN's equations 6 to 8.

    Takes affines (B, 2, 3) and, optionally, their previous velocities (B, 6). Returns (B, samples, 2, 3).
    Each call samples new noise, unless it is passed `draw`, a (B,) counter that indexes a fixed noise table, which is
    the same on every runtime.

    Args:
        samples: the number of candidates, M in the paper.
        momentum: the paper's autoregressive coefficient a.
        scales: the length of a step along each generator. The paper's unit step would move a box by its own size.
        seed: seeds both the random noise and the table.
    """

    def __init__(
        self,
        samples: int = 64,
        momentum: float = 0.5,
        scales: Sequence[float] = (0.08, 0.08, 0.08, 0.08, 0.4, 0.4),
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if samples < 1 or len(scales) != 6:
            raise ValueError(f"samples must be at least 1 and scales must have 6 values, got {samples} and {scales}")
        self.samples, self.momentum, self.scales, self.seed = samples, momentum, tuple(scales), seed
        self.seed_generator = keras.random.SeedGenerator(seed)

    def call(self, affine: Tensor, velocity: Tensor | None = None, draw: Tensor | None = None) -> Tensor:
        return geometry.step(affine[:, None], self.sample_velocities(ops.shape(affine)[0], velocity, draw))

    def sample_velocities(
        self, batch_size: int | Tensor, velocity: Tensor | None = None, draw: Tensor | None = None
    ) -> Tensor:
        """Samples (B, samples, 6) velocities by equations 7 and 8."""
        if draw is None:
            noise = keras.random.uniform((batch_size, self.samples, 6), -1, 1, "float32", self.seed_generator)
        else:
            table = np.random.RandomState(self.seed).uniform(-1, 1, (NOISE_TABLE_ROWS, self.samples, 6))
            noise = ops.take(table.astype("float32"), ops.mod(ops.cast(draw, "int32"), NOISE_TABLE_ROWS), axis=0)
        steps = geometry.l2_normalize(noise, epsilon=0) * np.array(self.scales, "float32")
        return steps if velocity is None else steps + self.momentum * ops.cast(velocity, "float32")[:, None]

    def get_config(self) -> dict[str, Any]:
        config = {"samples": self.samples, "momentum": self.momentum, "scales": self.scales, "seed": self.seed}
        return {**super().get_config(), **config}
