"""Ties, singular points, non-finite values, overflow and cancellation in pointwise ops."""

import math
from functools import partial
from math import inf, nan

import mpmath
import numpy as np
import pytest
import torch
from harness.arrays import FLOATS, as_tuple
from harness.bounds import assert_close, by_element
from harness.case import Case
from harness.checks import assert_right
from harness.ops import TARGETS, op_of, spec_of
from harness.parameters import matrix
from registry_cases import sample
from registry_ops import ACTIVATIONS, DIFFERENTIABLE, FLOAT_OPS, POINTWISE
from registry_oracles import ORACLES

from nuvecgen.codegen import load

# The op, a point, the value there and the partial derivatives.
CONVENTIONS = [
    ("abs", (0,), 0, (0,)),
    ("atan2", (0, 0), 0, (0, 0)),
    ("atan2", (1e30, 1e30), math.pi / 4, (5e-31, -5e-31)),
    ("atan2", (1e-30, 1e-30), math.pi / 4, (5e29, -5e29)),
    ("clamp", (1, 1, 2), 1, (1, 0, 0)),
    ("clamp", (2, 1, 2), 2, (1, 0, 0)),
    ("clamp", (0, 1, 1), 1, (0, 1, 0)),
    ("clamp", (0, 3, 2), 2, (0, 0, 1)),
    ("copysign", (0, -1), 0, (0, 0)),
    ("copysign", (2, -0.0), -2, (-1, 0)),
    ("divide", (1e20, 1e20), 1, (1e-20, -1e-20)),
    ("divide", (1e-25, 1e-25), 1, (1e25, -1e25)),
    ("erfinv", (1,), inf, (inf,)),
    ("erfinv", (-1,), -inf, (inf,)),
    ("expm1", (-30,), math.expm1(-30), (math.exp(-30),)),
    ("fmax", (1, 1), 1, (0.5, 0.5)),
    ("fmax", (nan, 1), 1, (0, 1)),
    ("fmin", (1, nan), 1, (1, 0)),
    ("gelu_tanh", (10.5,), 10.5, (1,)),
    ("geglu", (10.5, 2), 21, (2, 10.5)),
    ("log", (0,), -inf, (inf,)),
    ("logaddexp", (-inf, -inf), -inf, (0.5, 0.5)),
    ("logaddexp", (inf, inf), inf, (0.5, 0.5)),
    ("logaddexp", (-inf, 1), 1, (0, 1)),
    ("logaddexp", (20, 0), 20, (1, 1 / (1 + math.exp(20)))),
    ("maximum", (1, 1), 1, (0.5, 0.5)),
    ("maximum", (nan, 1), nan, (0, 0)),
    ("minimum", (1, 1), 1, (0.5, 0.5)),
    ("minimum", (1, nan), nan, (0, 0)),
    ("pow", (0, 0), 1, (0, 0)),
    ("pow", (0, 1), 0, (1, 0)),
    ("pow", (0, 1.5), 0, (0, 0)),
    ("pow", (0, 2), 0, (0, 0)),
    ("relu", (0,), 0, (0,)),
    ("rem", (5.5, 2), 1.5, (1, -2)),
    ("rem", (-5.5, 2), -1.5, (1, 2)),
    ("round_away", (2.5,), 3, (0,)),
    ("round_away", (-0.49999997,), 0, (0,)),
    ("round_even", (2.5,), 2, (0,)),
    ("rsqrt", (0,), inf, (-inf,)),
    ("sigmoid", (-125,), 0, (0,)),
    ("sign", (nan,), nan, (0,)),
    ("sqrt", (0,), 0, (inf,)),
    ("tanh", (50,), 1, (0,)),
    ("xlogy", (0, 0), 0, (0, 0)),
    ("xlogy", (0, -1), 0, (0, 0)),
    ("xlogy", (0, 2), 0, (math.log(2), 0)),
]


def _arrays(values, dtype="float32"):
    return tuple(np.array([value], dtype) for value in values)


def _with_slopes(name, x, target):
    ones = (np.ones_like(x),)
    return Case(name, (x,), cotangents=ones, tangents=ones).run(target)


def _is_quick_dtype(name, target, dtype):
    return target != "metal" or dtype == "float32" or (name, dtype) == ("sigmoid", "float16")


