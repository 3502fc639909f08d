"""Products and attention in bfloat16, from their machine code for sm_90 and other GPUs."""

import dataclasses
import functools
from unittest import mock

import pytest
import torch
import triton
from checking import OUR_TOLERANCE, agrees, both_ways, reference
from hot_loops import loop_spans
from performance_clock import FakeGpu
from product_cases import SIZE
from product_counts import kernels, our_cost, rival_cost
from products import PRODUCTS, ProductRace
from timings import OURS, Timing
from triton.backends.compiler import GPUTarget

from nuvecgen.codegen.bench.counts import counting
from nuvecgen.codegen.bench.sass.listing import parse
from nuvecgen.codegen.run.triton_cpu import compile_only, device, mend
from nuvecgen.codegen.run.triton_cpu.stand_in import GPUS
from nuvecgen.codegen.runtime.product_tiling import _vector_tiling

slow = pytest.mark.exhaustive
KIB, MIB, PROCESSORS = 2**10, 2**20, 132
IS_OLD_TRITON = tuple(map(int, triton.__version__.split(".")[:2])) < (3, 9)
DECODING = ["decoding", "paged_attention_step"]
TILED = [name for name in PRODUCTS if name != "4bit_matvec"]
ATTENTION = [name for name in PRODUCTS if "attention" in name and name not in DECODING]
HOPPER = {"fp8_linear": "QGMMA", "block_scaled_linear": "QGMMA", "int8_linear": "IGMMA"}
HOPPER |= dict.fromkeys(DECODING, "HMMA")
OTHER_GPUS = {"sm_80": "HMMA", "sm_100": "UTCHMMA", "gfx942": "v_mfma"}
PORTABLE = ["matmul", "linear_gelu", "4bit_matmul", "attention_64", "attention_128"]
PORTABLE += ["capped_attention_64", "capped_attention_128"]

# Forward and backward, for 128 by 64 scores. The target is for causal attention. A variant that
# does more for each score, or misses it, has a ceiling just above its worse figure of
# Triton 3.6 and 3.9.
CAUSAL = (330, 800)
INSTRUCTIONS = {
    "attention_64": CAUSAL,
    "attention_128": CAUSAL,
    "token_major_attention": (330, 860),
    "window_attention": (330, 820),
    "sloped_attention": (475, 1130),
    "sigmoid_attention": (445, 1580),
    "float_mask_attention": (520, 1420),
    "bool_mask_attention": (555, 1650),
    "capped_attention_64": (670, 2370),
    "capped_attention_128": (710, 2570),
}
# Missed targets.
SPILLS = {"packed_gate": 8, "cast_linear": 16, "token_major_attention": 24, "window_attention": 8}
SPILLS |= {"linear_gelu": 8, "paged_attention_step": 8} if IS_OLD_TRITON else {}
BACKWARD_LAUNCHES = {"sloped_attention": 4, "bool_mask_attention": 6}
BACKWARD_PRODUCTS = {"float_mask_attention": 8}


def _sample(names, *quick):
    return [pytest.param(name, marks=[] if name in quick else slow) for name in names]


def _cost(name):
    return our_cost(PRODUCTS[name])


def _kernels(name, *where):
    return kernels(PRODUCTS[name], *where)


def _every(cost, field):
    return [item for own in cost.passes for item in getattr(own, field)]


@pytest.mark.parametrize("name", _sample(TILED, "matmul", "decoding"))
def test_tensor_cores_are_fed_by_wide_pipelined_loads(name, compiling):
    cost = compiling(_cost, name)
    kinds = {kind for kernel in _every(cost, "kernels") for kind in kernel.matrix_instructions}
    assert kinds == {HOPPER.get(name, "HGMMA")}
    assert {max(loop.load_bits, default=0) for loop in _every(cost, "loops")} == {128}


@pytest.mark.parametrize("name", _sample(PRODUCTS, "matmul", "decoding"))
def test_spills(name, compiling):
    found = _every(compiling(_cost, name), "kernels")
    assert max(kernel.spill_bytes for kernel in found) <= SPILLS.get(name, 0)


def test_matmul_has_large_tiles_and_no_masks_inside(compiling):
    cost = compiling(_cost, "matmul")
    assert [loop.tile for loop in _every(cost, "loops")] == [(128, 256)] * 3
    # Inductor's loop, which has no masks at this size, takes 94 to 98.
    assert max(loop.instructions for loop in _every(cost, "loops")) <= 125
    assert cost.scratch_bytes == 0


@slow
@pytest.mark.parametrize("name", ["fp8_linear", "int8_linear", "block_scaled_linear"])
def test_scales_need_no_scratch(name, compiling):
    cost = compiling(_cost, name)
    assert (cost.passes[0].launches, cost.scratch_bytes) == (1, 0)


@slow
@pytest.mark.parametrize("name", ATTENTION)
def test_instructions_for_each_tile_of_scores(name, compiling):
    for found, ceiling in zip(compiling(_cost, name).passes, INSTRUCTIONS[name], strict=True):
        assert 0 < found.instructions <= ceiling


@slow
@pytest.mark.parametrize("name", ATTENTION)
def test_launches_products_and_scratch_of_attention(name, compiling):
    cost = compiling(_cost, name)
    forward, backward = cost.passes
    assert forward.launches == 1
    assert backward.launches <= BACKWARD_LAUNCHES.get(name, 3)
    assert sum(loop.products for loop in backward.loops) <= BACKWARD_PRODUCTS.get(name, 7)
    # A few floats for each query. A float32 copy of the output would take 16 MiB or more.
    assert cost.scratch_bytes <= 1.5 * MIB


