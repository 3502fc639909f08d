"""Attention whose mask reads tensors: right for any values, and short where tiles are empty."""

import numpy as np
import pytest
import torch
from against_torch import assert_adds_up, assert_close, assert_matches, floats

from nuvecgen.codegen import load

slow = pytest.mark.exhaustive

MASKED = """
    op: masked
    inputs:
      q: T[B, Q, H, D]
      k: T[B, K, H, D]
      v: T[B, K, H, E]
      of_query: {dtype}[B, Q]
      of_key: {dtype}[B, K]
    outputs:
      out: T[B, Q, H, E]
    forward: |
      score = where({mask}, sum(q * k, D), -inf)
      peak = stop_gradient(max(score, K))
      weight = exp(score - where(peak == -inf, 0, peak))
      out = sum(weight * v, K) / maximum(sum(weight, K), 1e-30)
"""
MASKS = {
    "of_query == of_key": lambda a, b, q, k: a == b,
    "(of_key == of_query) & (index(K) <= index(Q))": lambda a, b, q, k: (a == b) & (k <= q),
    "~(of_query < of_key)": lambda a, b, q, k: a >= b,
    "index(K) + 40 * of_query > index(Q)": lambda a, b, q, k: k + 40 * a > q,
    "(index(K) < 60 * of_query) & (index(Q) >= of_key)": lambda a, b, q, k: (k < 60 * a) & (q >= b),
}


