"""Inputs on which other systems' elementwise ops go wrong, or disagree with one another."""

from math import exp, inf, nan

import numpy as np
import pytest
from harness.ops import KERNEL_TARGETS, op_of
from harness.parameters import matrix, on_kernel_targets
from numpy.testing import assert_allclose, assert_array_equal

# An op, a dtype, its inputs, a seed, and the seed times each partial derivative.
PARTIALS = {
    "where, infinite seed": ("where", "float32", [True, 1, 2], inf, [None, inf, 0]),
    "maximum, infinite seed": ("maximum", "float32", [1, 5], inf, [0, inf]),
    "minimum, infinite seed": ("minimum", "float32", [1, 5], inf, [inf, 0]),
    "clamp, infinite seed": ("clamp", "float32", [1, 0, 2], inf, [inf, 0, 0]),
    "maximum, tie": ("maximum", "float32", [2, 2], 1, [0.5, 0.5]),
    "maximum, NaN": ("maximum", "float32", [nan, 1], 1, [0, 0]),
    "fmax, NaN": ("fmax", "float32", [nan, 1], 1, [0, 1]),
    "clamp, on a bound": ("clamp", "float32", [0, 0, 2], 1, [1, 0, 0]),
    "clamp, equal bounds": ("clamp", "float32", [0, 1, 1], 1, [0, 1, 0]),
    "clamp, crossed bounds": ("clamp", "float32", [1, 3, 2], 1, [0, 0, 1]),
    "divide, huge": ("divide", "float32", [1e20, 1e20], 1, [1e-20, -1e-20]),
    "divide, tiny": ("divide", "float32", [1e-25, 1e-25], 1, [1e25, -1e25]),
    "divide, half": ("divide", "float16", [300, 300], 1, [1 / 300, -1 / 300]),
    "tanh, tail": ("tanh", "float32", [10], 1, [4 * exp(-20)]),
    "tanh, half": ("tanh", "float16", [5], 1, [4 * exp(-10)]),
    "sigmoid, tail": ("sigmoid", "float32", [20], 1, [exp(-20)]),
    "logaddexp, tail": ("logaddexp", "float32", [20, 0], 1, [1, exp(-20)]),
    "logaddexp, -inf": ("logaddexp", "float32", [-inf, -inf], 1, [0.5, 0.5]),
    "pow, origin": ("pow", "float32", [0, 0], 1, [0, 0]),
    "pow, zero base": ("pow", "float32", [0, 2], 1, [0, 0]),
    "pow, huge exponent": ("pow", "float32", [-1, 1e8], 1, [-1e8, nan]),
    "log, subnormal": ("log", "float64", [1e-310], 1e-10, [1e300]),
    "rem": ("rem", "float32", [5.5, 2], 1, [1, -2]),
    "rem, negative": ("rem", "float32", [-5.5, 2], 1, [1, 2]),
    "abs, zero": ("abs", "float32", [0], 1, [0]),
    "atan2, origin": ("atan2", "float32", [0, 0], 1, [0, 0]),
    "sign, complex": ("sign", "complex64", [3 + 4j], 1, [0.128 - 0.096j]),
    "sign, complex zero": ("sign", "complex64", [0], inf, [0]),
}

# An op, a dtype, its inputs and params, and its value.
VALUES = {
    "NaN differs": ("not_equal", "float32", [nan, 1], [], True),
    "true is not below false": ("less", "bool", [True, False], [], False),
    "sign of NaN": ("sign", "float32", [nan], [], nan),
    "2 is true": ("convert", "int32", [2], ["bool"], True),
    "half to bfloat": ("convert", "float16", [1.5], ["bfloat16"], 1.5),
    "NaN to int": ("convert", "float32", [nan], ["int32"], 0),
    "3e9 to int": ("convert", "float32", [3e9], ["int32"], 2**31 - 1),
    "1e4 to 8 bits": ("convert", "float32", [1e4], ["float8_e4m3fn"], 448),
    "negative ceiling": ("ceil_divide", "int8", [-4, 2], [], -2),
    "ceiling at the maximum": ("ceil_divide", "int32", [2**31 - 1, 2], [], 2**30),
    "over zero": ("trunc_divide", "int8", [7, 0], [], -1),
    "negative power": ("pow", "int8", [-1, -3], [], -1),
}


def is_quick(*values):
    """The emulator compiles each entry point apart."""
    return values[-1] == "triton" or values[0].startswith(("where", "divide", "1e4"))


def arrays(values, dtype):
    return [np.array([value], bool if type(value) is bool else dtype) for value in values]


@pytest.mark.parametrize(
    ("case", "dtype", "target"),
    on_kernel_targets([(case, row[1]) for case, row in PARTIALS.items()], is_quick),
)
def test_partial_derivatives_in_both_modes(case, dtype, target):
    name, _, inputs, seed, partials = PARTIALS[case]
    op, inputs, seeds = op_of(name, target), arrays(inputs, dtype), arrays([seed], dtype)
    gradients, tolerance = op.vjp(inputs, seeds), 1e-3 if dtype == "float16" else 1e-6
    for at, wanted in enumerate(partials):
        if wanted is not None:
            (tangent,) = op.jvp(inputs, [None] * at + seeds)
            assert_allclose([gradients[at], tangent], wanted, rtol=tolerance)


@pytest.mark.parametrize(("case", "target"), on_kernel_targets(VALUES, is_quick))
def test_values(case, target):
    name, dtype, inputs, params, wanted = VALUES[case]
    assert_array_equal(op_of(name, target)(*arrays(inputs, dtype), *params).astype(float), wanted)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_a_complex_product_conjugates_in_its_vjp_alone(target):
    op, (a, b, seed) = op_of("multiply", target), arrays([1, 3 + 4j, 1], "complex64")
    assert op.vjp((a, b), (seed,))[0] == 3 - 4j
    assert op.jvp((a, b), (seed, None))[0] == 3 + 4j
