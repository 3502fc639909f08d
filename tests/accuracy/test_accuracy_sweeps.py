"""Value, VJP and JVP of every elementwise built-in, over the whole range of each dtype."""

import functools

import numpy as np
import pytest
from accuracy_arithmetic import FLOAT64, MPMATH
from accuracy_bounds import injected_bounds
from accuracy_oracles import ORACLES
from accuracy_points import DTYPES, points_of
from accuracy_sweep import sweep
from accuracy_table import ERROR_SEEDS, stated_errors
from accuracy_truth import LIMIT, Truth

from nuvecgen.codegen.run.triton_cpu import device

on_each_target = pytest.mark.parametrize(
    "target", [pytest.param("triton", marks=pytest.mark.triton), "metal"]
)

# 16-bit results are computed in float32 and rounded once, which leaves room for little else.
NARROW_LIMIT = 0.51
# What the oracle's own rounding can add to a figure that is met exactly.
ORACLE_ERROR = 1e-6


@functools.lru_cache(maxsize=1)
def _truth(name, dtype, thinning):
    """Both targets share it. All points go to mpmath; a thinned set goes to float64."""
    arithmetic = MPMATH if thinning == 1 else FLOAT64
    return Truth(name, points_of(name, dtype, thinning=thinning), arithmetic)


def _assert_accurate(truth, target, error_seeds):
    if truth.dtype == np.float32:
        usual = (LIMIT, LIMIT)
        injected = injected_bounds(truth.name, target)
    else:
        usual = injected = (NARROW_LIMIT, NARROW_LIMIT)
    if target == "triton" and device().type != "cpu":
        # A GPU brings its own errors.
        runs = [([None], injected)]
    else:
        runs = [([None], usual), (error_seeds, injected)]
    for seeds, limits in runs:
        for worst, limit in zip(sweep(truth, target, seeds), limits, strict=True):
            assert worst.ulps <= limit + ORACLE_ERROR, f"with seeds {seeds}, {worst.description}"


@pytest.mark.exhaustive
@on_each_target
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ORACLES)
def test_every_point_against_mpmath(name, dtype, target):
    seeds = ERROR_SEEDS if dtype == "float32" else ERROR_SEEDS[:1]
    _assert_accurate(_truth(name, dtype, 1), target, seeds)


@on_each_target
@pytest.mark.parametrize("name", ORACLES)
def test_some_float32_points(name, target):
    _assert_accurate(_truth(name, "float32", 37), target, ERROR_SEEDS[:1])


@on_each_target
@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("name", ["gelu", "pow", "swiglu", "tanh"])
def test_some_16_bit_points(name, dtype, target):
    _assert_accurate(_truth(name, dtype, 13), target, ERROR_SEEDS[:1])


def test_every_op_has_a_stated_bound():
    assert {name for name, _ in stated_errors()} == ORACLES.keys()


def test_the_table_states_the_bounds_that_are_held():
    for key, errors in stated_errors().items():
        assert tuple(max(error, LIMIT) for error in errors) == injected_bounds(*key), key
