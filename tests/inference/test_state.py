from typing import Any, NamedTuple

from tftrack.inference.state import flatten_state, unflatten_state


class InnerState(NamedTuple):
    levels: list[Any]
    optional: Any = None


class OuterState(NamedTuple):
    inner: InnerState
    total: Any


def test_flatten_state_names_fields_and_round_trips():
    state = [OuterState(InnerState([1, 2]), 0), OuterState(InnerState([], 4), 5)]
    tensors = flatten_state(state)
    assert tensors == {"levels_0_0": 1, "levels_0_1": 2, "total_0": 0, "optional_1": 4, "total_1": 5}
    assert unflatten_state(list[OuterState], tensors) == state
