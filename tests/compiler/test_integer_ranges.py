"""Integers whose true values lie outside the dtype at which they first meet."""

import itertools
import operator

import numpy as np
import pytest

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.spec.library import find

SUMS = {
    "sum(a * b, K)": lambda a, b: (a * b).sum(1),
    "sum(named, K)": lambda a, b: (a * b).sum(1),
    "sum(a**2 - multiply(b, a) * b, K)": lambda a, b: (a**2 - b * a * b).sum(1),
    "sum(where(a > 0, -(a * b), a), K)": lambda a, b: np.where(a > 0, -a * b, a).sum(1),
    "sum(a * b * 0.5, K) * 2": lambda a, b: (a * b).sum(1),
    "mean(a * b, K) * K": lambda a, b: (a * b).sum(1),
    "sum(scatter_add(a * b, K, K=0), K)": lambda a, b: (a * b).sum(1),
    # These ask for the narrow value.
    "sum(cast(a * b, int8), K)": lambda a, b: (a * b).astype(np.int8).sum(1),
    "sum(a * b >> 4, K)": lambda a, b: ((a * b).astype(np.int8) >> 4).sum(1),
    "sum(a - b, K)": lambda a, b: (a - b).astype(np.int8).sum(1),
}


def spec(inputs, output, formulas, head=""):
    outputs = ", ".join(f"y{at}: '{output}'" for at in range(len(formulas)))
    lines = "".join(f"\n  y{at} = {formula}" for at, formula in enumerate(formulas))
    return f"op: wide\n{head}\ninputs: {{{inputs}}}\noutputs: {{{outputs}}}\nforward: |{lines}"


def test_a_product_under_a_sum_has_the_width_of_the_sum(make):
    text = spec("a: 'int8[M, K]', b: 'int8[M, K]'", "int32[M]", SUMS)
    op = make(text.replace("forward: |", "forward: |\n  named = a * b"))
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 3, 4))
    a[0], b[0] = 100, -100
    found = op(a.astype(np.int8), b.astype(np.int8))
    assert found[0][0] == -40000
    for y, (formula, reference) in zip(found, SUMS.items(), strict=True):
        np.testing.assert_array_equal(y, reference(a, b), formula)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32"])
def test_an_integer_matrix_product_does_not_wrap(make, dtype):
    inputs = "a: 'T[M, K]', b: 'T[K, N]'"
    op = make(spec(inputs, "int64[M, N]", ["sum(b * a, K)"], "dtypes: {T: [int, uint]}"))
    top, generator = min(np.iinfo(dtype).max, 2**29), np.random.default_rng(0)
    a, b = generator.integers(0, top, (5, 9)), generator.integers(0, top, (9, 3))
    np.testing.assert_array_equal(op(a.astype(dtype), b.astype(dtype)), a @ b)


MIXED = {
    "u > a": operator.gt,
    "a >= u": operator.le,
    "u == a": operator.eq,
    "not_equal(a, u)": operator.ne,
    "u > -1": lambda u, a: u > -1,
    "u < N": lambda u, a: u < 1000,
    "maximum(u, a)": max,
    "minimum(a, u)": min,
    "clamp(u, a, N)": lambda u, a: min(max(u, a), 1000),
    "where(a > 0, u, a) > 0": lambda u, a: (u if a > 0 else a) > 0,
    "u % N": lambda u, a: u % 1000,
    "u % a": lambda u, a: u % a if a else u,
    "u // a": lambda u, a: u // a if a else -1,
    "a // u": lambda u, a: a // u if u else -1,
    "a % u": lambda u, a: a % u if u else a,
    "take(index(N), N=u)": lambda u, a: min(u, 999) if u >= 0 else max(1000 + u, 0),
    "cast(u, int64) > a": lambda u, a: (u + 2**63) % 2**64 - 2**63 > a,
}
EDGES = {
    "uint64": [0, 1, 7, 2**63 - 1, 2**63, 2**63 + 5, 2**64 - 7, 2**64 - 1],
    "int64": [-(2**63), -7, -1, 0, 1, 7, 2**63 - 1],
    "int32": [-(2**31), -7, -1, 0, 1, 7, 2**31 - 1],
}


@pytest.mark.parametrize(
    ("first", "second"), [("uint64", "int32"), ("uint64", "uint64"), ("int64", "int32")]
)
def test_uint64_keeps_its_value_beside_another_dtype(make, first, second):
    head = "dtypes: {U: [uint64, int64], A: [int32, uint64]}\nsizes: {N: 1000}"
    op = make(spec("u: 'U[M]', a: 'A[M]'", "int64[M]", MIXED, head))
    pairs = list(itertools.product(EDGES[first], EDGES[second]))
    u, a = zip(*pairs, strict=True)
    found = op(np.array(u, first), np.array(a, second))
    for y, (formula, reference) in zip(found, MIXED.items(), strict=True):
        assert y.view(np.uint64).tolist() == [reference(*pair) % 2**64 for pair in pairs], formula


def test_a_derivative_file_keeps_both_meanings(write, tmp_path):
    inputs = "x: 'T[M]', u: 'uint64[M]', a: 'int32[M]'"
    formulas = ["where(u > a, x, 0)", "where(cast(u, int64) > a, x, 0)"]
    files = generate(find(str(write(spec(inputs, "T[M]", formulas)))), targets=["metal"])
    (tmp_path / "wide.yaml").write_text(files["derivatives/wide.yaml"])
    x, u = np.ones(2, np.float32), np.array([2**63 + 5, 0], np.uint64)
    tangents = load(tmp_path / "wide.yaml", "numpy").jvp((x, u, np.ones(2, np.int32)), (x,))
    assert [tangent.tolist() for tangent in tangents] == [[1, 0], [0, 0]]
