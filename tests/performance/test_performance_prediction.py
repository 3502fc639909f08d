"""The model of an H100, on kernels whose bound is plain, and beside Liger's published timings."""

import statistics

import calibration
import pytest
from performance_kernels import copy_time, lone_sum, scores

from nuvecgen.codegen.bench.counts import Counts
from nuvecgen.codegen.bench.prediction import Bound, predict

PROCESSORS = 132
PEAK_FLOPS = 989e12


def test_no_launch_takes_no_time():
    assert predict(Counts()).seconds == 0


def test_a_small_copy_is_bound_by_its_launch_and_a_large_one_by_memory(compiling):
    small, large = compiling(copy_time, 2**12), compiling(copy_time, 2**27)
    assert (small.bound, large.bound) == (Bound.LAUNCHES, Bound.MEMORY)
    assert 2.8e12 < 4 * 2**27 / large.seconds < 3.1e12


def test_one_program_cannot_fill_the_chip(compiling):
    found, prediction = compiling(lone_sum, 32_000)
    assert prediction.bound == Bound.PROGRAMS
    assert found.read.total() / prediction.seconds < 100e9


def test_a_product_comes_near_the_rate_of_the_tensor_cores(compiling):
    found, prediction = compiling(scores, PROCESSORS)
    assert prediction.bound == Bound.TENSOR_CORES
    assert 0.6 < found.flops.total() / prediction.seconds / PEAK_FLOPS < 1


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float32"])
def test_the_rate_depends_on_the_width_of_the_operands(dtype, compiling):
    usual, other = (compiling(scores, 64, own)[1].seconds for own in ("bfloat16", dtype))
    assert other / usual < 0.8 if dtype == "float8_e4m3fn" else other / usual > 1.5


def test_one_program_too_many_costs_a_whole_wave(compiling):
    full, spilling_over = (compiling(scores, PROCESSORS + more)[1] for more in (0, 1))
    assert spilling_over.seconds > 1.8 * full.seconds


def test_a_wave_of_unequal_programs_lasts_as_long_as_its_longest(compiling):
    full, causal = (compiling(scores, PROCESSORS, "bfloat16", own)[1] for own in (False, True))
    assert causal.seconds == pytest.approx(full.seconds, rel=0.1)


@pytest.mark.exhaustive
def test_the_error_against_published_timings_is_as_documented(compiling):
    found = (compiling(calibration.errors, name) for name in calibration.SERIES)
    sizes = [abs(error) for errors in found for error in errors.values()]
    assert statistics.median(sizes) <= 0.02
    assert max(sizes) <= 0.17
