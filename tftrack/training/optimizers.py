"""Optimizers with a separate learning rate for the backbone, and the learning rate schedule."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tftrack.geometry import Tensor
from tftrack.training.config import TrainingConfig

_MOMENTUM = 0.9
_SGD_WEIGHT_DECAY = 1e-4
_ADAM_BETA_2 = 0.99
_ADAM_RATE_MULTIPLIER = 0.15
_LINEAR_DECAY_FRACTION = 0.7  # Of all steps.
_INITIAL_LOSS_SCALE = 2.0**7  # Keras's 2¹⁵ overflows on these losses, and skips the first steps.
_MIN_MATRIX_DIMENSION = 16


def create_optimizer(config: TrainingConfig, backbone: keras.Model) -> keras.optimizers.Optimizer:
    warmup_steps = min(config.warmup_steps, config.total_steps // 10)
    schedule = Schedule(
        config.learning_rate, config.final_learning_rate, config.total_steps, warmup_steps, config.decay == "geometric"
    )
    optimizer = {"sgd": SGD, "muon": Muon}[config.optimizer](
        schedule,
        config.backbone_share,
        config.frozen_epochs * config.steps_per_epoch,
        global_clipnorm=config.clip_norm or None,
    )
    optimizer.set_backbone(backbone)
    return LossScale(optimizer, _INITIAL_LOSS_SCALE) if config.precision == "mixed_float16" else optimizer


def get_step_count(model: keras.Model) -> int:
    return int(model.optimizer.iterations.numpy())


@keras.saving.register_keras_serializable("tftrack")
class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A linear warm-up, then decay from `start` to `end`: geometric as in both papers, or linear after a plateau."""

    def __init__(self, start: float, end: float, steps: int, warmup_steps: int, geometric: bool) -> None:
        self.start, self.end, self.steps = start, end, steps
        self.warmup_steps, self.geometric = warmup_steps, geometric

    def __call__(self, step: Tensor) -> Tensor:
        step = ops.cast(step, "float32")
        progress = ops.minimum(step / max(self.steps - 1, 1), 1.0)
        if self.geometric:
            rate = self.start * ops.exp(progress * math.log(self.end / self.start))
        else:
            rate = self.end + (self.start - self.end) * ops.minimum((1 - progress) / _LINEAR_DECAY_FRACTION, 1.0)
        return rate * ops.minimum((step + 1) / max(self.warmup_steps, 1), 1.0)

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))


