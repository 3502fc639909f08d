"""What a mask drops may hold anything. PyTorch is given clean values in its place."""

import sys

import numpy as np
import pytest
import torch
from against_torch import assert_close, assert_matches, floats

from nuvecgen.codegen import load

Q, K, D = 37, 70, 5
KEEP = np.arange(K) % 3 != 1
# Some keys are dropped for every query, and some queries keep no key.
BOTH = (floats(Q, K) > 0) & KEEP & (np.arange(Q) % 4 != 2)[:, None]


def poisoned(x, is_dropped):
    poison = np.resize(np.float32([np.nan, np.inf, -np.inf, 0, np.nan]), x.shape)
    return np.where(is_dropped, poison, x)


def assert_unharmed(op, reference, clean, dropped, **params):
    """`dropped` has, by the position of an input, the places that nothing may depend on."""

    def spoiled(inputs):
        return [poisoned(x, dropped[at]) if at in dropped else x for at, x in enumerate(inputs)]

    class Poisoned:
        def __call__(self, *inputs, **params):
            return op(*spoiled(inputs), **params)

        def vjp(self, inputs, cotangents, **params):
            return op.vjp(spoiled(inputs), cotangents, **params)

        def jvp(self, inputs, tangents, **params):
            return op.jvp(spoiled(inputs), spoiled(tangents), **params)

    assert_matches(Poisoned(), reference, clean, **params)


def product_spec(formula, mask="bool[K]", v="T[K, D]"):
    return f"""
        op: masked_product
        inputs:
          p: T[Q, K]
          v: {v}
          keep: {mask}
        outputs:
          y: T[Q, D]
        forward: y = {formula}
    """


ALONG_THE_DEPTH = {
    "sum(p * where(keep, v, 0), K)": ([1], lambda p, v: (p, v)),
    "sum(where(~keep, 0, v) * exp(p), K)": ([1], lambda p, v: (p.exp(), v)),
    "sum(where(keep, p, 0) * v, K)": ([0], lambda p, v: (p, v)),
    "sum(where(keep, v * p, 0), K)": ([0, 1], lambda p, v: (p, v)),
    "-sum(where(keep, -tanh(p) * v**2, 0), K)": ([0, 1], lambda p, v: (p.tanh(), v**2)),
    "sum(where(keep, p * v + p * v, 0), K) / 2": ([0, 1], lambda p, v: (p, v)),
}


@pytest.mark.parametrize("formula", ALONG_THE_DEPTH)
def test_a_mask_along_the_depth_of_a_product(make, formula):
    covered, operands = ALONG_THE_DEPTH[formula]

    def reference(p, v, keep):
        left, right = operands(p, v)
        return (left * keep) @ right

    dropped = {at: (~KEEP, ~KEEP[:, None])[at] for at in covered}
    clean = (floats(Q, K), floats(K, D), KEEP)
    assert_unharmed(make(product_spec(formula)), reference, clean, dropped)


def test_a_key_that_every_row_drops(make):
    op = make(product_spec("sum(where(keep, p * exp(v), 0), K)", "bool[Q, K]", "T[D, K]"))
    clean, dropped = (floats(Q, K), floats(D, K), BOTH), {0: ~BOTH, 1: ~KEEP}
    assert_unharmed(op, lambda p, v, keep: (p * keep) @ v.exp().T, clean, dropped)


def test_a_key_that_lies_outside_a_band(make):
    band = "(index(K) > index(Q) + 9) & (index(K) - 20 <= index(Q))"
    op = make(product_spec(f"sum(where({band} & keep, p * v, 0), K)"))
    ahead = np.arange(K) - np.arange(Q)[:, None]
    is_kept = (ahead > 9) & (ahead <= 20) & KEEP
    clean, dropped = (floats(Q, K), floats(K, D), KEEP), {0: ~is_kept, 1: ~is_kept.any(0)[:, None]}
    assert_unharmed(op, lambda p, v, _: (p * torch.tensor(is_kept)) @ v, clean, dropped)


def test_a_factor_of_a_row_that_keeps_nothing(make):
    op = make("""
        op: scaled_rows
        inputs:
          p: T[Q, K]
          v: T[K, D]
          scale: T[Q]
          keep: bool[Q, K]
        outputs:
          y: T[Q, D]
        forward: y = sum(where(keep, scale * p * v, 0), K)
    """)
    clean, dropped = (floats(Q, K), floats(K, D), floats(Q), BOTH), {2: ~BOTH.any(1)}
    assert_unharmed(op, lambda p, v, s, keep: (s[:, None] * p * keep) @ v, clean, dropped)


