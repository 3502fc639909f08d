"""What a decoding step touches, counted in the Metal emulator, and what it leaves alone."""

import numpy as np
import pytest
import torch
from harness.arrays import floats
from harness.bounds import assert_close, by_largest
from harness.ops import TARGETS, op_of
from harness.parameters import matrix
from ptx_processes import compiling_process
from serving_cases import delta_inputs, paged_cache
from serving_compiling import variants_by_step

from nuvecgen.codegen import load
from nuvecgen.codegen.errors import SpecError

ROWS, SLOTS = floats(2, 1, 2, 8), np.int32([[5], [70]])
# The inputs around a cache, its name and its shape after the first axis; the launches, and how
# many floats two sequences replace, and read of it.
UPDATES = {
    "paged_write": (lambda cache: (cache, ROWS, SLOTS), "cache", (2, 4, 8), 1, 32, 0),
    "norm_rope": (
        lambda cache: (ROWS.swapaxes(1, 2), floats(8), SLOTS[:, 0], None, cache, SLOTS),
        *("cache", (2, 4, 8), 1, 32, 0),
    ),
    "causal_conv1d_slots": (
        lambda pool: (floats(2, 1, 8), floats(8, 4, 1), pool, SLOTS[:, 0]),
        *("pool", (3, 8), 3, 48, 80),
    ),
    "gated_delta_slots": (
        lambda pool: (*delta_inputs(2, 1), pool, SLOTS[:, 0]),
        *("pool", (4, 5, 7), 2, 280, 280),
    ),
}


def moved(op, way, *names):
    """The bytes that the latest call loaded from these buffers, or stored in them."""
    pairs = (zip(own.slots, getattr(own.traffic, way), strict=False) for own in op.launches)
    return sum(count for own in pairs for slot, count in own if slot in names)


@pytest.mark.parametrize("name", matrix(UPDATES, quick="norm_rope".__eq__))
def test_a_step_writes_only_its_own_rows(name):
    around, source, shape, launches, written, read = UPDATES[name]
    op, cache = op_of(name, "metal"), floats(100, *shape)
    result = op(*around(cache))
    assert cache is (result[-1] if isinstance(result, tuple) else result)
    assert len(op.launches) == launches
    assert moved(op, "stored", op.outputs[-1]) == 4 * written
    assert moved(op, "loaded", source) == 4 * read
    assert (cache != floats(100, *shape)).sum() == written


