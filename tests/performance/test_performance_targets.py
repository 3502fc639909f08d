"""What holds of the benchmark's ops in bfloat16, from their machine code for sm_90."""

import pytest
from cases import CASES, rows_for
from performance_probe import NORMS, SHAPES, WITH_PARAMETERS, marked, probe
from performance_wide import wide_launches

every_shape = pytest.mark.parametrize(("name", "width"), marked(SHAPES))

# bfloat16 tensors read and written: forward, and backward.
LEAST_BYTES = {"swiglu": (6, 10), "geglu": (6, 10), "cross_entropy": (2, 4)}
BYTES_PER_ROW = 32
"""A class id, a loss and two statistics."""
ROW_OPS = [
    name
    for name in CASES
    if name not in ("swiglu", "geglu", "rotate_halves", "rotate_both", "bounded_gate")
]
WIDE_NORM_BYTES = 10.5

# The misses that docs/reference/performance.md lists, with their ceilings.
MISSED_WIDE_NORM_BYTES = {
    ("add_rms_norm", 16_384): 12.3,
    ("add_rms_norm", 131_072): 12.1,
    ("add_rms_norm", 262_144): 12.1,
    ("group_norm", 131_072): 10.55,
    ("group_norm", 262_144): 11.05,
}
MISSED_BACKWARD_SPILLS = {("gated_norm", 4095): 24}
ONE_PASS = [name for name in ROW_OPS if name != "softmax_entropy"]


@every_shape
def test_launches(name, width, compiling):
    limit = 2 if name not in WITH_PARAMETERS else 3 if width <= 8192 else 4
    # This case calls the op twice: for the queries and for the keys.
    calls = 2 if name == "rotate_halves" else 1
    assert sum(own.launches for own in compiling(probe, name, width).passes) <= calls * limit


@every_shape
def test_pytorch_only_allocates_and_views(name, width, compiling):
    for own in compiling(probe, name, width).passes:
        assert (own.torch_ops, own.host_syncs) == ([], 0)


@every_shape
def test_nothing_is_overwritten(name, width, compiling):
    assert [own.overwritten for own in compiling(probe, name, width).passes] == [[], []]


@every_shape
def test_only_inputs_outputs_and_row_statistics_are_saved(name, width, compiling):
    assert set(compiling(probe, name, width).extra_saved) <= {rows_for(width)}


@pytest.mark.parametrize(("name", "width"), marked([*SHAPES, *((n, 262_144) for n in ROW_OPS)]))
def test_nothing_spills(name, width, compiling):
    forward, backward = compiling(probe, name, width).passes
    assert forward.spill_bytes == 0
    assert backward.spill_bytes <= MISSED_BACKWARD_SPILLS.get((name, width), 0)


@pytest.mark.parametrize(("name", "width"), marked(s for s in SHAPES if s[0] in LEAST_BYTES))
def test_pointwise_ops_and_cross_entropy_move_the_minimum(name, width, compiling):
    per_row = BYTES_PER_ROW if name == "cross_entropy" else 0
    for own, least in zip(compiling(probe, name, width).passes, LEAST_BYTES[name], strict=True):
        # A large grid is sampled, which costs a few parts in a thousand.
        assert own.bytes_per_element == pytest.approx(least, abs=least / 200 + per_row / width)


@pytest.mark.parametrize(
    ("name", "width"), marked((n, w) for n in NORMS for w in (16_384, 131_072, 262_144))
)
def test_a_wide_norm_moves_few_bytes_backward(name, width, compiling):
    limit = MISSED_WIDE_NORM_BYTES.get((name, width), WIDE_NORM_BYTES)
    assert compiling(probe, name, width).backward.bytes_per_element <= limit


@pytest.mark.parametrize(("name", "width"), marked(s for s in SHAPES if s[1] % 8 == 0))
def test_aligned_rows_move_128_bits_at_a_time(name, width, compiling):
    assert [own.access_bits for own in compiling(probe, name, width).passes] == [128, 128]


@pytest.mark.parametrize("name", ["swiglu", pytest.param("geglu", marks=pytest.mark.exhaustive)])
def test_an_odd_element_count_moves_128_bits_at_a_time(name, compiling):
    assert [own.access_bits for own in compiling(probe, name, 4095, 4095).passes] == [128, 128]


@pytest.mark.parametrize(("name", "width"), marked([("cross_entropy", 50_257), ("kl_div", 50_257)]))
def test_an_odd_vocabulary_moves_128_bits_at_a_time(name, width, compiling):
    assert [own.access_bits for own in compiling(probe, name, width).passes] == [128, 128]


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ONE_PASS)
def test_few_long_rows_fill_the_chip_for_one_more_launch(name, compiling):
    few, many = compiling(probe, name, 262_144, 8), compiling(probe, name, 262_144)
    for split, whole in zip(few.passes, many.passes, strict=True):
        assert split.fewest_programs >= 128
        assert split.launches <= whole.launches + 1


@pytest.mark.parametrize(("name", "width"), marked([("rms_norm", 16_384), ("softmax", 16_384)]))
def test_a_wide_row_that_fits_is_read_once_and_fills_the_chip(name, width, compiling):
    for own, least in zip(compiling(probe, name, width).passes, (4, 6), strict=True):
        assert own.bytes_per_element <= least + 0.3
        assert own.fewest_programs >= 132


@pytest.mark.parametrize(
    ("name", "dtype", "kernels"),
    [
        ("softmax", "float16", "forward vjp"),
        ("rms_norm", "float32", "forward vjp_statistics vjp_wide vjp_finish"),
        ("rms_norm", "float64", "forward_wide vjp_statistics vjp_wide vjp_finish"),
    ],
)
def test_a_wide_row_is_held_only_where_it_does_not_spill(name, dtype, kernels, compiling):
    unspilled = [(kernel, 0) for kernel in kernels.split()]
    assert compiling(wide_launches, name, dtype) == [unspilled] * 3
