"""SIMD-group matrices, checked and counted."""

import contextlib

import ml_dtypes
import numpy as np
import pytest

from nuvecgen.codegen.run.emulator import CompileError, KernelFault, counting

DTYPES = {"float": np.float32, "half": np.float16, "bfloat": ml_dtypes.bfloat16}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, counting])
@pytest.mark.parametrize(
    ("operand", "total", "threads"),
    [("float", "float", 32), ("half", "half", 64), ("half", "float", 96), ("bfloat", "float", 256)],
)
def test_each_simd_group_multiplies_its_own_matrices(kernel, mode, operand, total, threads):
    library = kernel(
        f"""simdgroup_{operand}8x8 a, b;
        simdgroup_load(a, x + t / 32 * 128, 16);
        simdgroup_load(b, x, 16, ulong2(8, t / 32 * 8), true);
        simdgroup_{total}8x8 c(2), d;
        simdgroup_multiply_accumulate(c, a, b, c);
        simdgroup_multiply(d, a, b);
        c.thread_elements()[0] += d.thread_elements()[0];
        c.thread_elements()[1] += d.thread_elements()[1];
        simdgroup_store(c, y + t / 32 * 64, 8, ulong2(0, 0), true);""",
        f"device const {operand}* x, device {total}* y",
    )
    x = np.random.default_rng(0).integers(-4, 5, (threads // 32, 8, 16))
    y = np.zeros((threads // 32, 8, 8), DTYPES[total])
    with mode():
        library.launch("k", [x.astype(DTYPES[operand]), y], 1, threads)
    np.testing.assert_array_equal(y, 2 * x[..., 8:] @ x[..., :8].swapaxes(1, 2) + 2 * np.eye(8))


def test_a_lane_holds_the_elements_that_mlx_expects(kernel):
    library = kernel("""simdgroup_float8x8 m;
        simdgroup_load(m, x);
        ((device float2*)y)[t] = reinterpret_cast<thread float2&>(m.thread_elements());""")
    y = np.zeros((32, 2), np.float32)
    library.launch("k", [np.arange(64, dtype=np.float32), y], 1, 32)
    lane = np.arange(32)
    first = 8 * ((lane // 4 & 4) + lane // 2 % 4) + (lane // 4 & 2) * 2 + lane % 2 * 2
    np.testing.assert_array_equal(y, first[:, None] + [0, 1])


@pytest.mark.parametrize(
    ("body", "threads", "message"),
    [
        ("simdgroup_load(m, x, 9);", 32, "out-of-bounds access"),
        ("if (t < 16) simdgroup_load(m, x);", 32, "divergent SIMD call"),
        ("if (t < 16) simdgroup_multiply(m, m, m);", 32, "divergent SIMD call"),
        ("simdgroup_multiply(m, m, m);", 16, "only 16 threads"),
        ("simdgroup_store(m, y);", 64, "data race"),
        ("y[t] = m.thread_elements()[t];", 32, "out-of-bounds index"),
    ],
)
def test_faults(kernel, body, threads, message):
    library = kernel(f"simdgroup_float8x8 m(1); {body}")
    with pytest.raises(KernelFault, match=message):
        library.launch("k", [*np.zeros((2, 64), np.float32)], 1, threads)


@pytest.mark.parametrize(
    "body",
    [
        "simdgroup_half8x8 m; simdgroup_load(m, x);",
        "simdgroup_float8x8 m; float2 pair = m.thread_elements();",
        "simdgroup_matrix<int, 8, 8> m;",
    ],
)
def test_refused(kernel, body):
    with pytest.raises(CompileError):
        kernel(body).compile("k")
