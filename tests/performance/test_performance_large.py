"""Scratch at real sizes, from what the launchers allocate on tensors with no memory."""

import pytest
from large import CASES, count

slow = pytest.mark.exhaustive
CARRIED = ["delta_rule", "state_space", "gated_linear_attention"]


def scratch(name, longer=1):
    """In the pass that takes the most."""
    return max(own.scratch_bytes for own in count(name, longer))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[slow] * (name != "delta_rule")) for name in CASES]
)
def test_scratch_meets_its_target(compiling, name):
    assert 0 < compiling(scratch, name) <= CASES[name].most_bytes


@slow
@pytest.mark.parametrize("name", CARRIED)
def test_the_scratch_of_carried_state_grows_with_the_root_of_the_length(compiling, name):
    assert compiling(scratch, name, 10) <= 10**0.5 * 1.05 * compiling(scratch, name)


@slow
def test_a_longer_head_adds_only_the_float32_sum_of_one_gradient(compiling):
    name, added_rows = "linear_cross_entropy", 9 * 8192
    assert compiling(scratch, name, 10) <= CASES[name].most_bytes + added_rows * 2048 * 4
