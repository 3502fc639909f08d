"""Inputs on which other systems' reductions, scans and diagonals go wrong, or disagree."""

from math import inf, nan

import numpy as np
import pytest
from harness.ops import op_of
from harness.parameters import on_kernel_targets
from numpy.testing import assert_allclose, assert_array_equal

# An op, its input, a cotangent and the gradient, and a tangent and the result's.
DERIVATIVES = {
    "max, ties": ("reduce_max", [3, 1, 3], 1, [0.5, 0, 0.5], [1, 10, 100], 50.5),
    "min, ties": ("reduce_min", [1, 3, 1], 1, [0.5, 0, 0.5], [1, 10, 100], 50.5),
    "fmax, ties": ("reduce_fmax", [3, nan, 3], 1, [0.5, 0, 0.5], [1, 10, 100], 50.5),
    "max, infinite seed": ("reduce_max", [1, 5], inf, [0, inf], [inf, 2], 2),
    "min, infinite seed": ("reduce_min", [1, 5], inf, [inf, 0], [2, inf], 2),
    "max, NaN": ("reduce_max", [1, nan], 1, [nan, nan], [1, 1], nan),
    "prod, a zero": ("reduce_prod", [2, 0, 3], 1, [0, 6, 0], [1, 10, 100], 60),
    "prod, two zeros": ("reduce_prod", [0, 0, 3], 1, [0, 0, 0], [1, 10, 100], 0),
    "prod, infinite": ("reduce_prod", [inf, 2, 3], 1, [6, inf, inf], [1, 1, 1], inf),
    "prod, underflow": (
        "reduce_prod",
        [1e-30, 1e-30, 1e10],
        1,
        [1e-20, 1e-20, 0],
        [1, 1, 1],
        2e-20,
    ),
    "cumprod, a zero": ("cumprod", [2, 0, 3], [1, 1, 1], [1, 8, 0], [1, 10, 100], [1, 20, 60]),
    "cummax, ties": ("cummax", [1, 1, 1, 0], [1] * 4, [1, 1, 2, 0], [1, 2, 3, 4], [1, 2, 3, 3]),
    "cummin, ties": ("cummin", [1, 1, 1, 2], [1] * 4, [1, 1, 2, 0], [1, 2, 3, 4], [1, 2, 3, 3]),
    "cummax, infinite seed": ("cummax", [5, 1], [1, inf], [inf, 0], [2, inf], [2, 2]),
    "logcumsumexp, -inf": (
        "logcumsumexp",
        [-inf, 0, -inf],
        [1] * 3,
        [0, 2, 0],
        [1, 2, 3],
        [0, 2, 2],
    ),
    "logcumsumexp, large": ("logcumsumexp", [1e6, 1e6], [1, 1], [1.5, 0.5], [1, 3], [1, 2]),
    "sort, NaN and ties": ("sort", [nan, 0.0, -0.0], [1, 2, 3], [3, 1, 2], [1, 2, 3], [2, 3, 1]),
}
# An op, its input's dtype and values, and its result.
VALUES = {
    "sort, NaN": ("sort", "float32", [nan, inf, 1], [1, inf, nan]),
    "argsort, zeros": ("argsort", "float32", [nan, 0.0, -0.0, 0.0], [1, 2, 3, 0]),
    "argmax, NaN": ("argmax", "float32", [inf, nan, nan], 1),
    "argmin, NaN": ("argmin", "float32", [-inf, nan, nan], 1),
    "argmax, all lowest": ("argmax", "float32", [-inf, -inf], 0),
    "cummax, NaN": ("cummax", "float32", [1, nan, 2], [1, nan, nan]),
    "sum, half": ("reduce_sum", "float16", [2048, 1, 1, 1, 1], 2052),
    "cumsum, half": ("cumsum", "float16", [2048, 1, 1, 1, 1], [2048, 2048, 2050, 2052, 2052]),
}


def is_quick(*row):
    return row[0].startswith(("max", "prod"))


@pytest.mark.parametrize(("fault", "target"), on_kernel_targets(DERIVATIVES, is_quick))
def test_derivatives(fault, target):
    name, *arrays = DERIVATIVES[fault]
    x, cotangent, gradient, tangent, pushed = (np.array(a, np.float32) for a in arrays)
    op = op_of(name, target)
    assert_allclose(op.vjp([x], [cotangent])[0], gradient, 1e-6)
    assert_allclose(op.jvp([x], [tangent])[0], pushed, 1e-6)


@pytest.mark.parametrize(("fault", "target"), on_kernel_targets(VALUES, is_quick))
def test_values(fault, target):
    name, dtype, x, expected = VALUES[fault]
    assert_array_equal(op_of(name, target)(np.array(x, dtype)), expected)


@pytest.mark.parametrize(("name", "target"), on_kernel_targets(["embed_diag"]))
def test_a_diagonal_whose_new_axis_comes_first(name, target):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    seed = np.arange(18, dtype=np.float32).reshape(3, 2, 3)
    op = op_of(name, target)
    assert_array_equal(op(x, 1, 0), np.einsum("ij,kj->kij", x, np.eye(3)))
    assert_array_equal(op.vjp([x], [seed], a=1, b=0)[0], np.einsum("jij->ij", seed))


@pytest.mark.parametrize(("name", "target"), on_kernel_targets(["extract_diag"]))
def test_a_diagonal_takes_the_place_of_the_later_axis(name, target):
    x = np.arange(24, dtype=np.float32).reshape(3, 2, 4)
    seed = 1 + np.arange(6, dtype=np.float32).reshape(2, 3)
    op = op_of(name, target)
    assert_array_equal(op(x, 2, 0), np.einsum("jij->ij", x[..., :3]))
    assert_array_equal(
        op.vjp([x], [seed], a=2, b=0)[0], np.einsum("ij,jk->jik", seed, np.eye(3, 4))
    )