def _assert_partials(op, inputs, partials, seed=1):
    """Both modes give `partials`. One that is zero may also be None."""
    (seed,) = _arrays([seed], inputs[0].dtype)
    gradients = op.vjp(inputs, (seed,))
    for position, wanted in enumerate(partials):
        (tangent,) = op.jvp(inputs, [seed if at == position else None for at in range(len(inputs))])
        for mode, found in (("VJP", gradients[position]), ("JVP", tangent)):
            found = np.zeros_like(seed) if found is None else found
            assert_close(found, [wanted], by_element, f"{mode} for {op.inputs[position]}")


@pytest.mark.parametrize(("row", "target"), matrix(CONVENTIONS, TARGETS))
def test_conventions(row, target):
    name, point, value, partials = row
    op, inputs = op_of(name, target), _arrays(point)
    assert_close(op(*inputs), [value], by_element, "value")
    _assert_partials(op, inputs, partials)


@pytest.mark.parametrize(
    ("row", "target"),
    matrix(
        [
            ("maximum", (1, 5), (0, inf)),
            ("minimum", (1, 5), (inf, 0)),
            ("fmax", (1, 5), (0, inf)),
            ("fmin", (1, 5), (inf, 0)),
            ("clamp", (0, 1, 2), (0, inf, 0)),
            ("relu", (-1,), (0,)),
        ],
        TARGETS,
    ),
)
def test_an_infinite_seed_does_not_reach_the_losing_side(row, target):
    name, point, partials = row
    _assert_partials(op_of(name, target), _arrays(point), partials, seed=inf)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_a_huge_even_exponent_keeps_the_sign_of_the_derivative(target):
    _assert_partials(op_of("pow", target), _arrays([-1, 1e8]), [-1e8])


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_float16_division_does_not_square_the_divisor(target):
    _assert_partials(op_of("divide", target), _arrays([300, 300], "float16"), [1 / 300, -1 / 300])


@pytest.mark.parametrize("target", matrix(TARGETS[:2]))
def test_the_derivative_of_log_divides_by_a_subnormal(target):
    (x,) = _arrays([1e-39])
    _assert_partials(op_of("log", target), (x,), [1e-10 / float(x[0])], seed=1e-10)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_powi_at_zero(target):
    inputs = np.zeros(3, np.float32), np.arange(3)
    ones = np.ones(3, np.float32)
    found = Case("powi", inputs, cotangents=(ones,), tangents=(ones, None)).run(target)
    np.testing.assert_array_equal(found["y"], [1, 0, 0])
    np.testing.assert_array_equal(found["grad_a"], [0, 1, 0])
    np.testing.assert_array_equal(found["tangent_y"], [0, 1, 0])


@pytest.mark.parametrize(
    ("row", "target"),
    matrix(
        [
            ("where(x > 0, sqrt(x), x)", -1, -1, 1),
            ("where(x > 0, x * log(x), 0)", 0, 0, 0),
            ("where(x < 20, log1p(exp(x)), x)", 200, 200, 1),
            ("x**2", 0, 0, 0),
            ("x**1.5", 0, 0, 0),
        ],
        TARGETS,
    ),
)
def test_formulas_at_unchosen_and_singular_points(row, target, tmp_path):
    formula, point, value, slope = row
    path = tmp_path / "edge.yaml"
    path.write_text(
        f"op: edge\ninputs:\n  x: T[...]\noutputs:\n  y: T[...]\nforward: |\n  y = {formula}\n"
    )
    op, inputs = load(path, target), _arrays([point])
    assert op(*inputs) == value
    _assert_partials(op, inputs, [slope])


@pytest.mark.parametrize(
    ("name", "target"),
    matrix([name for name in POINTWISE if name in FLOAT_OPS], TARGETS),
)
def test_values_at_zeros_infinities_and_nan(name, target):
    op = op_of(name, target)
    special = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 3, inf, -inf, nan], np.float32)
    inputs = [grid.ravel() for grid in np.meshgrid(*[special] * len(op.inputs))]
    if name in (*ACTIVATIONS, "spike.yaml", "swiglu.yaml"):
        # PyTorch has NaN at some infinities, where these take their limits.
        inputs = [array[~np.isinf(inputs[0])] for array in inputs]
    if name == "spike.yaml":
        inputs = [array[~np.isnan(array)] for array in inputs]
    if name == "powi":
        inputs[1] = np.resize(np.arange(-3, 4), inputs[0].shape)
    wanted = as_tuple(ORACLES[name](*(torch.from_numpy(array).double() for array in inputs)))
    for found, value in zip(as_tuple(op(*inputs)), wanted, strict=True):
        assert_close(found, value.numpy(), by_element, name)


