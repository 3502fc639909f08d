"""Products and attention in bfloat16, from their machine code."""

import products
import pytest
import torch
from performance_clock import FakeGpu
from product_cases import PRODUCTS
from timings import OURS, Timing

from nuvecgen.codegen.bench.counts import counting
from nuvecgen.codegen.run.triton_cpu import compile_only, mend

slow = pytest.mark.exhaustive
TILED = [name for name in PRODUCTS if name != "4bit_matvec"]
INSTRUCTIONS = {"sm_80": "HMMA", "sm_100": "UTCHMMA", "gfx942": "v_mfma"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "matmul" else slow) for name in TILED]
)
def test_warpgroup_instructions_pipelined_loads_and_no_spills(name, compiling):
    kernels = compiling(products.compiled, name, "sm_90")
    tiled = [kernel for kernel in kernels if kernel.matrix_instructions]
    assert tiled[0] == kernels[0]
    assert len(kernels) - len(tiled) <= 1
    assert {(k.matrix_instructions, k.has_asynchronous_loads) for k in tiled} == {
        (("HGMMA",), True)
    }
    assert {kernel.spill_bytes for kernel in kernels} == {0}


@slow
@pytest.mark.parametrize("gpu", INSTRUCTIONS)
@pytest.mark.parametrize("name", TILED)
def test_other_gpus_use_their_own_instructions_within_their_memory(name, gpu, compiling):
    kernels = compiling(products.compiled, name, gpu)
    assert {kind for k in kernels for kind in k.matrix_instructions} == {INSTRUCTIONS[gpu]}


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["matmul", "attention_128"])
def test_wider_dtypes_compile(name, dtype, compiling):
    # A kernel for each pass, at least.
    assert len(compiling(products.compiled, name, "sm_90", dtype)) >= 2


def _bytes_per_weight():
    case = PRODUCTS["4bit_matvec"]
    with compile_only("sm_90"):
        inputs, function = case.inputs(products.SIZE, "cpu"), case.ours()
    with counting() as counts:
        function(*inputs)
    return counts.bytes_moved / (2 * products.SIZE**2)


@slow
def test_packed_weights_are_read_once(compiling):
    # Four bits, and a scale and a bias for 64 weights.
    assert compiling(_bytes_per_weight) == pytest.approx(4 / 8 + 4 / 64, rel=0.01)


@slow
@pytest.mark.parametrize("name", PRODUCTS)
def test_the_benchmark_finds_our_results_right(name):
    mend()
    result = products.ProductRace.at(name, 64).run([OURS], FakeGpu())
    assert isinstance(result.timings[OURS], Timing)