def attend(q, k, v, is_visible):
    """Tokens come ahead of heads, and a query that sees nothing gives zeros."""
    k, v = (x.repeat_interleave(q.shape[-2] // k.shape[-2], -2) for x in (k, v))
    score = torch.einsum("...qhd,...khd->...hqk", q, k)
    is_visible = is_visible.unsqueeze(-3)
    is_idle = ~is_visible.any(-1, keepdim=True)
    weight = score.where(is_visible | is_idle, -torch.inf).softmax(-1) * ~is_idle
    return torch.einsum("...hqk,...khe->...qhe", weight, v)


def visible(q_starts, k_starts, queries, keys, causal=False, window=0):
    mask = torch.zeros(queries, keys, dtype=torch.bool)
    for at in range(len(q_starts) - 1):
        own = mask[q_starts[at] : q_starts[at + 1], k_starts[at] : k_starts[at + 1]]
        lead = own.shape[1] - own.shape[0]
        kept = torch.ones_like(own).tril(lead if causal else keys)
        own[:] = kept.triu(lead + 1 - window if window else -queries)
    return mask


@pytest.mark.parametrize(
    ("q_starts", "k_starts", "params"),
    [
        ([0, 3, 3, 200, 230], [0, 3, 3, 200, 230], {"causal": True}),
        pytest.param([0, 1, 1, 70, 150], [0, 300, 310, 310, 380], {}, marks=slow),
        pytest.param([0, 90, 300], [0, 40, 330], {"causal": True, "window": 100}, marks=slow),
        pytest.param([0, 2, 3], [0, 500, 900], {"causal": True, "window": 2**62}, marks=slow),
        pytest.param([0], [0], {}, marks=slow),
        pytest.param([0, 1], [0, 1], {}, marks=slow),
    ],
)
def test_packed_attention(target, q_starts, k_starts, params):
    queries, keys = q_starts[-1], k_starts[-1]
    window = min(params.get("window", 0), keys)
    mask = visible(q_starts, k_starts, queries, keys, params.get("causal"), window)
    tensors = floats(queries, 2, 8), floats(keys, 1, 8), floats(keys, 1, 5)
    assert_matches(
        load("packed_attention", target),
        lambda q, k, v, *_: attend(q / 8**0.5, k, v, mask),
        (*tensors, np.int32(q_starts), np.int32(k_starts)),
        **params,
    )


@slow
def test_tokens_past_the_last_start_may_hold_nan(target):
    starts, op = np.int64([0, 30, 70]), load("packed_attention", target)
    tensors, seed = [floats(90, 1, 8, seed=n) for n in range(3)], floats(90, 1, 8)
    expected = op(*tensors, starts, starts), *op.vjp((*tensors, starts, starts), [seed])[:3]
    for tensor in tensors:
        tensor[70:] = np.nan
    found = op(*tensors, starts, starts), *op.vjp((*tensors, starts, starts), [seed])[:3]
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, other)
        assert not own[70:].any()


@slow
def test_starts_that_do_not_rise_give_the_stated_result(target):
    q_starts, k_starts = np.int64([50, -7, 2**62, 20]), np.int64([-(2**63), 40, 10, 2**63 - 1])
    q, k, v = (floats(70, 1, 8, seed=n) for n in range(3))
    following = (q_starts <= np.arange(70)[:, None]).sum(1, keepdims=True)
    mask = (np.arange(70) >= k_starts[following - 1]) & (np.arange(70) < k_starts[following])
    expected = attend(*(torch.tensor(x).double() for x in (q / 8**0.5, k, v)), torch.tensor(mask))
    assert_close(load("packed_attention", target)(q, k, v, q_starts, k_starts), expected)


@pytest.mark.parametrize("is_sorted", [True, pytest.param(False, marks=slow)])
@pytest.mark.parametrize(
    "mask", [own if at == 1 else pytest.param(own, marks=slow) for at, own in enumerate(MASKS)]
)
def test_other_spellings(make, mask, is_sorted):
    ids = np.random.default_rng(0).choice(4, (2, 1, 300), p=[0.05, 0.7, 0.05, 0.2])
    ids = np.sort(ids) if is_sorted else ids

    def reference(q, k, v, a, b):
        places = torch.arange(300)
        return attend(q, k, v, MASKS[mask](a[..., None], b[:, None], places[:, None], places))

    inputs = *(floats(1, 300, 1, 4, seed=n) for n in range(3)), *ids
    assert_matches(make(MASKED.format(dtype="int64", mask=mask)), reference, inputs)


def bytes_of(op, name):
    own = (launch for launch in op.launches if name in launch.slots)
    return sum(launch.traffic.loaded[launch.slots.index(name)] for launch in own)


def test_work_follows_the_squares_of_the_lengths_in_every_pass():
    op, x = load("packed_attention", "metal"), floats(512, 1, 4)

    def work(length):
        inputs = x, x, x, *[np.arange(0, 513, length, np.int32)] * 2
        op.vjp(inputs, [x])
        backward = bytes_of(op, "k"), bytes_of(op, "grad_out")
        op.jvp(inputs, [x, x, x, None, None])
        return np.array([*backward, bytes_of(op, "tangent_v")])

    assert (work(64) <= work(512) / 7).all()


def test_rows_past_a_length_read_nothing(write):
    text = MASKED.format(dtype="int32", mask="(index(Q) < length) & (index(K) < length)")
    text = text.replace("of_query: int32[B, Q]\n      of_key: int32[B, K]", "length: int32[B]")
    op, x = load(write(text), "metal"), floats(1, 256, 1, 4)

    def work(length):
        op.vjp((x, x, x, np.int32([length])), [x])
        return bytes_of(op, "v")

    assert work(64) <= work(256) / 15


PAGED = """
    op: paged
    inputs:
      q: T[B, Q, D]
      keys: T[N, S, D]
      values: T[N, S, E]
      table: int32[B, P]
      length: int32[B]
      position: int32[B, Q]
    outputs:
      out: T[B, Q, E]
    forward: |
      at = index(P) * S + index(S)
      score = where({mask}, sum(q * take(keys, N=table), D), -inf)
      weight = exp(score - stop_gradient(max(score, P, S)))
      out = sum(weight * take(values, N=table), P, S) / sum(weight, P, S)
"""


@pytest.mark.parametrize(
    "mask",
    [
        pytest.param("at < length", marks=slow),
        "at <= position",
        pytest.param("table >= 0", marks=slow),
        pytest.param("(table != -1) & (position + 1 > at)", marks=slow),
    ],
)
def test_pages_past_the_end_are_not_read(write, mask):
    op = load(write(PAGED.format(mask=mask)), "metal")
    q, keys, values = floats(1, 3, 4), floats(32, 16, 4), floats(32, 16, 5)

    def work(pages):
        table = np.int32([[31 - at if at < pages else -1 for at in range(32)]])
        length = 16 * pages
        out = op(q, keys, values, table, np.int32([length]), np.int32([[length - 1] * 3]))
        k, v = (torch.tensor(x[table[0, :pages]]).flatten(0, 1).double() for x in (keys, values))
        assert_close(out, (torch.tensor(q).double() @ k.T).softmax(-1) @ v)
        return bytes_of(op, "keys")

    assert work(4) <= work(32) / 7


@slow
def test_a_tables_gradient_with_one_cotangent_at_a_time(make):
    op = make("""
        op: tabled
        inputs:
          q: T[Q, H, D]
          k: T[K, H, D]
          v: T[K, H, E]
          table: T[R, H]
        outputs:
          out: T[Q, H, E]
          total: T[Q, H]
        forward: |
          score = sum(q * k, D) + take(table, R=abs(index(Q) - index(K)))
          total = logsumexp(score, K)
          out = sum(exp(score - total) * v, K)
    """)
    assert_adds_up(op, [floats(9, 2, 4), floats(7, 2, 4), floats(7, 2, 3), floats(5, 2)])
