"""Kernels whose work can be counted by hand."""

from dataclasses import asdict

import numpy as np
import pytest

from nuvecgen.codegen.run.emulator import Counts, KernelFault, Library, counting

BUFFERS = "device const float* x, device float* y, constant int* n"


@pytest.fixture
def count(kernel):
    """What each of 32 threads does on average, without the kinds that are 0. n[0] is 5."""

    def run(body, helpers=""):
        x, y = np.ones((2, 4096), np.float32)
        with counting() as launches:
            kernel(body, BUFFERS, helpers).launch("k", [x, y, np.int32([5, 0])], 1, 32)
        return {kind: total / 32 for kind, total in asdict(launches[0].counts).items() if total}

    return run


def test_a_copy_is_a_load_and_a_store(count):
    assert count("y[i] = x[i];") == {
        "device_loads": 1,
        "device_load_bytes": 4,
        "device_stores": 1,
        "device_store_bytes": 4,
    }


@pytest.mark.parametrize(
    ("value", "weight"),
    [
        ("a * b + a", 1),
        ("a * b + a * a", 2),
        ("-fabs(a) * b", 1),
        ("a * b * (a * b + a)", 3),
        ("max(a, b)", 1),
        ("a / b", 8),
        ("fast::exp2(a)", 4),
        ("fast::exp(a) + fast::exp(a)", 6),
        ("precise::exp(a)", 10),
        ("precise::floor(a)", 1),
    ],
)
def test_float_weights(count, value, weight):
    assert count(f"float a = x[0], b = x[1]; y[i] = {value};")["float_ops"] == weight


@pytest.mark.parametrize(
    ("type_", "value", "weight"),
    [
        ("uint", "a * b + 7", 1),
        ("uint", "a / 7", 4),
        ("uint", "a / b", 20),
        ("ulong", "a + b", 2),
        ("ulong", "a * b", 4),
        ("ulong", "a / b", 80),
    ],
)
def test_integer_weights(count, type_, value, weight):
    found = count(f"""{type_} a = ((device const {type_}*)x)[0], b = ((device const {type_}*)x)[1];
        ((device {type_}*)y)[i] = {value};""")
    assert found["integer_ops"] == weight


@pytest.mark.parametrize(
    ("body", "loads", "size"),
    [
        ("float4 v = ((device const float4*)x)[i]; y[i] = v.x * v.y + v.z * v.w;", 1, 16),
        ("for (int j = 0; j < 8; j++) y[8 * i + j] = 2 * x[8 * i + j];", 2, 32),
        ("y[i] = x[i] + (x + i)[2];", 2, 8),
        ("y[i] = x[i] + (x + i)[1];", 1, 8),
        ("y[i] = x[i] + x[i + 1];", 2, 8),  # i + 1 may wrap round
        ("float unused = x[i + 9]; y[i] = x[i] * x[i];", 1, 4),
    ],
)
def test_neighbours_are_one_load(count, body, loads, size):
    found = count(body)
    assert (found["device_loads"], found["device_load_bytes"]) == (loads, size)


@pytest.mark.parametrize("type_", ["bfloat", "half"])
def test_a_vector_is_taken_apart_and_put_together_for_free(count, type_):
    found = count(f"""{type_}4 v = ((device const {type_}4*)x)[i];
        ((device {type_}4*)y)[i] = {type_}4(float4(v) * float4(v) + 1.0f);""")
    assert found == {
        **{"device_loads": 1, "device_load_bytes": 8, "device_stores": 1, "device_store_bytes": 8},
        **{"conversions": 8, "float_ops": 4},
    }


def test_a_loop_pays_for_each_turn_and_once_for_its_invariant(count):
    found = count(
        """float total = 0;
        for (int j = 0; j < n[0]; j++) total += x[j] * twice(x[99]);
        y[i] = total;""",
        "float twice(float v) { return 2 * v; }",
    )
    assert (found["device_loads"], found["float_ops"]) == (5 + 1, 5 + 1)
    # A test before the loop, and an increment and a test in each turn.
    assert (found["integer_ops"], found["branches"]) == (1 + 2 * 5, 1 + 5)


def test_a_branch_costs_the_threads_that_take_it(count):
    assert count("if (t < 8) y[i] = x[i];")["device_loads"] == 8 / 32


@pytest.mark.parametrize(("index", "loads"), [("3", 0), ("n[0]", 1)])
def test_an_array_is_registers_unless_its_index_varies(count, index, loads):
    found = count(f"float a[64]; for (int j = 0; j < 64; j++) a[j] = x[0] * j; y[i] = a[{index}];")
    assert found.get("stack_loads", 0) == loads


def test_cooperation(count):
    found = count("""threadgroup float4 shared[32];
        shared[t] = ((device const float4*)x)[t];
        threadgroup_barrier(mem_flags::mem_threadgroup);
        simdgroup_barrier(mem_flags::mem_none);
        y[i] = simd_shuffle_xor(simd_sum(shared[0].y), 1);""")
    assert found == {
        **{"device_loads": 1, "device_load_bytes": 16, "device_stores": 1, "device_store_bytes": 4},
        **{"threadgroup_loads": 1, "threadgroup_load_bytes": 4},
        **{"threadgroup_stores": 1, "threadgroup_store_bytes": 16},
        **{"barriers": 1, "simd_barriers": 1, "reductions": 1, "shuffles": 1},
    }


def test_matrices_cost_nothing_for_how_they_are_emulated(count):
    found = count("""simdgroup_bfloat8x8 a, b;
        simdgroup_float8x8 c;
        simdgroup_load(a, (device const bfloat*)x);
        simdgroup_load(b, (device const bfloat*)x, 8, ulong2(0, 8), true);
        simdgroup_multiply(c, a, b);
        simdgroup_store(c, y);""")
    assert found == {
        **{"matrix_loads": 1 + 2, "matrix_multiplies": 1, "matrix_stores": 1},
        **{"device_load_bytes": 8, "device_store_bytes": 8},
    }


def test_atomics(count):
    body = "atomic_fetch_add_explicit((device atomic_float*)y, 1.0f, memory_order_relaxed);"
    assert count(body) == {"atomics": 2, "float_ops": 1}


def test_totals():
    counts = Counts(device_loads=1, matrix_loads=2, constant_loads=4, float_ops=1, reductions=1)
    assert ((counts + counts).loads, counts.arithmetic) == (6, 11)


def test_bounds_are_still_checked(count):
    with pytest.raises(KernelFault, match="out-of-bounds access"):
        count("y[i + 4096] = 0;")


def test_one_library_serves_both_modes(kernel):
    library = kernel("y[0] = x[i];")
    x, y = np.ones((2, 64), np.float32)
    with counting() as launches:
        library.launch("k", [x, y], 2, 32)
    with pytest.raises(KernelFault, match="data race"):
        library.launch("k", [x, y], 2, 32)
    assert [(each.entry, each.groups, each.threads) for each in launches] == [("k", 2, 32)]


def test_function_constants_are_folded():
    text = """constant bool is_read [[function_constant(0)]];
        constant float value [[function_constant(7)]];
        kernel void k(device float* y, device const float* x [[function_constant(is_read)]]) {
          y[0] = is_read ? x[0] : value;
        }"""
    y = np.zeros(1, np.float32)
    with counting() as launches:
        Library(text, {7: -2.5}).launch("k", [y, np.empty(0)], 1, 1)
    assert y == -2.5
    assert launches[0].counts == Counts(device_stores=1, device_store_bytes=4)
