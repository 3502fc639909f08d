"""The counter follows branches, loops, masks and divisions as a GPU would."""

import pytest
from performance_kernels import (
    BLOCK,
    copy,
    host_copy,
    host_product,
    host_scratch,
    host_work,
    lone_sum,
    scores,
    triangle,
)


def test_full_blocks_take_the_vector_branch_and_the_last_the_masked_one(compiling):
    found = compiling(copy, 100 * BLOCK + 77)
    assert found.read["source"] == found.written["target"] == 2 * (100 * BLOCK + 77)
    assert found.widths == {128: 4 * 100 * BLOCK, 16: 4 * 77}
    # 128 threads issue one load in a full block, and eight in the last, masked or not.
    assert found.opcodes["LDG"] == 128 * (100 + 8)
    assert found.guesses == 0


@pytest.mark.parametrize("divisor", [29, 1_000_003, 2**40 + 3])
def test_loops_run_their_real_trip_counts_on_a_grid_of_two_axes(divisor, compiling):
    found = compiling(triangle, (9, 7), divisor)
    blocks = sum((place + 1) * (divisor // 7) // divisor for place in range(63))
    assert found.read == {"source": 4 * BLOCK * blocks}
    assert found.written == {"target": 4 * BLOCK * 63}
    assert found.opcodes["FADD"] == BLOCK * blocks
    assert found.guesses == 0


def test_a_long_loop_is_counted_in_full(compiling):
    (short, _), (long, _) = compiling(lone_sum, 16), compiling(lone_sum, 32_000)
    assert long.read == {"source": 4 * BLOCK * 32_000}
    assert long.opcodes["FADD"] - short.opcodes["FADD"] == BLOCK * (32_000 - 16)


@pytest.mark.parametrize(
    ("is_causal", "products"), [(False, 352 * 352), (True, 352 * 353 // 2)], ids=["full", "causal"]
)
def test_products_count_their_flops_and_each_operand_once(is_causal, products, compiling):
    found, _ = compiling(scores, 352, "bfloat16", is_causal)
    assert found.flops == {16: 2 * 128**3 * products}
    assert (found.read, found.written) == ({"keys": 2 * 352 * 128**2}, {"target": 4 * 352 * 128**2})


def test_pytorch_does_not_read_what_it_overwrites(compiling):
    assert compiling(host_copy) == 4 * 300


def test_scratch_is_the_most_that_lives_at_once_but_for_results(compiling):
    assert compiling(host_scratch) == 4 * 110


@pytest.mark.parametrize(
    ("rows", "bound", "seconds"),
    [(8192, "tensor cores", 2 * 8192**2 * 4096 / 989e12), (1, "memory", 2 * 8192 * 4096 / 3.03e12)],
)
def test_pytorchs_products_are_counted_by_flops_or_bytes(compiling, rows, bound, seconds):
    flops, prediction = compiling(host_product, rows)
    assert (flops, prediction.bound) == (2 * rows * 8192 * 4096, bound)
    assert prediction.seconds == pytest.approx(seconds + 6e-6, rel=0.01)


def test_pytorchs_own_work_is_seen_but_not_allocations_or_views(compiling):
    assert compiling(host_work) == (["add", "sum"], 4 * (300 + 101), 1)
