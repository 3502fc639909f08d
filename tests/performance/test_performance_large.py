"""Scratch at real sizes, from what the launchers allocate on tensors with no memory."""

import importlib.util

import pytest
from large import CASES, count, rival_cells

slow = pytest.mark.exhaustive
CARRIED = ["delta_rule", "state_space"]
TARGETED = [name for name, case in CASES.items() if case.most_bytes]


def scratch(name, longer=1):
    """In the pass that takes the most."""
    return max(own.scratch_bytes for own in count(name, longer))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[slow] * (name != "delta_rule")) for name in TARGETED]
)
def test_scratch_meets_its_target(compiling, name):
    assert 0 < compiling(scratch, name) <= CASES[name].most_bytes


@slow
@pytest.mark.parametrize("name", CARRIED)
def test_the_scratch_of_carried_state_grows_with_the_root_of_the_length(compiling, name):
    assert compiling(scratch, name, 10) <= 10**0.5 * 1.05 * compiling(scratch, name)


@slow
def test_the_scratch_of_a_state_for_each_chunk_grows_with_the_length(compiling):
    name = "gated_linear_attention"
    assert compiling(scratch, name, 10) <= 10 * compiling(scratch, name)


@slow
def test_a_longer_head_adds_only_the_float32_sum_of_one_gradient(compiling):
    name, added_rows = "linear_cross_entropy", 9 * 8192
    assert compiling(scratch, name, 10) <= CASES[name].most_bytes + added_rows * 2048 * 4


@slow
def test_ligers_head_is_counted_with_the_three_products_that_pytorch_does(compiling):
    pytest.importorskip("liger_kernel")
    _, scratch, _, _, flops, _, milliseconds, _ = compiling(rival_cells, "linear_cross_entropy")
    products = 3 * 2 * 8192 * 2048 * 128_256
    assert flops == f"{products / 1e9:.1f} + 0.0"
    # NVIDIA gives 989 TFLOP/s for an H100 SXM.
    assert float(milliseconds.split()[0]) > products / 989e9
    # One chunk of 256 rows of logits.
    assert float(scratch.split()[0]) == pytest.approx(256 * 128_256 * 2 / 1e6, abs=0.2)


@slow
def test_flash_linear_attention_is_counted_with_its_state_for_each_chunk(compiling):
    if not importlib.util.find_spec("fla"):
        pytest.skip("fla-core is not installed")
    _, scratch, *_, uncounted = compiling(rival_cells, "gated_linear_attention")
    assert not uncounted
    states = 4096 // 64 * 8 * 128 * 128
    assert float(scratch.split()[0]) == pytest.approx(2 * states / 1e6, abs=0.3)


def test_a_rival_that_cannot_be_counted_says_why(monkeypatch):
    def refuse(name, longer):
        raise RuntimeError("needs a\nnewer Triton")

    monkeypatch.setattr("large.count_rival", refuse)
    assert rival_cells("delta_rule") == ["FLA", *[""] * 6, "RuntimeError: needs a newer Triton"]
