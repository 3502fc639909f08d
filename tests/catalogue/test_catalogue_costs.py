"""Elementwise kernels as compiled code: counted for sm_90, and compiled for other GPUs."""

import pytest
from catalogue_costs import assert_memory_bound, compiling
from catalogue_elementwise import NAMES
from harness.ops import dtypes_of


def test_a_sample_of_ops_moves_the_minimum():
    assert_memory_bound(["where", "not_equal"], "--dtype", "complex64")


@pytest.mark.exhaustive
def test_dropout_and_complex128_do_too():
    assert_memory_bound(["dropout"])
    assert_memory_bound(["multiply", "divide"], "--dtype", "complex128")


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "bfloat16", "float32"])
def test_every_op_moves_the_minimum(dtype):
    assert_memory_bound([n for n in NAMES if dtype in dtypes_of(n)], "--dtype", dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float32"])
def test_a_conversion_moves_the_minimum(dtype):
    assert_memory_bound(["convert", "scaled_downcast"], "--dtype", f"U={dtype}")


_COMPILE = """
import functools, itertools, sys, torch
from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.run.triton_cpu import compile_only, import_text
from nuvecgen.codegen.spec.library import builtin

@functools.cache
def op_named(name):
    text = generate(builtin(name), targets=["triton"])[f"triton_ops/{name}.py"]
    return getattr(import_text(text, name), name)

def call(name, dtype, count, *params):
    x = torch.empty(4096, dtype=getattr(torch, dtype), device="meta")
    op_named(name)(*[x] * count, *params)

floats = ["float8_e5m2", "bfloat16", "float16", "float64"]
floats += ["float8_e4m3fn"] * (sys.argv[1] != "sm_80")
with compile_only(sys.argv[1]) as launches:
    for source, dtype in itertools.product([*floats, "int64", "uint8"], floats):
        for rounding in ("nearest_even", "toward_zero"):
            call("convert", source, 1, dtype, rounding)
    call("bitcast", "uint8", 1, "float8_e5m2")
    call("multiply", "complex64", 2)
    call("multiply", "complex128", 2)
    keys = torch.empty(16, 2, dtype=torch.uint32, device="meta")
    for width in (1, 4):
        op_named("random_bits")(keys, (64, 64), width)
        if sys.argv[1] == "sm_90":
            assert (launches[-1].spill_bytes, {*launches[-1].global_stores}) == (0, {128})
    call("dropout", "float16", 1, 0.5, 1)
    for dtype in ("int8", "uint16", "int32", "uint64"):
        call("compare", dtype, 2, "ult")
        for name in ("shift_left", "shift_right_arithmetic", "shift_right_logical", "ceil_divide"):
            call(name, dtype, 2)
    for dtype in ("uint8", "uint32", "uint64"):
        call("umulhi", dtype, 2)
print(len(launches))
"""


@pytest.mark.exhaustive
@pytest.mark.parametrize("gpu", ["sm_80", "sm_90", "gfx942"])
def test_the_bit_level_helpers_compile(gpu):
    assert int(compiling("-c", _COMPILE, gpu)) > 70