@pytest.mark.parametrize(
    ("name", "target", "dtype"),
    matrix(
        ["gelu", "gelu_tanh", "relu", "silu", "softplus"], TARGETS, FLOATS, quick=_is_quick_dtype
    ),
)
def test_activations_take_their_limits(name, target, dtype):
    largest = torch.finfo(getattr(torch, dtype)).max
    x = np.array([-inf, -largest, -1000, 1000, largest, inf], dtype)
    found = _with_slopes(name, x, target)
    assert_close(found["y"], [0, 0, 0, 1000, largest, inf], by_element, "y")
    assert_close(found["grad_x"], [0, 0, 0, 1, 1, 1], by_element, "grad_x")
    assert_close(found["tangent_y"], [0, 0, 0, 1, 1, 1], by_element, "tangent_y")


@pytest.mark.parametrize(
    ("name", "target"),
    matrix([n for n in DIFFERENTIABLE if n in POINTWISE and not spec_of(n).domain], TARGETS),
)
def test_large_arguments_give_no_nan(name, target):
    """A derived formula may overflow on the way, and Metal's fast functions fail out here."""
    case = sample(name, batch=(), width=10)
    x = np.array([10.5, 45, 89, 125, 1e4], np.float32)
    found = case.with_input(0, np.concatenate([x, -x])).run(target)
    assert [key for key, v in found.items() if v is not None and np.isnan(v).any()] == []


def _sigmoid(x):
    return 1 / (1 + mpmath.exp(-x))


# Where a naive formula for the value or the derivative would lose its digits.
TAILS = {
    "erf": (mpmath.erf, [1e-3, 3, 6]),
    "erfc": (mpmath.erfc, [-6, 3, 8]),
    "exp": (mpmath.exp, [-80, -9, 9, 80]),
    "expm1": (mpmath.expm1, [-20, -1e-4, 1e-4]),
    "gelu": (lambda x: x * mpmath.ncdf(x), [-10, -4, 1e-3]),
    "log1p": (mpmath.log1p, [-1e-4, 1e-4]),
    "log_sigmoid": (lambda x: mpmath.log(_sigmoid(x)), [-60, 8, 20]),
    "sigmoid": (_sigmoid, [-60, -8, 8, 20]),
    "silu": (lambda x: x * _sigmoid(x), [-60, -8, 20]),
    "softplus": (lambda x: mpmath.log1p(mpmath.exp(x)), [-60, -8, 20]),
    "tanh": (mpmath.tanh, [-20, 1e-4, 5, 10, 20]),
}


@pytest.mark.parametrize(
    ("name", "target", "dtype"), matrix(TAILS, TARGETS, FLOATS, quick=_is_quick_dtype)
)
def test_tails_keep_their_relative_accuracy(name, target, dtype):
    function, points = TAILS[name]
    x = np.array(points, dtype)
    with mpmath.workdps(80):
        exact = [mpmath.mpf(float(point)) for point in x]
        values = [float(function(point)) for point in exact]
        slopes = [float(mpmath.diff(function, point)) for point in exact]
    found = _with_slopes(name, x, target)
    # In float64, gelu rounds x / sqrt(2), so it is off by what that change of x explains.
    is_argument_rounded = (name, dtype) == ("gelu", "float64")
    shift = np.abs(x * np.array(slopes)) if is_argument_rounded else 0
    assert_close(found["y"], values, partial(by_element, rounded_once=True), "y", shift)
    assert_close(found["grad_x"], slopes, by_element, "grad_x")
    assert_close(found["tangent_y"], slopes, by_element, "tangent_y")


@pytest.mark.parametrize(("name", "target"), matrix(["cos", "sin", "sincos"], TARGETS))
def test_large_angles(name, target):
    case = sample(name)
    case = case.with_input(0, case.inputs[0] * np.float32(1e5))
    assert_right(case, target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_fma_rounds_once(target):
    a, b, c = _arrays([1 + 2**-13, 1 - 2**-13, -1])
    assert op_of("fma", target)(a, b, c) == -(2.0**-26)