class LayerwiseRateOptimizer(keras.optimizers.Optimizer):
    """A momentum optimizer whose rate for the backbone is 0 for `frozen_steps`, then multiplied by `backbone_share`.

    `keras.optimizers.MultiOptimizer` cannot replace it: it clips each group's gradients separately, and rejects a
    step without the frozen backbone's gradients.
    """

    def __init__(
        self, learning_rate: Any = 0.01, backbone_share: float = 1.0, frozen_steps: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.backbone_share, self.frozen_steps = backbone_share, frozen_steps
        self.backbone_paths: set[str] = set()

    def set_backbone(self, backbone: keras.Model) -> None:
        self.backbone_paths = {variable.path for variable in backbone.weights}

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self.is_backbone = [variable.path in self.backbone_paths for variable in variables]
        self.momenta = [self.add_variable_from_reference(variable, "momentum") for variable in variables]

    def apply(self, grads: Sequence[Tensor], trainable_variables: Sequence[keras.Variable] | None = None) -> None:
        # Keras clips before it sums over replicas, which would make the update depend on the replica count.
        super().apply(_sum_over_replicas(grads), trainable_variables)

    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        return grads_and_vars  # `apply` has summed them.

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        gradient = ops.convert_to_tensor(gradient, sparse=False)
        rate = learning_rate * self.backbone_share if self.is_backbone[index] else learning_rate
        if self.is_backbone[index] and self.frozen_steps:
            rate = rate * ops.cast(ops.greater_equal(self.iterations, self.frozen_steps), "float32")
        self.assign_sub(variable, self.compute_update(index, gradient, variable, rate))

    def compute_update(self, index: int, gradient: Tensor, variable: Tensor, rate: Tensor) -> Tensor:
        """Updates the state of the variable at `index`, and returns the value to subtract from it."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "backbone_share": self.backbone_share, "frozen_steps": self.frozen_steps}


@keras.saving.register_keras_serializable("tftrack")
class SGD(LayerwiseRateOptimizer):
    """The papers' optimizer: SGD with momentum and weight decay."""

    def compute_update(self, index: int, gradient: Tensor, variable: Tensor, rate: Tensor) -> Tensor:
        momentum = _MOMENTUM * self.momenta[index] + gradient + _SGD_WEIGHT_DECAY * ops.convert_to_tensor(variable)
        self.assign(self.momenta[index], momentum)
        return rate * momentum


@keras.saving.register_keras_serializable("tftrack")
class Muon(LayerwiseRateOptimizer):
    """Orthogonalized momentum for weight matrices (K. Jordan et al., 2024), and Adam for the rest.

    The learning rate is the norm of the update of a unit-norm filter. Keras's Muon scales its updates for
    transformers, and has no per-layer learning rate.
    """

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self.second_moments: list[Tensor] = [
            None if _is_matrix(variable.shape) else self.add_variable_from_reference(variable, "second_moment")
            for variable in variables
        ]

    def compute_update(self, index: int, gradient: Tensor, variable: Tensor, rate: Tensor) -> Tensor:
        momentum = _MOMENTUM * self.momenta[index] + (1 - _MOMENTUM) * gradient
        self.assign(self.momenta[index], momentum)
        if self.second_moments[index] is not None:
            second_moment = _ADAM_BETA_2 * self.second_moments[index] + (1 - _ADAM_BETA_2) * gradient * gradient
            self.assign(self.second_moments[index], second_moment)
            bias_correction = 1 - ops.power(_ADAM_BETA_2, ops.cast(self.iterations + 1, "float32"))
            return _ADAM_RATE_MULTIPLIER * rate * momentum / (ops.sqrt(second_moment / bias_correction) + 1e-8)
        matrix = ops.reshape(_MOMENTUM * momentum + (1 - _MOMENTUM) * gradient, (-1, variable.shape[-1]))  # Nesterov.
        fan_in, filter_count = matrix.shape
        direction = ops.reshape(_orthogonalize_matrix(matrix), variable.shape) * max(1, filter_count / fan_in) ** 0.5
        # Filter norms grow like a random walk. Weight decay proportional to rate² cancels that at any learning rate.
        return rate * direction + 4 * rate * rate * ops.convert_to_tensor(variable)


@keras.saving.register_keras_serializable("tftrack")
class LossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step if the gradients overflow on any replica. The base class checks only one replica."""

    def check_finite(self, grads: Sequence[Tensor]) -> Tensor:
        (overflow_count,) = _sum_over_replicas([1 - ops.cast(super().check_finite(grads), "float32")])
        return overflow_count < 0.5


def _sum_over_replicas(values: Sequence[Tensor]) -> list[Tensor]:
    """All-reduces `values`. None, the gradient of a variable that the loss does not depend on, stays None."""
    if keras.backend.backend() != "tensorflow":
        return list(values)
    import tensorflow as tf

    if not tf.distribute.has_strategy():
        return list(values)
    tensors = [tf.convert_to_tensor(value) for value in values if value is not None]
    sums = iter(tf.distribute.get_replica_context().all_reduce("SUM", tensors))
    return [None if value is None else next(sums) for value in values]


def _is_matrix(shape: Sequence[int]) -> bool:
    return len(shape) >= 2 and min(shape[-2:]) >= _MIN_MATRIX_DIMENSION


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Brings every singular value near 1 by Newton-Schulz iteration, with Muon's coefficients."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = ops.transpose(matrix) if is_tall else matrix
    x = x * ops.rsqrt(ops.sum(x * x) + 1e-24)
    for _ in range(5):
        gram = ops.matmul(x, ops.transpose(x))
        x = 3.4445 * x + ops.matmul(2.0315 * ops.matmul(gram, gram) - 4.775 * gram, x)
    return ops.transpose(x) if is_tall else x
