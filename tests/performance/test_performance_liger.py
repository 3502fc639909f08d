"""Our counts beside Liger's, forward plus backward, by one method in one process."""

import statistics

import pytest
from cases import CASES
from performance_probe import WITH_LIGER, over_liger, probe

pytestmark = pytest.mark.exhaustive

# The target is a ratio of 1. These are ceilings for the misses that the docs list.
MISSED_TIME = {
    "add_rms_norm": {16_384: 1.06},
    "rotate_halves": {768: 1.23, 4096: 1.09, 16_384: 1.03},
}
TIE = 1.005
"""Kernels that move the same bytes differ by their statistics, and by the sampling of a grid."""
# Instructions seldom bound these ops, so these ceilings only catch a step back.
MISSED_INSTRUCTIONS = {
    "add_rms_norm": {4095: 1.05, 16_384: 1.1},
    "group_norm": {16_384: 1.24},
    "kl_div": {4096: 1.1, 128_256: 1.22},
    "layer_norm": {4095: 1.2, 16_384: 1.21},
    "rms_norm": {4095: 1.08},
    "rotate_both": {4096: 3, 16_384: 5.7},
    "rotate_halves": {4096: 3.7, 16_384: 7.05},
}
MISSED_BYTES = {"rotate_halves": 1.02}


def _ratios(name, compiling, figure="instructions"):
    found = {width: compiling(over_liger, name, width) for width in CASES[name].widths}
    return {width: own[figure] for width, own in found.items() if own}


@pytest.mark.parametrize("name", WITH_LIGER)
def test_where_we_are_behind_liger_in_predicted_time(name, compiling):
    ratios, ceilings = _ratios(name, compiling, "time"), MISSED_TIME.get(name, {})
    assert {width: own for width, own in ratios.items() if own > ceilings.get(width, TIE)} == {}


@pytest.mark.parametrize("name", WITH_LIGER)
def test_where_we_take_more_instructions_than_liger(name, compiling):
    ratios, ceilings = _ratios(name, compiling), MISSED_INSTRUCTIONS.get(name, {})
    assert {width: own for width, own in ratios.items() if own > ceilings.get(width, 1)} == {}


def test_instructions_are_at_most_85_percent_of_ligers(compiling):
    ratios = [ratio for name in WITH_LIGER for ratio in _ratios(name, compiling).values()]
    assert statistics.geometric_mean(ratios) <= 0.85


@pytest.mark.parametrize("name", WITH_LIGER)
def test_where_we_move_more_bytes_than_liger(name, compiling):
    # Statistics of a few bytes a row differ, by less than a part in a thousand.
    assert compiling(over_liger, name, 4096)["bytes"] <= MISSED_BYTES.get(name, 1.001)


def test_the_probe_sees_what_liger_does_and_we_must_not(compiling):
    assert compiling(probe, "swiglu", 4096, None, True).backward.overwritten == ["a_ptr", "b_ptr"]
    assert "sum" in compiling(probe, "rms_norm", 4096, None, True).backward.torch_ops
