"""The integer and bool overloads, exactly, against NumPy and Python's own integers."""

import numpy as np
import pytest
from harness.arrays import FLOATS
from harness.ops import TARGETS, dtypes_of, op_of
from harness.parameters import matrix
from registry_ops import BUILTINS


def _truncated_rem(a, b):
    return a if b == 0 else abs(a) % abs(b) * (-1 if a < 0 else 1)


def _power(a, b):
    return 0 if b < 0 and abs(a) != 1 else pow(a, abs(b), 2**64)


def _wrapping(function):
    """NumPy leaves these ops' edges undefined, so they are computed exactly and then wrapped."""

    def apply(a, b):
        pairs = zip(a.tolist(), b.tolist(), strict=True)
        return np.array([function(*pair) % 2**64 for pair in pairs], np.uint64).astype(a.dtype)

    return apply


_SAME_NAME = """
    abs add bitwise_and bitwise_or equal greater greater_equal less less_equal maximum minimum
    multiply negative not_equal sign
"""

EXACT_ORACLES = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    "clamp": lambda x, lo, hi: np.minimum(np.maximum(x, lo), hi),
    "conjugate": lambda x: x,
    "floor_divide": _wrapping(lambda a, b: a // b if b else -1),
    "pow": _wrapping(_power),
    "rem": _wrapping(_truncated_rem),
    "subtract": lambda a, b: a ^ b if a.dtype == bool else a - b,
}

INEXACT = (*FLOATS, "complex64", "complex128")
OVERLOADS = [(name, d) for name in BUILTINS for d in dtypes_of(name) if d not in INEXACT]


def _combinations(dtype, count):
    """Every choice of `count` values from the small ones, the extremes and a few between."""
    values = np.array([False, True])
    if dtype != "bool":
        info = np.iinfo(dtype)
        small = [value for value in (-7, -3, -2, -1, 0, 1, 2, 3, 7) if value >= info.min]
        extreme = np.array([*small, info.min, info.min + 1, info.max - 1, info.max], dtype)
        between = np.random.default_rng(0).integers(info.min, info.max, 4, dtype)
        values = np.concatenate([extreme, between])
    return tuple(grid.ravel() for grid in np.meshgrid(*[values] * count))


def _is_quick(overload, target):
    name, dtype = overload
    return target != "metal" or dtype in ("bool", "int8") or (dtype == "uint64" and name == "pow")


def test_every_exact_overload_has_an_oracle():
    assert {name for name, _ in OVERLOADS} == EXACT_ORACLES.keys()


@pytest.mark.parametrize(("overload", "target"), matrix(OVERLOADS, TARGETS, quick=_is_quick))
def test_values_are_exact(overload, target):
    name, dtype = overload
    op = op_of(name, target)
    inputs = _combinations(dtype, len(op.inputs))
    np.testing.assert_array_equal(op(*inputs), EXACT_ORACLES[name](*inputs), strict=True)


@pytest.mark.parametrize(("name", "target"), matrix(EXACT_ORACLES, TARGETS))
def test_integers_have_no_derivative(name, target):
    op = op_of(name, target)
    inputs = _combinations("int8", len(op.inputs))
    assert op.vjp(inputs, (op(*inputs),)) == (None,) * len(inputs)
    assert op.jvp(inputs, inputs) == (None,)


@pytest.mark.parametrize(("target", "dtype"), matrix(TARGETS, ["int8", "int16", "int32", "int64"]))
def test_powi_takes_exponents_of_every_width_and_keeps_their_parity(target, dtype):
    largest = np.iinfo(dtype).max
    a = np.array([2, -2, -2, -1, -1, 0], np.float32)
    n = np.array([3, 3, -2, largest, largest - 1, 0], dtype)
    np.testing.assert_array_equal(op_of("powi", target)(a, n), [8, -8, 0.25, -1, 1, 1])
