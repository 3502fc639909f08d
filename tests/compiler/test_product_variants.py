"""Products and attention as users spell them, at sizes that reach each of their fast paths."""

import itertools
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from against_torch import assert_close, assert_matches, floats
from torch.nn import functional

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.spec.library import find

SPECS = Path(__file__).resolve().parents[2] / "benchmarks" / "specs" / "products"
slow = pytest.mark.exhaustive
# Past two of the deepest tiles, so that a loop has full steps and masked ones.
LONG = 300


def attend(q, k, v, change):
    return change(q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v


def distances(q, k):
    return torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])


def causal(q, k, v):
    return attend(q, k, v, lambda s: s.where(distances(q, k) >= 0, -torch.inf))


def sloped(q, k, v, slope):
    far = distances(q, k)
    return attend(q, k, v, lambda s: (s - slope[:, None, None] * far).where(far >= 0, -torch.inf))


def windowed(q, k, v, window):
    far = distances(q, k)
    return attend(q, k, v, lambda s: s.where((far >= 0) & (far < window), -torch.inf))


def gated(q, k, v):
    score = q @ k.mT / q.shape[-1] ** 0.5 - np.log(k.shape[-2])
    return score.sigmoid().tril() @ v


def token_major(q, k, v):
    k, v = (x.repeat_interleave(q.shape[2] // k.shape[2], 2) for x in (k, v))
    return causal(*(x.transpose(1, 2) for x in (q, k, v))).transpose(1, 2)


def heads(queries=LONG, keys=LONG, width=16):
    return [floats(1, 2, n, width, seed=at) for at, n in enumerate((queries, keys, keys))]


def variant(name, target):
    return load(SPECS / f"{name}.yaml", target)


def test_tokens_ahead_of_grouped_heads(target):
    inputs = floats(1, 150, 3, 8), floats(1, 150, 1, 8), floats(1, 150, 1, 12)
    assert_matches(variant("token_major_attention", target), token_major, inputs)


@slow
def test_a_learned_slope(target):
    slopes = np.float32([0.01, 0.2])
    assert_matches(variant("sloped_attention", target), sloped, (*heads(140, 140), slopes))


@slow
@pytest.mark.parametrize("window", [2, 33, 200, 2**40])
def test_a_window(target, window):
    op = variant("window_attention", target)
    assert_matches(op, lambda *inputs: windowed(*inputs, window), heads(), window=window)


@slow
def test_a_sigmoid_for_a_softmax(target):
    assert_matches(variant("sigmoid_attention", target), gated, heads())


@slow
def test_a_float_mask_with_the_lowest_float(target):
    mask = np.where(floats(70, LONG) > 1, np.finfo(np.float32).min, floats(70, LONG, seed=1))
    assert_matches(
        variant("float_mask_attention", target),
        lambda q, k, v, mask: attend(q, k, v, lambda s: s + mask),
        (*heads(70), mask),
        constant=[3],
    )


@slow
def test_a_bool_mask(target):
    assert_matches(
        variant("bool_mask_attention", target),
        lambda q, k, v, keep: attend(q, k, v, lambda s: s.where(keep, -torch.inf)),
        (*heads(70), floats(70, LONG) > 0),
    )


@pytest.mark.parametrize("keys", [700, pytest.param(512, marks=slow)])
def test_decoding_splits_its_keys(target, keys):
    q, k, v = floats(1, 6, 1, 16), floats(1, 2, keys, 16), floats(1, 2, keys, 16, seed=1)
    op = load("scaled_dot_product_attention", target)
    expected = functional.scaled_dot_product_attention(
        *(torch.tensor(x).double() for x in (q, k, v)), enable_gqa=True
    )
    assert_close(op(q, k, v, causal=True), expected)
    if target == "metal":
        split, _ = op.launches
        assert split.groups > 2
        assert split.traffic.loaded[split.slots.index("k")] == k.nbytes


@slow
def test_pieces_of_keys_that_a_window_hides_may_hold_nan(target):
    q, k, v = heads(3, 900)
    expected = attend(
        *(torch.tensor(x).double() for x in (q, k, v)),
        lambda s: s.where((distances(q, k) + 897).clamp(-1, 100) % 101 < 100, -torch.inf),
    )
    k[:, :, :790] = v[:, :, :790] = np.nan
    op = load("scaled_dot_product_attention", target)
    assert_close(op(q, k, v, causal=True, window=100), expected)


@slow
def test_a_paged_cache_whose_unused_slots_hold_nan(target):
    q, keys, values = floats(2, 4, 8), floats(90, 16, 2, 8), floats(90, 16, 2, 8, seed=1)
    pages = np.random.default_rng(0).permutation(90)[:80].reshape(2, 40).astype(np.int32)
    lengths, expected = np.int32([601, 5]), []
    for row, (own, length) in enumerate(zip(pages, lengths, strict=True)):
        k, v = (torch.tensor(x[own]).flatten(0, 1)[:length].double() for x in (keys, values))
        query = torch.tensor(q[row]).double().view(2, 2, 8)
        expected.append(attend(query, k.transpose(0, 1), v.transpose(0, 1), lambda s: s))
        for position in range(length, 640):
            keys[own[position // 16], position % 16] = np.nan
            values[own[position // 16], position % 16] = np.nan
    found = variant("paged_attention_step", target)(q, keys, values, pages, lengths)
    assert_close(found, torch.stack(expected).flatten(1, 2))


def test_two_projections_from_one_weight_take_one_launch(target):
    def reference(x, weight):
        gate, up = (x @ weight.T).chunk(2, -1)
        return functional.silu(gate) * up

    op, inputs = variant("packed_gate", target), (floats(37, 70), floats(2 * 45, 70) / 8)
    assert_matches(op, reference, inputs)
    if target == "metal":
        op(*inputs)
        assert len(op.launches) == 1


def assert_rounds_to(found, expected):
    """Within bfloat16's rounding of the result, and of little else."""
    np.testing.assert_allclose(
        found.astype(np.float64), expected, rtol=2**-8, atol=2**-12 * np.abs(expected).max()
    )


@pytest.mark.parametrize(
    ("name", "dtype", "spread"),
    [("int8_linear", np.int8, 30), pytest.param("fp8_linear", "float8_e4m3fn", 4, marks=slow)],
)
def test_operands_of_8_bits(target, name, dtype, spread):
    x, weight = ((spread * floats(rows, 416)).clip(-127, 127).astype(dtype) for rows in (80, 144))
    scales = floats(80), floats(144)
    expected = (x.astype(float) @ weight.astype(float).T) * np.outer(*scales)
    assert_rounds_to(variant(name, target)(x, weight, *scales), expected)


@slow
def test_scales_for_each_block(target):
    x, weight = ((4 * floats(rows, 384)).astype(ml_dtypes.float8_e4m3fn) for rows in (80, 256))
    x_scale, weight_scale = floats(80, 3), floats(2, 3)
    left = x.astype(float) * x_scale.repeat(128, 1)
    right = weight.astype(float) * weight_scale.repeat(128, 0).repeat(128, 1)
    found = variant("block_scaled_linear", target)(x, weight, x_scale, weight_scale)
    assert_rounds_to(found, left @ right.T)


@slow
def test_operands_that_the_formula_rounds(target):
    x, weight = floats(80, 200), floats(70, 200)
    left, right = (own.astype(ml_dtypes.bfloat16).astype(float) for own in (x, weight))
    assert_rounds_to(variant("cast_linear", target)(x, weight), left @ right.T)


@slow
@pytest.mark.parametrize(("depth", "cols"), [(257, 272), (272, 257)])
def test_odd_sizes_large_enough_to_be_padded(target, depth, cols):
    inputs = floats(260, depth), floats(depth, cols) / 16
    assert_matches(load("matmul", target), torch.matmul, inputs)


BIASED = """
    op: biased
    inputs:
      q: T[B, H, Q, D]
      k: T[B, H, K, D]
      v: T[B, H, K, E]
      bias: T[{axes}]
    outputs:
      out: T[B, H, Q, E]
    forward: |
      score = sum(q * k, D) / sqrt(D) + {term}
      out = sum(softmax(where(index(K) <= index(Q) + 5, score, -inf), K) * v, K)
"""
BIASES = {
    "H, Q, K": ("bias", (2, 37, 70), lambda bias, far: bias),
    "K, Q": ("bias", (70, 37), lambda bias, far: bias.T),
    "B, H, Q, K": ("bias**2", (3, 2, 37, 70), lambda bias, far: bias**2),
    "R, H": (
        "take(bias, R=minimum(abs(index(Q) - index(K)), R - 1))",
        (9, 2),
        lambda bias, far: bias.T[:, far.abs().clamp(max=8)],
    ),
}


@pytest.mark.parametrize(
    "axes", [own if own == "H, Q, K" else pytest.param(own, marks=slow) for own in BIASES]
)
def test_the_gradient_of_a_bias(make, axes):
    term, shape, spread = BIASES[axes]

    def reference(q, k, v, bias):
        far = distances(q, k)
        return attend(q, k, v, lambda s: (s + spread(bias, far)).where(far >= -5, -torch.inf))

    inputs = floats(3, 2, 37, 20), floats(3, 2, 70, 20), floats(3, 2, 70, 7), floats(*shape)
    assert_matches(make(BIASED.format(axes=axes, term=term)), reference, inputs)


@pytest.mark.parametrize("axes", BIASES)
def test_the_gradient_of_a_bias_takes_only_its_own_size(write, axes):
    (own,) = plans(find(write(BIASED.format(axes=axes, term=BIASES[axes][0]))))[1]
    assert not any({"Q", "K"} <= {*buffer.dims} for plan in own.all for buffer in plan.scratch)


@pytest.mark.parametrize("scaling", ["{} / sqrt(D)", "0.5 * {}", "cast({}, float32)"])
def test_a_mask_before_the_scale_skips_as_many_tiles(write, scaling):
    def bytes_of_values(score):
        axes = {"q": "Q, D", "k": "K, D", "v": "K, E", "out": "Q, E"}
        op = load(write(ORDERED.format(**axes).replace(MASKED, score)), "metal")
        op(*[floats(256, 4)] * 3)
        return sum(own.traffic.loaded[own.slots.index("v")] for own in op.launches)

    assert bytes_of_values(scaling.format(MASKED)) == bytes_of_values(MASKED)


MASKED = "where(index(K) <= index(Q), sum(q * k, D), -inf)"
ORDERED = """
    op: ordered
    inputs:
      q: T[{q}]
      k: T[{k}]
      v: T[{v}]
    outputs:
      out: T[{out}]
    forward: |
      out = sum(softmax(where(index(K) <= index(Q), sum(q * k, D), -inf), K) * v, K)
"""


def schedule(path):
    """Each launch's kind, and what its rows, columns and sums run over."""
    return [
        (
            stage.role,
            {*stage.frame.rows},
            {*stage.frame.cols},
            {*stage.contraction.batch},
            {*stage.contraction.laps, *stage.contraction.depth},
        )
        if stage.contraction
        else stage.role
        for plan in plans(find(path))[1][0].all
        for stage in plan.stages
    ]


@pytest.mark.parametrize(
    "order",
    [
        order if order == (0, 2, 1) else pytest.param(order, marks=slow)
        for order in itertools.permutations(range(3))
    ],
    ids=str,
)
def test_the_order_of_axes_does_not_change_the_schedule(write, order):
    def spec(order):
        axes = {"q": "B H*G Q D", "k": "B H K D", "v": "B H K E", "out": "B H*G Q E"}
        spelled = {n: ", ".join(own.split()[at] for at in (*order, 3)) for n, own in axes.items()}
        return write(ORDERED.format(**spelled))

    assert schedule(spec(order)) == schedule(spec((0, 1, 2)))
