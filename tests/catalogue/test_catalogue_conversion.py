"""convert, bitcast and scaled_downcast, bit for bit."""

import itertools
import math

import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from catalogue_elementwise import notable
from harness.arrays import is_inexact
from harness.case import Case
from harness.checks import assert_right
from harness.jax_oracle import Jax
from harness.ops import KERNEL_TARGETS, dtypes_of, op_of
from harness.parameters import matrix, on_kernel_targets
from harness.standards import BY_MEDIAN
from numpy.testing import assert_array_equal

from nuvecgen.codegen.graph.dtypes import EIGHT_BIT_FLOATS, FLOATS, kind_of
from nuvecgen.codegen.run.triton_op import to_array, to_tensor

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Casting complex")

NARROW = (*EIGHT_BIT_FLOATS, "float16", "bfloat16")
PAIRS = list(itertools.product(dtypes_of("convert"), repeat=2))
QUICK = [
    ("float32", "int32"),
    ("int64", "uint8"),
    ("complex64", "bfloat16"),
    ("float8_e5m2", "bool"),
    ("float32", "float8_e4m3fn"),
    ("float32", "float8_e5m2"),
    ("float64", "float8_e5m2"),
    ("float8_e4m3fn", "float32"),
    ("int64", "float32"),
    ("float16", "bfloat16"),
]


def is_quick(source, dtype, target):
    return (source, dtype) in QUICK


def patterns(dtype):
    """Every bit pattern of a narrow dtype. Of a wider one, every top half over random bits."""
    size = np.dtype(dtype).itemsize
    top = np.arange(256 if size == 1 else 2**16, dtype=np.uint64) << max(8 * size - 16, 0)
    rest = np.random.default_rng(0).integers(0, 1 << max(8 * size - 16, 0), top.size, np.uint64)
    return (top | rest).astype(f"u{size}").view(dtype)


def assert_same_values(found, wanted):
    """All NaNs are alike, and a zero keeps its sign."""
    assert found.dtype == wanted.dtype
    if is_inexact(found):
        found, wanted = (x.astype(complex).view(float) for x in (found, wanted))
        assert_array_equal(np.signbit(found) & (found == 0), np.signbit(wanted) & (wanted == 0))
    assert_array_equal(found, wanted)


def jax_convert(x, dtype):
    """JAX has NaN where float8_e4m3fn overflows, and PyTorch saturates as we do."""
    if dtype == "float8_e4m3fn":
        return to_array(to_tensor(x.real.astype(np.float32)).to(torch.float8_e4m3fn))
    with jax.enable_x64():
        is_narrowed = np.iscomplexobj(x) and kind_of(dtype) not in ("bool", "complex")
        return np.asarray(jax.numpy.asarray(x.real if is_narrowed else x).astype(dtype))


@pytest.mark.parametrize(("source", "dtype", "target"), on_kernel_targets(PAIRS, is_quick))
def test_convert_matches_jax_between_all_dtypes(source, dtype, target):
    x = notable(source)
    if is_inexact(x):
        x = np.concatenate([x, np.array([127.5, -128.5, 300, 1e4, 3e9, -0.9]).astype(source)])
    if np.iscomplexobj(x):
        x.imag = np.resize([0, 0.75, -2], x.size)
    assert_same_values(op_of("convert", target)(x, dtype), jax_convert(x, dtype))


@pytest.mark.parametrize(
    ("source", "dtype", "target"),
    on_kernel_targets(
        [pair for pair in PAIRS if all("float" in d or "complex" in d for d in pair)], is_quick
    ),
)
def test_convert_passes_derivatives_between_floats(source, dtype, target):
    x = np.linspace(-2, 2, 9).astype(source)
    is_narrowed = kind_of(source) == "complex" and kind_of(dtype) != "complex"
    wide = "complex128" if kind_of(dtype) == "complex" else "float64"
    reference = Jax(lambda x: (x.real if is_narrowed else x).astype(wide))
    assert_right(Case("convert", [x], reference, {"dtype": dtype}, BY_MEDIAN), target)


