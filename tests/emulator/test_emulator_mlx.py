"""An outside check: kernels from the mlx wheel, which are known to run on Apple GPUs."""

import contextlib

import metal
import metal_mlx
import ml_dtypes
import numpy as np
import pytest

from nuvecgen.codegen.run.emulator import KernelFault, Library, counting

pytest.importorskip("mlx.core")


def mlx_source(header, *instance):
    text = (metal_mlx.include_folder() / metal_mlx.KERNELS / header).read_text()
    return f'{metal_mlx.UTILITIES}{text}\ninstantiate_kernel("k", {", ".join(instance)})'


def mlx_library(source):
    return Library(source, folders=[metal_mlx.include_folder()])


def rows(columns, dtype=np.float32):
    x = np.random.default_rng(0).normal(0, 3, (3, columns)).astype(dtype)
    return x, np.log(np.exp(x.astype(float)).sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("function", "columns", "threads"),
    [("softmax_single_row", 1001, 256), ("softmax_looped", 9001, 1024)],
)
@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [("float", np.float32, 1e-5), ("half", np.float16, 1e-3), ("bfloat", ml_dtypes.bfloat16, 8e-3)],
)
def test_softmax(function, columns, threads, name, dtype, tolerance):
    x, log_sum = rows(columns, dtype)
    y = np.zeros_like(x)
    library = mlx_library(mlx_source("softmax.h", function, name, "float"))
    library.launch("k", [x, y, np.int32([columns])], 3, threads)
    np.testing.assert_allclose(y.astype(float), np.exp(x.astype(float) - log_sum), tolerance, 1e-7)


@pytest.mark.parametrize("barrier", range(5))
def test_softmax_needs_each_of_its_barriers(barrier):
    call = "threadgroup_barrier(mem_flags::mem_threadgroup);"
    parts = mlx_source("softmax.h", "softmax_single_row", "float").split(call)
    library = mlx_library(call.join(parts[: barrier + 1]) + call.join(parts[barrier + 1 :]))
    x, _ = rows(1001)
    with pytest.raises(KernelFault, match="data race"):
        library.launch("k", [x, np.zeros_like(x), np.int32([1001])], 3, 256)


def test_logsumexp():
    x, log_sum = rows(500)
    y = np.zeros((3, 1), np.float32)
    library = mlx_library(mlx_source("logsumexp.h", "logsumexp", "float"))
    library.launch("k", [x, y, np.int32([500])], 3, 128)
    np.testing.assert_allclose(y, log_sum, 1e-6)


def test_arange():
    y = np.zeros(64, np.int64)
    library = mlx_library(mlx_source("arange.h", "arange", "int64_t"))
    library.launch("k", [np.int64([1 << 40]), np.int64([-3]), y], 2, 32)
    np.testing.assert_array_equal(y, (1 << 40) - 3 * np.arange(64))


both_modes = pytest.mark.parametrize("mode", [contextlib.nullcontext, counting])


def normal(*shapes, dtype=ml_dtypes.bfloat16):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(dtype) for shape in shapes]


def assert_rounded(found, exact, roundings=1):
    """Within half a unit in the last place of the largest result, for each rounding."""
    limit = roundings * float(ml_dtypes.finfo(found.dtype).eps) / 2 * np.abs(exact).max()
    np.testing.assert_allclose(found.astype(float), exact, 0, limit)


@both_modes
@pytest.mark.parametrize("count", [1, 2, 7])
def test_quantized_matmul(mode, count):
    x, scales, biases = normal((count, 1024), (16, 16), (16, 16))
    q = np.random.default_rng(1).integers(0, 1 << 32, (16, 128), np.uint32)
    codes = (q[..., None] >> np.arange(0, 32, 4) & 15).reshape(16, 16, 64)
    weights = codes * scales[..., None].astype(float) + biases[..., None].astype(float)
    with mode():
        y = metal_mlx.quantized_matmul(x, q, scales, biases)
    assert_rounded(y, x.astype(float) @ weights.reshape(16, -1).T)


@both_modes
@pytest.mark.parametrize(("dtype", "order"), [(ml_dtypes.bfloat16, "C"), (np.float16, "F")])
def test_matmul(mode, dtype, order):
    a, b = normal((128, 96), (96, 64), dtype=dtype)
    with mode():
        y = metal_mlx.matmul(a, np.asarray(b, order=order))
    assert_rounded(y, a.astype(float) @ b.astype(float))


@both_modes
@pytest.mark.parametrize(
    ("queries", "keys", "width", "roundings"),
    [(64, 96, 64, 1), (64, 64, 128, 1), (1, 100, 128, 1), (1, 4100, 64, 2)],
)
def test_attention(mode, queries, keys, width, roundings):
    arrays = normal((1, 4, queries, width), *2 * [(1, 2, keys, width)])
    with mode():
        out = metal_mlx.attention(*arrays, causal=True)
    q, k, v = (x.astype(float).repeat(4 // x.shape[1], 1) for x in arrays)
    weights = np.exp(q @ k.swapaxes(2, 3) / width**0.5) * np.tri(queries, keys, keys - queries)
    assert_rounded(out, weights @ v / weights.sum(3, keepdims=True), roundings)


def test_the_loads_of_a_matrix_vector_product_are_those_in_its_source():
    x, scales, biases = normal((1, 1024), (8, 16), (8, 16))
    with counting() as launches:
        metal_mlx.quantized_matmul(x, np.zeros((8, 128), np.uint32), scales, biases)
    # In each of two steps a thread loads 32 bytes of x, and words, a scale and a bias for 4 rows.
    assert launches[0].counts.loads == 64 * 2 * (2 + 4 * 3)
    assert launches[0].counts.reductions == 64 * 4


def test_the_benchmark_finds_the_same_products_in_our_matmul():
    launches = metal.measure(metal.matmul(False, rows=128, depth=64, columns=128))
    ours, theirs = map(metal.total, launches)
    assert ours.matrix_multiplies == theirs.matrix_multiplies == 32 * (128 * 64 * 128) // 8**3
