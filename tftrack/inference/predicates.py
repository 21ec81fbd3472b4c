"""Boolean logic on float32 tensors of 0 and 1, because XNNPACK has no comparison or select operators.

A graph tracks one target, so a predicate has shape (1,) and broadcasts against any tensor.
"""

import functools
import operator
from collections.abc import Callable
from typing import TypeVar

import keras
import numpy as np
from keras import ops

from tftrack.geometry import Tensor, compute_linear_weights, is_optimizing_for_cpu

#: A tensor, or a nested structure of tensors such as a component's state.
Nested = TypeVar("Nested")


def greater_equal(first: Tensor, second: Tensor) -> Tensor:
    return ops.floor(ops.minimum(ops.relu(first + 1 - second), 1.0))


def logical_not(predicate: Tensor) -> Tensor:
    return 1 - predicate


def logical_and(*predicates: Tensor) -> Tensor:
    return functools.reduce(operator.mul, predicates)


def logical_or(*predicates: Tensor) -> Tensor:
    return functools.reduce(ops.maximum, predicates)


def lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """Interpolates linearly: `start` at a `weight` of 0, and `end` at 1."""
    return start + weight * (end - start)


def modulo(dividend: Tensor, divisor: Tensor) -> Tensor:
    """Returns the non-negative remainder of two whole numbers."""
    return dividend - divisor * ops.floor((dividend + 0.5) / divisor)


def encode_one_hot(index: Tensor, count: int) -> Tensor:
    """Returns the (1, count) predicates of a (1,) whole number being 0, 1 and so on."""
    return compute_linear_weights(index[:, None] - np.arange(count, dtype="float32"))


def select(predicate: Tensor, if_true: Nested, if_false: Nested) -> Nested:
    """Chooses between two structures of finite tensors. A tensor that is in both passes through at no cost."""
    return keras.tree.map_structure(
        lambda true, false: true if true is false else lerp(false, true, predicate), if_true, if_false
    )


def run_if(predicate: Tensor, function: Callable[[], Nested], default: Nested) -> Nested:
    """Returns `function()` if `predicate` holds, and `default` otherwise. Use it for work that most frames skip.

    Only a CPU graph branches. A GPU would have to synchronize, and tf2onnx loses shapes inside a branch.
    """
    condition = ops.reshape(predicate, ()) > 0.5
    if is_optimizing_for_cpu():
        return ops.cond(condition, function, lambda: default)
    return keras.tree.map_structure(functools.partial(ops.where, condition), function(), default)
