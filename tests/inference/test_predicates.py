import contextlib

import numpy as np
import pytest
from inference_inputs import make_tensor

from tftrack import geometry
from tftrack.inference.predicates import greater_equal, modulo, run_if, select


def test_greater_equal_matches_numpy():
    first, second = np.random.default_rng(0).integers(-20, 20, (2, 500)).astype("float32") / 4
    np.testing.assert_array_equal(greater_equal(first, second), first >= second)


def test_modulo_matches_numpy():
    dividends, divisors = np.mgrid[-50:3000, 1:30].astype("float32")
    np.testing.assert_array_equal(modulo(dividends, divisors), dividends % divisors)


@pytest.mark.parametrize("predicate", [0, 1])
def test_select_passes_shared_tensor_through(predicate):
    shared = make_tensor(7)
    selected = select(make_tensor(predicate), [shared, make_tensor(1)], [shared, make_tensor(0)])
    assert selected[0] is shared and selected[1] == predicate


@pytest.mark.parametrize("scope", [contextlib.nullcontext, geometry.optimize_for_cpu])
@pytest.mark.parametrize("predicate", [0, 1])
def test_run_if_selects_with_and_without_branch(scope, predicate):
    with scope():
        assert run_if(make_tensor(predicate), lambda: make_tensor(1), make_tensor(0)) == predicate
