"""Every elementwise op, in every dtype, against PyTorch's OpInfo samples or JAX."""

import operator
from dataclasses import replace

import numpy as np
import pytest
import torch
from catalogue_elementwise import DERIVATIVES, ENTRIES, EXACT, INEXACT, NAMES, adapter, combinations
from catalogue_opinfo import opinfo_cases
from harness.case import Case
from harness.checks import assert_matches, assert_right, assert_transposes
from harness.jax_oracle import Jax
from harness.ops import KERNEL_TARGETS, dtypes_of, op_of
from harness.parameters import matrix, on_kernel_targets
from harness.standards import BY_MEDIAN

from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.run.triton_op import to_tensor
from nuvecgen.codegen.spec.library import builtin

# These have params, and tests of their own.
WITH_PARAMS = ("bitcast", "compare", "convert", "scaled_downcast")
OVERLOADS = [(name, d) for name in NAMES if name not in WITH_PARAMS for d in dtypes_of(name)]
WHOLE = [(name, dtype) for name, dtype in OVERLOADS if kind_of(dtype) in ("bool", "int")]
FRACTIONAL = [overload for overload in OVERLOADS if overload not in WHOLE]

QUICK = {
    *[(name, "float32") for name in ("clamp", "less", "pow", "where")],
    ("sign", "complex64"),
    *[(name, "int8") for name in ("bitwise_xor", "ceil_divide", "shift_left", "trunc_divide")],
    ("shift_right_arithmetic", "uint16"),
    ("shift_right_logical", "int32"),
    ("stop_gradient", "float32"),
    ("umulhi", "uint64"),
    ("where", "bool"),
}


def is_quick(name, dtype, target):
    return (name, dtype) in QUICK


def input_dtypes(name, dtype):
    types = {"T": dtype, "I": "int32", "bool": "bool"}
    return [types[tensor.dtype] for tensor in builtin(name).inputs]


def test_every_overload_has_a_reference():
    assert {name for name, _ in WHOLE} == EXACT.keys()
    assert {name for name, _ in FRACTIONAL} - ENTRIES.keys() == INEXACT.keys()


def _is_in_pytorch(name, dtype):
    """It lacks the wider unsigned dtypes and two ops on bools, and shifts uint8 logically."""
    others = [("abs", "bool"), ("subtract", "bool"), ("shift_right_arithmetic", "uint8")]
    is_other = (name, dtype) in others
    return name in ENTRIES and dtype not in ("uint16", "uint32", "uint64") and not is_other


@pytest.mark.parametrize(
    ("name", "dtype", "target"),
    on_kernel_targets([o for o in OVERLOADS if _is_in_pytorch(*o)], is_quick),
)
def test_opinfo_samples(name, dtype, target):
    for case in opinfo_cases(name, ENTRIES[name], dtype, adapter(name)):
        assert_right(case, target, derivatives=name not in DERIVATIVES)
        if name in DERIVATIVES:
            assert_right(replace(case, oracle=DERIVATIVES[name]), target)


@pytest.mark.parametrize(("name", "dtype", "target"), on_kernel_targets(WHOLE, is_quick))
def test_integers_and_bools_are_exact_at_their_edges(name, dtype, target):
    inputs = combinations(*input_dtypes(name, dtype))
    assert_right(Case(name, inputs, Jax(EXACT[name]), standard=BY_MEDIAN), target)


@pytest.mark.parametrize(
    ("name", "dtype", "target"),
    on_kernel_targets([o for o in FRACTIONAL if o[0] in INEXACT], is_quick),
)
def test_floats_with_no_opinfo_entry_match_jax(name, dtype, target):
    random = np.random.default_rng(0)
    shapes = zip(input_dtypes(name, dtype), [(5, 9), (9,), (5, 1)], strict=False)
    # Quarters, so that some are halves.
    inputs = [(random.choice([*range(-12, 0), *range(1, 13)], s) / 4).astype(d) for d, s in shapes]
    assert_right(Case(name, inputs, Jax(INEXACT[name]), standard=BY_MEDIAN), target)