def test_a_dropped_row_of_a_product(make):
    op = make(product_spec("where(keep, sum(p * v, K), 0)", "bool[Q]"))
    keep = KEEP[:Q]
    clean, dropped = (floats(Q, K), floats(K, D), keep), {0: ~keep[:, None]}
    assert_unharmed(op, lambda p, v, keep: p @ v * keep[:, None], clean, dropped)


def test_an_ignored_token_of_a_head_and_its_loss(make):
    op = make("""
        op: head_loss
        inputs:
          h: T[M, D]
          w: T[V, D]
          t: int64[M]
        outputs:
          loss: float32[M]
        forward: loss = cross_entropy(sum(h * w, D), t)
    """)
    target = np.where(KEEP, np.arange(K) % Q, -100)

    def reference(h, w, t):
        return torch.nn.functional.cross_entropy(h @ w.T, t, reduction="none")

    assert_unharmed(op, reference, (floats(K, D), floats(Q, D), target), {0: ~KEEP[:, None]})


@pytest.mark.parametrize(
    ("scan", "reference"),
    [
        ("cumsum(log(x), N)", lambda x: x.log().cumsum(-1)),
        ("recurrence(1, sqrt(x), N)", lambda x: x.sqrt().cumsum(-1)),
        ("cumprod(1 / x, N)", lambda x: (1 / x).cumprod(-1)),
        ("cumsum(cumsum(log(x), N), N)", lambda x: x.log().cumsum(-1).cumsum(-1)),
    ],
)
def test_padding_after_a_scan(make, scan, reference):
    op = make(f"""
        op: padded
        inputs:
          x: T[B, N]
          keep: bool[B, N]
        outputs:
          y: T[B, N]
        forward: y = where(keep, {scan}, 0)
    """)
    keep = np.arange(7) < np.array([[3], [0], [7]])
    clean = (1 + floats(3, 7) ** 2, keep)
    assert_unharmed(op, lambda x, keep: reference(x) * keep, clean, {0: ~keep})


@pytest.mark.parametrize("mask", ["bool[B]", "bool[B, N]"])
def test_a_dropped_row_of_a_put(make, mask):
    op = make(f"""
        op: masked_put
        inputs:
          x: T[B, N]
          u: T[B, S]
          at: int64[S]
          keep: {mask}
        outputs:
          y: T[B, N]
        forward: y = where(keep, put(log(x), sqrt(u), S, N=at), 0)
    """)
    rows = np.array([[True], [False], [True]])
    keep = rows[:, 0] if mask == "bool[B]" else rows.repeat(6, 1)

    def reference(x, u, at, _):
        return x.log().index_copy(1, at, u.sqrt()) * torch.tensor(rows)

    clean = (1 + floats(3, 6) ** 2, 1 + floats(3, 2) ** 2, np.array([4, 1]), keep)
    assert_unharmed(op, reference, clean, {0: ~rows, 1: ~rows})


def attend(q, k, v, is_seen):
    k, v = (x.repeat_interleave(2, 1) for x in (k, v))
    weights = (q @ k.mT / D**0.5).masked_fill(~torch.tensor(is_seen), -1e9).softmax(-1)
    return (weights * torch.tensor(is_seen)) @ v


AHEAD = np.arange(K) - np.arange(Q)[:, None] - (K - Q)
HEADS = (floats(1, 2, Q, D), floats(1, 1, K, D), floats(1, 1, K, D, seed=1))


@pytest.mark.parametrize(
    ("mask", "params", "is_seen"),
    [
        (KEEP, {}, KEEP[None, :].repeat(Q, 0)),
        (BOTH, {}, BOTH),
        (KEEP, {"causal": True}, KEEP & (AHEAD <= 0)),
        (BOTH | (AHEAD > 0), {"causal": True}, BOTH & (AHEAD <= 0)),
        (None, {"causal": True, "window": 4}, (AHEAD <= 0) & (AHEAD > -4)),
    ],
)
def test_a_key_that_attention_does_not_see(target, mask, params, is_seen):
    op, masks = load("scaled_dot_product_attention", target), () if mask is None else (mask,)
    unseen = ~is_seen.any(0)[:, None]
    dropped = {0: ~is_seen.any(1)[:, None], 1: unseen, 2: unseen}

    def reference(q, k, v, *_):
        return attend(q, k, v, is_seen)

    assert_unharmed(op, reference, (*HEADS, *masks), dropped, **params)