@pytest.mark.parametrize(
    ("pages", "window"), matrix((6, 64), (0, 20), quick=lambda *call: call == (64, 0))
)
def test_attention_reads_only_the_live_part_of_the_cache(pages, window):
    """A table of 64 pages is split across programs. Keys are read in tiles of 32."""
    op, lengths = op_of("paged_attention", "metal"), [90, 3, 0]
    cache = paged_cache(lengths, 1, 16, pages, widths=(32, 32), window=window)
    assert np.isfinite(op(floats(3, 8, 1, 32), *cache, window=window)).all()
    live, row = [min(length, window or length) for length in lengths], 2 * 32 * 4
    assert moved(op, "loaded", "vc") == sum(live) * row
    assert moved(op, "loaded", "kc") == sum(-(-count // 32) * 32 for count in live) * row


@pytest.mark.exhaustive
def test_steps_that_keep_no_cache_are_one_launch():
    calls = {
        "norm_rope": (floats(2, 2, 3, 8), floats(8)),
        "gated_delta": (*delta_inputs(2, 3), floats(2, 4, 5, 7)),
    }
    for name, inputs in calls.items():
        op_of(name, "metal")(*inputs)
        assert len(op_of(name, "metal").launches) == 1


@pytest.mark.parametrize("target", matrix(TARGETS, quick="triton".__eq__))
@pytest.mark.parametrize("name", UPDATES)
def test_bad_slots_touch_neither_the_cache_nor_its_neighbours(name, target):
    around, _, shape, *_ = UPDATES[name]
    memory = floats(5, *shape)
    for bad in ([-1, 12], [-(2**31), 2**31 - 1]):
        inputs = [*around(memory[1:4])]
        inputs[-1] = np.int32(bad).reshape(inputs[-1].shape)
        op_of(name, target)(*inputs)
        np.testing.assert_array_equal(memory, floats(5, *shape))


@pytest.mark.exhaustive
def test_metal_compiles_nothing_for_another_length():
    op, entries = load("paged_attention", "metal"), set()
    for lengths, pages in [([1, 5], 2), ([32, 17], 2), ([33, 90], 7)]:
        op(floats(2, 4, 1, 24), *paged_cache(lengths, 1, 16, pages))
        entries |= {launch.entry for launch in op.launches}
    assert len(entries) == len(op._backend._libraries) == 1


@pytest.mark.exhaustive
def test_triton_neither_compiles_nor_reads_a_tensor_for_another_length():
    calls = [("cpu", 7, 5), ("cpu", 1, 5), ("cpu", 16, 5), ("meta", 80, 5)]
    # Like any size, a table's width gets variants of its own at 1 and at multiples of 16.
    calls += [("meta", 9, pages) for pages in (2, 21)]
    with compiling_process() as process:
        first, *others = process.submit(variants_by_step, calls).result()
    assert len(first) == 4
    assert others == [first] * len(others)


@pytest.mark.triton
def test_a_cache_that_is_left_out_is_made_anew_under_autograd_and_tracing():
    norm_rope = op_of("norm_rope", "triton").module.norm_rope
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, cache = torch.randn(2, 1, 3, 4, device=device), torch.zeros(2, 1, 5, 4, device=device)
    y, pull_back = torch.func.vjp(norm_rope, x)
    # A rotation's transpose undoes it.
    torch.testing.assert_close(pull_back(y)[0], x)
    traced = torch.compile(
        lambda x, cache: (norm_rope(x), norm_rope(x, cache=cache)), backend="aot_eager"
    )
    torch.testing.assert_close(traced(x, cache)[0], y)
    torch.testing.assert_close(cache[:, :, :3], y)


@pytest.mark.parametrize("target", matrix(("numpy", "triton")))
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cache": floats(2, 1, 5, 4), "offset": 3}, "offset <= S - L"),
        ({"cache": floats(3, 1, 5, 4)}, "N == B"),
        ({"slots": np.zeros((2, 3), "int32")}, r"given\(cache\)"),
        ({"cache": 0.0}, "`cache` is overwritten"),
    ],
)
def test_a_cache_that_does_not_fit_is_refused(arguments, message, target):
    with pytest.raises((TypeError, ValueError), match=message):
        op_of("norm_rope", target)(floats(2, 1, 3, 4), **arguments)


def test_a_formula_may_call_an_op_without_its_cache(tmp_path):
    (tmp_path / "doubled.yaml").write_text(
        "op: doubled\ninputs: {x: 'T[B, H, L, D]'}\nsizes: {N: B, S: L}\n"
        "outputs: {y: 'T[N, H, S, D]'}\nforward: y = 2 * norm_rope(x, offset=3)"
    )
    x = floats(2, 2, 3, 4)
    expected = 2 * op_of("rope", "numpy")(x, 3)
    assert_close(load(tmp_path / "doubled.yaml", "numpy")(x), expected, by_largest)


@pytest.mark.parametrize("size", ["N + 1 if given(x) else B", "B if given(x) else N"])
def test_a_size_may_name_itself_only_where_an_input_brings_it(tmp_path, size):
    (tmp_path / "sized.yaml").write_text(
        f"op: sized\ninputs: {{a: 'T[B]', x: 'T[N] = 0'}}\nsizes: {{N: {size}}}\n"
        "outputs: {y: 'T[N]'}\nforward: y = x + sum(a, B)"
    )
    with pytest.raises(SpecError, match="`N` depends on itself"):
        load(tmp_path / "sized.yaml", "numpy")


@pytest.mark.parametrize("target", matrix(TARGETS, quick="triton".__eq__))
def test_swaps_compare_bits(target):
    p, expected = np.float32([0, -0.0, np.nan, 1]), np.float32([-0.0, -0.0, np.nan, 1])
    updated, old = op_of("atomic_cas", target)(p, np.arange(4), expected, np.float32([5, 0, 7, 8]))
    assert updated.tobytes() == np.float32([0, 0, 7, 8]).tobytes()
    assert old.tobytes() == p.tobytes()