def _rounded(x, dtype, rounding):
    """By search in the table of the dtype's values, so with no rounding along the way."""
    table = np.arange(2 ** (8 * np.dtype(dtype).itemsize - 1)).astype(
        f"u{np.dtype(dtype).itemsize}"
    )
    table = table.view(dtype).astype(np.float64)
    table = table[np.isfinite(table)]
    beyond = math.inf if dtype != "float8_e4m3fn" else table[-1]
    steps, size = np.append(table, 2 * table[-1] - table[-2]), np.abs(x.astype(np.float64))
    below = np.minimum(np.searchsorted(table, size, "right") - 1, len(table) - 1)
    middle = (steps[below] + steps[below + 1]) / 2
    is_up = (size > middle) | ((size == middle) & (below % 2 == 1))
    found = np.append(table, beyond)[
        below + (is_up if rounding == "nearest_even" else size == np.inf)
    ]
    return np.where(np.isnan(size), np.nan, np.copysign(found, x.astype(np.float64))).astype(dtype)


@pytest.mark.parametrize("rounding", ["nearest_even", "toward_zero"])
@pytest.mark.parametrize(
    ("source", "dtype", "target"),
    on_kernel_targets(itertools.product((*EIGHT_BIT_FLOATS, *FLOATS), NARROW), is_quick),
)
def test_convert_rounds_once_at_and_around_every_tie(source, dtype, target, rounding):
    x = patterns(source)
    if x.itemsize > 2:
        values = np.unique(patterns(dtype).astype(source))
        ties = values[:-1] / 2 + values[1:] / 2
        x = np.concatenate([values, ties, *(np.nextafter(ties, end) for end in (-np.inf, np.inf))])
    found = op_of("convert", target)(x, dtype, rounding)
    assert_same_values(found, _rounded(x, dtype, rounding))


@pytest.mark.parametrize(
    ("source", "dtype", "target"),
    on_kernel_targets(itertools.product(("int32", "int64", "uint64"), FLOATS[1:]), is_quick),
)
def test_an_integer_rounds_toward_zero_too(source, dtype, target):
    def truncated(n):
        lost = max(abs(n).bit_length() - ml_dtypes.finfo(dtype).nmant - 1, 0)
        return math.copysign(abs(n) >> lost << lost, n)

    x = notable(source)
    found = op_of("convert", target)(x, dtype, "toward_zero")
    assert_same_values(found, np.array(list(map(truncated, x.tolist()))).astype(dtype))


@pytest.mark.parametrize(("source", "target"), on_kernel_targets(EIGHT_BIT_FLOATS))
def test_every_8_bit_float_widens_exactly_from_any_layout(source, target):
    x = patterns(source).reshape(16, 16)
    for view in (x, x.T, x[1:, 1:]):
        found = op_of("convert", target)(view, "float32")
        assert_same_values(found.ravel(), view.astype(np.float32).ravel())


@pytest.mark.parametrize(
    ("source", "dtype", "target"),
    on_kernel_targets(
        [
            pair
            for pair in itertools.product(dtypes_of("bitcast"), repeat=2)
            if len({np.dtype(dtype).itemsize for dtype in pair}) == 1
        ],
        lambda *pair: pair[:2] in (("float16", "bfloat16"), ("int8", "float8_e5m2")),
    ),
)
def test_bitcast_keeps_every_bit_of_a_nan_too(source, dtype, target):
    x, op = patterns(source), op_of("bitcast", target)
    y = op(x, dtype)
    assert (y.dtype, y.tobytes()) == (np.dtype(dtype), x.tobytes())
    assert op.vjp((x,), (y,), dtype=dtype) == op.jvp((x,), (x,), dtype=dtype) == (None,)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_bitcast_refuses_another_width(target):
    with pytest.raises(TypeError, match=r"float32 cannot be read as \S*int16: their widths differ"):
        op_of("bitcast", target)(np.float32([1]), "int16")


@pytest.mark.parametrize(
    ("source", "dtype", "target"),
    on_kernel_targets(
        itertools.product(FLOATS, dtypes_of("scaled_downcast", "U")),
        lambda *pair: pair[:2] == ("float32", "float8_e4m3fn"),
    ),
)
def test_scaled_downcast_divides_each_block_and_converts(source, dtype, target):
    x = np.random.default_rng(0).normal(0, 100, (7, 32)).astype(source)
    scales = np.float32(2.0 ** np.arange(-3, 4))[:, None]
    op = op_of("scaled_downcast", target)
    y = op(x, scales, dtype)
    assert_same_values(y.ravel(), jax_convert((x.astype(np.float64) / scales).ravel(), dtype))
    assert op.vjp((x, scales), (y,), dtype=dtype) == (None, None)