@pytest.mark.parametrize("queries", [Q, K + 9])
def test_the_widest_window_is_no_window(target, queries):
    op = load("scaled_dot_product_attention", target)
    is_past = np.arange(K) <= np.arange(queries)[:, None] + K - queries
    inputs = (floats(1, 2, queries, D), *HEADS[1:])
    assert_matches(op, lambda *qkv: attend(*qkv, is_past), inputs, causal=True, window=sys.maxsize)


@pytest.mark.parametrize("reach", [3, -3, 2**31, -(2**40), sys.maxsize - 9, -sys.maxsize - 1])
@pytest.mark.parametrize("test", ["k > q - reach", "k <= q + reach", "q - k < 2 * reach + 1"])
def test_loop_bounds_hold_for_any_param(make, test, reach):
    op = make(f"""
        op: banded
        inputs:
          p: T[Q, K]
          v: T[K, D]
        params:
          reach: int
        outputs:
          y: T[Q, D]
        forward: |
          q = index(Q)
          k = index(K)
          y = sum(where({test}, p, 0) * v, K)
    """)
    names = {"q": torch.arange(Q)[:, None], "k": torch.arange(K), "reach": torch.tensor(reach)}
    keep = eval(test, names)
    assert_matches(op, lambda p, v: (p * keep) @ v, (floats(Q, K), floats(K, D)), reach=reach)


@pytest.mark.parametrize("log_target", [False, True])
def test_a_class_of_probability_zero_adds_no_divergence(target, log_target):
    op, probabilities = load("kl_div", target), torch.tensor([[0.25, 0, 0.75, 0]])
    log_probs = torch.tensor([[0.5, 0.25, 0.25, 0]]).log()
    inputs = (log_probs.numpy(), (probabilities.log() if log_target else probabilities).numpy())
    live = [0, 2]
    expected = torch.nn.functional.kl_div(
        log_probs[:, live], probabilities[:, live], None, None, "sum"
    )
    assert_close(op(*inputs, log_target=log_target), expected[None])
    gradients = op.vjp(inputs, [np.ones(1, np.float32)], log_target=log_target)
    assert_close(gradients[0], -probabilities)
    assert np.isfinite(gradients[1]).all()


@pytest.mark.parametrize("is_real", ["index(K) >= start", "keep"])
def test_left_padding_under_a_causal_mask(make, is_real):
    op = make(f"""
        op: left_padded
        inputs:
          q: T[B, Q, D]
          k: T[B, K, D]
          v: T[B, K, E]
          start: int32[B]
          keep: bool[B, K]
        outputs:
          y: T[B, Q, E]
        forward: |
          is_seen = (index(K) <= index(Q)) & ({is_real})
          y = sum(where(is_seen, tanh(sum(q * k, D)) * v, 0), K)
    """)
    start = np.int32([5, 0])
    keep = np.arange(Q) >= start[:, None]
    is_seen = torch.tensor(np.tri(Q, dtype=bool) & keep[:, None])
    clean = (*(floats(2, Q, D, seed=seed) for seed in range(3)), start, keep)
    dropped = dict.fromkeys(range(3), ~keep[..., None])
    assert_unharmed(op, lambda q, k, v, *_: ((q @ k.mT).tanh() * is_seen) @ v, clean, dropped)


def test_a_key_that_falls_between_the_steps_of_a_band(make):
    band = "(index(K) >= 3 * index(Q)) & (index(K) <= 3 * index(Q) + 1)"
    op = make(product_spec(f"sum(where({band}, p * v, 0), K)"))
    is_kept = np.isin(np.arange(K) - 3 * np.arange(Q)[:, None], (0, 1))
    clean, dropped = (floats(Q, K), floats(K, D), KEEP), {1: ~is_kept.any(0)[:, None]}
    assert_unharmed(op, lambda p, v, _: (p * torch.tensor(is_kept)) @ v, clean, dropped)
