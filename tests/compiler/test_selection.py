"""The ends of a long order, found without sorting the row: they are those of a stable sort."""

import numpy as np
import pytest
import torch

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.spec.library import find

slow = pytest.mark.exhaustive

ENDS = """
    op: ends
    dtypes:
      T: [float32, int64]
    inputs:
      x: T[N, M]
    params:
      k: int
    sizes:
      K: k
    outputs:
      y: int64[K, M]
    forward: |
      y = take(argsort(x, N), N={position})
"""
POSITIONS = {
    "index(K)": lambda k: torch.arange(k),
    "-1 - index(K)": lambda k: -1 - torch.arange(k),
    "index(K) + N - k": lambda k: torch.arange(-k, 0),
    "2 * index(K) + 1": lambda k: 2 * torch.arange(k) + 1,
}


def rows(length):
    """Many ties; extremes at both ends; and rows that are nearly all NaN or infinite."""
    x = np.random.default_rng(length).integers(-40, 40, (4, length)).astype(np.float32)
    x[1, [0, 700, -1]], x[1, [1, -2]] = np.nan, -np.inf
    x[2], x[3] = np.nan, -np.inf
    x[2, [900, -1]], x[3, 1500] = np.inf, 0
    return x


@pytest.mark.parametrize(
    "position", [pytest.param(own, marks=[slow] * (at > 0)) for at, own in enumerate(POSITIONS)]
)
def test_either_end_of_an_order(make, position):
    x, op = rows(2101).T, make(ENDS.format(position=position))
    for keys in (x, np.nan_to_num(x, posinf=2e18, neginf=-2e18).astype(np.int64)):
        expected = torch.tensor(keys).argsort(dim=0, stable=True)[POSITIONS[position](5)]
        np.testing.assert_array_equal(op(keys, k=5), expected)


@pytest.mark.parametrize(
    ("length", "k"),
    [
        (2101, 7),
        pytest.param(2101, 0, marks=slow),
        pytest.param(2101, 40, marks=slow),
        pytest.param(70001, 70, marks=slow),
    ],
)
def test_top_k_of_long_rows(target, length, k):
    x = rows(length)
    values, indices = load("top_k", target)(x, k=k)
    expected = torch.tensor(x).sort(descending=True, stable=True)
    np.testing.assert_array_equal(values, expected.values[:, :k])
    np.testing.assert_array_equal(indices, expected.indices[:, :k])


@pytest.mark.parametrize("position", POSITIONS)
def test_a_long_row_is_sorted_only_if_much_of_it_is_wanted(write, position):
    _, (overload, *_) = plans(find(write(ENDS.format(position=position))))
    whole = [stage for stage in overload.forward.stages if stage.frame.cols == ("N",)]
    assert whole and all(stage.when.op != "const" for stage in whole)
    assert any(stage.frame.cols == ("candidates",) for stage in overload.forward.stages)


def test_a_sort_of_column_major_rows(target):
    """Triton spreads such a tile's rows over its warps, and version 3.6 then needs care."""
    x = np.asfortranarray(rows(2101)[:2, :21])
    np.testing.assert_array_equal(load("argsort", target)(x), np.argsort(x, kind="stable"))
