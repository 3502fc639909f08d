"""`quantize` is bit for bit with MLX on the CPU, however inexact a GPU is allowed to be."""

import contextlib
from itertools import product

import mlx.core as mx
import numpy as np
import pytest
from harness.arrays import floats
from harness.bounds import assert_close, by_largest
from harness.mlx_oracle import Mlx
from harness.ops import TARGETS, op_of
from harness.parameters import matrix

from nuvecgen.codegen.run import emulator, triton_cpu

BITS = (1, 2, 3, 4, 5, 6, 8)
QUICK = {(3, 32, "float32"), (4, 64, "bfloat16")}


def weights(group, bits, dtype):
    """Rows of many sizes, rows that are flat or of one sign, and rows full of exact ties."""
    rows = floats(21, 3 * group) * np.logspace(-9, 3, 21)[:, None]
    ties = np.arange(3 * group) % (2 * 2**bits - 1) / 2
    special = [0 * ties, 0 * ties + 3, np.abs(rows[15]) + 5, ties, -ties, 0.3 * ties, ties - 7]
    return np.concatenate([rows, special]).astype(dtype).reshape(2, 14, -1)


def worst_errors(target):
    if target == "triton" and triton_cpu.device().type == "cpu":
        return triton_cpu.approximate()
    return emulator.approximate() if target == "metal" else contextlib.nullcontext()


@pytest.mark.parametrize("target", matrix(TARGETS))
@pytest.mark.parametrize(
    ("bits", "group", "dtype"),
    [
        pytest.param(*call, marks=[] if call in QUICK else pytest.mark.exhaustive)
        for call in product(BITS, (32, 64, 128), ("float16", "bfloat16", "float32"))
    ],
)
def test_codes_scales_and_biases_are_those_of_mlx(bits, group, dtype, target):
    w = weights(group, bits, dtype)
    with worst_errors(target):
        found = op_of("quantize", target)(w, group=group, bits=bits)
    with mx.stream(mx.cpu):
        expected = [*map(Mlx.to_numpy, mx.quantize(Mlx.from_numpy(w), group, bits))]
    assert [x.dtype.name for x in found] == ["uint32", dtype, dtype]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours.astype(float), theirs.astype(float), strict=True)


@pytest.mark.parametrize(
    ("bits", "words", "scale", "bias"),
    [
        (4, "ccddeeff 8899aabb 44556677 00112233", -31 / 15, 31),
        (3, "6dbb6dff 26db924b 00124a49", -31 / 7, 31),
        (1, "ffff0000", 31, 0),
    ],
)
def test_the_bit_stream_of_a_ramp(bits, words, scale, bias):
    q, scales, biases = op_of("quantize", "metal")(np.arange(32, dtype="float32"), 32, bits)
    assert " ".join(f"{word:08x}" for word in q) == words
    assert (scales[0], biases[0]) == (np.float32(scale), bias)


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", matrix(TARGETS))
@pytest.mark.parametrize("bits", BITS)
def test_what_mlx_packed_unpacks_as_in_mlx(bits, target):
    packed = mx.quantize(mx.array(floats(7, 192)), 64, bits)
    found = op_of("dequantize", target)(*map(Mlx.to_numpy, packed), bits=bits)
    assert_close(found, mx.dequantize(*packed, 64, bits), by_largest)