KINKED = ("abs", "clamp", "copysign", "fmax", "fmin", "maximum", "minimum", "rem", "sign", "where")


@pytest.mark.parametrize(
    ("name", "dtype", "target"),
    on_kernel_targets(
        [(n, d) for n, d in FRACTIONAL if n in KINKED and d in ("float32", "complex64")], is_quick
    ),
)
def test_both_modes_are_transposes_at_ties_and_kinks(name, dtype, target):
    dtypes = input_dtypes(name, dtype)
    values = [[-2, 1, 2] if (name, at) == ("rem", 1) else [-2, 0, 2] for at in range(len(dtypes))]
    inputs = [grid.ravel().astype(d) for grid, d in zip(np.meshgrid(*values), dtypes, strict=True)]
    op, random = op_of(name, target), np.random.default_rng(0)
    y = op(*inputs)
    cotangents = [random.uniform(1, 2, y.shape).astype(y.dtype)]
    tangents = [None if d == "bool" else random.uniform(1, 2, y.shape).astype(d) for d in dtypes]
    case = Case(name, inputs, cotangents=cotangents, tangents=tangents)
    found = case.run(target)
    assert all(np.isfinite(x).all() for x in found.values() if x is not None)
    assert_transposes(found, case)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_where_between_two_numbers_takes_their_kind(target):
    op, c = op_of("where", target), np.array([True, False])
    for a, b, dtype in ((1, 0, "int64"), (1, 0.5, "float32"), (2j, 1.0, "complex64")):
        np.testing.assert_array_equal(op(c, a, b), np.array([a, b], dtype), strict=True)


@pytest.mark.triton
def test_autograd_stops_at_stop_gradient():
    stop_gradient = op_of("stop_gradient", "triton").module.stop_gradient
    x = to_tensor(np.float32([2, 3]))

    def function(x):
        return (stop_gradient(x) * x).sum()

    assert torch.func.grad(function)(x).tolist() == [2, 3]
    assert torch.func.jvp(function, (x,), (torch.ones_like(x),))[1] == 5
    assert torch.autograd.grad(function(x.requires_grad_()), x)[0].tolist() == [2, 3]


def _predicate(name, a, b):
    relations = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
    has_nan = np.isnan(a) | np.isnan(b)
    always = np.ones_like(has_nan)
    others = {"ord": ~has_nan, "uno": has_nan, "always": always, "never": ~always}
    if name in others:
        return others[name]
    if name[0] in "su" and a.dtype.kind in "iu":
        a, b = (x.view(f"{name[0].replace('s', 'i')}{x.itemsize}") for x in (a, b))
    holds = relations[name[-2:]](a, b)
    return holds | has_nan if name[0] == "u" or name == "ne" else holds & ~has_nan


@pytest.mark.parametrize(
    ("dtype", "target"),
    on_kernel_targets(dtypes_of("compare"), lambda dtype, _: dtype in ("int8", "float32")),
)
def test_compare_under_every_predicate(dtype, target):
    a, b = combinations(dtype, dtype)
    for name in builtin("compare").params[0].param.options:
        found = op_of("compare", target)(a, b, name)
        np.testing.assert_array_equal(found, _predicate(name, a, b), name, strict=True)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
@pytest.mark.parametrize("fault", ["value", "vjp", "jvp"])
def test_the_harness_notices_a_slight_fault(fault, target):
    key = {"value": "y", "vjp": "grad_x", "jvp": "tangent_y"}[fault]
    case = next(c for c in opinfo_cases("exp", "exp", "float32") if c.inputs[0].size > 1)
    case = case.seeded(case.outputs(target))
    found = case.run(target)
    with pytest.raises(AssertionError, match=f"^{key} of exp.* times the tolerance"):
        assert_matches(found | {key: found[key] * np.float32(1 + 1e-5)}, case)