@pytest.mark.parametrize("name", _sample(DECODING, "decoding"))
def test_decoding_fills_the_chip_in_two_launches(name, compiling):
    (forward,) = compiling(_cost, name).passes
    assert forward.launches == 2
    assert forward.kernels[0].programs >= PROCESSORS


def _heads_first():
    """The token-major case, as the built-in lists its axes."""
    shapes = PRODUCTS["token_major_attention"].shapes(SIZE)
    swapped = [(batch, heads, tokens, width) for batch, tokens, heads, width in shapes]
    return our_cost(dataclasses.replace(PRODUCTS["attention_128"], shapes=lambda size: swapped))


@slow
def test_the_order_of_axes_does_not_change_the_schedule(compiling):
    def schedule(cost):
        tiled = [kernel for kernel in _every(cost, "kernels") if kernel.matrix_instructions]
        return (
            [own.launches for own in cost.passes],
            [(kernel.programs, kernel.warps, kernel.shared_bytes) for kernel in tiled],
            [(loop.tile, loop.products) for loop in _every(cost, "loops")],
        )

    assert schedule(compiling(_cost, "token_major_attention")) == schedule(compiling(_heads_first))


def _matvec():
    """For each weight: bytes, and the instructions of the loop without masks."""
    case = PRODUCTS["4bit_matvec"]
    with compile_only("sm_90"):
        inputs, function = case.inputs(SIZE, "cpu"), case.ours(SIZE)
    with counting() as counts:
        function(*inputs)
    (launch,), tiling = counts.launches, _vector_tiling(1, 2 * SIZE)
    trip = 32 * launch.num_warps * min(map(len, loop_spans(parse(launch.sass))))
    return counts.bytes_moved / (2 * SIZE**2), trip / (tiling["ROWS"] * tiling["DEPTH"])


@slow
def test_packed_weights_are_read_once(compiling):
    # Four bits, and a scale and a bias for 64 weights.
    assert compiling(_matvec)[0] == pytest.approx(4 / 8 + 4 / 64, rel=0.01)


@slow
def test_instructions_for_each_packed_weight(compiling):
    # Triton 3.6 misses the target of 6.
    assert 1 < compiling(_matvec)[1] <= (6.9 if IS_OLD_TRITON else 6)


@slow
@pytest.mark.parametrize("gpu", OTHER_GPUS)
@pytest.mark.parametrize("name", PORTABLE)
def test_other_gpus_use_their_own_instructions_within_their_memory(name, gpu, compiling):
    found = compiling(_kernels, name, gpu)
    assert {kind for k in found for kind in k.matrix_instructions} == {OTHER_GPUS[gpu]}


def _on_an_rtx_4090(name):
    with mock.patch.dict(GPUS, sm_89=(GPUTarget("cuda", 89, 32), 99 * KIB)):
        return _kernels(name, "sm_89")


@slow
def test_matmul_uses_most_of_99_kib(compiling):
    found = compiling(_on_an_rtx_4090, "matmul")
    assert [kernel.shared_bytes >= 90 * KIB for kernel in found] == [True] * 3


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["matmul", "attention_128"])
def test_wider_dtypes_compile(name, dtype, compiling):
    # A kernel for each pass, at least.
    assert len(compiling(_kernels, name, "sm_90", dtype)) >= 2


def _rival_cost(name):
    return rival_cost(PRODUCTS[name])


@slow
@pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="needs Inductor's insides")
@pytest.mark.parametrize(
    ("name", "ratios"), [("matmul", (1.07, 1.04)), ("attention_128", (1, 1.12))]
)
def test_predicted_time_over_inductors(name, ratios, compiling):
    ours, theirs = (compiling(cost, name).passes for cost in (_cost, _rival_cost))
    for own, other, ratio in zip(ours, theirs, ratios, strict=True):
        assert own.seconds <= ratio * other.seconds


@slow
@pytest.mark.parametrize("name", PRODUCTS)
def test_the_benchmark_finds_our_results_right(name):
    mend()
    result = ProductRace.at(name, 64).run([OURS], FakeGpu())
    assert isinstance(result.timings[OURS], Timing)


@slow
@pytest.mark.parametrize(
    "name",
    [
        *("matmul", "odd_matmul", "linear_gelu", "packed_gate", *DECODING),
        *(name for name in ATTENTION if not name.startswith(("capped", "sigmoid"))),
    ],
)
def test_errors_are_within_twice_those_of_pytorchs_fused_kernels(name):
    mend()
    case, size = PRODUCTS[name], 192
    inputs = case.inputs(size, device().type)
    if case.gradients:
        seeds, expected = reference(case.eager, inputs)
        results = functools.partial(both_ways, inputs=inputs, seeds=seeds)
    else:
        expected = [case.eager(*(x.float() if x.is_floating_point() else x for x in inputs))]
        results = lambda function: [function(*inputs)]  # noqa: E731
    found = zip(results(case.ours(size)), results(case.eager), expected, strict=True)
    # No fused kernel gives a slope's gradient, which is the fifth result.
    for at, (ours, theirs, exact) in enumerate(list(found)[:4]):
        assert (ours - exact).norm() <= 2 * (theirs - exact).norm(), at


@slow
@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("name", [name for name, case in PRODUCTS.items() if case.rival])
def test_each_rival_computes_the_same_function(name):
    case = PRODUCTS[name]
    inputs = [tensor.detach() for tensor in case.inputs(256, "cpu")]
    expected = case.eager(*(x.float() if x.is_floating_point() else x for x in inputs))
    assert agrees([case.rival(inputs)(*inputs)], [expected], OUR_TOLERANCE)
