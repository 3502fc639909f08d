"""An operand that each row picks: right for any groups, and on tensor cores in every pass."""

import numpy as np
import pytest
import torch
from against_torch import assert_adds_up, assert_close, assert_matches, floats

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.spec.library import find

slow = pytest.mark.exhaustive

EXPERTS = """
    op: experts
    inputs:
      x: T[M, K]
      w: T[E, N, K]
      expert: int32[M]
    outputs:
      y: T[M, N]
    forward: |
      y = sum(x * take(w, E=expert), K)
"""
BY_HEAD = EXPERTS.replace("[M", "[M, H").replace("[E", "[H, E")
MIXTURE = """
    op: mixture
    inputs:
      x: T[..., K]
      gate: T[E, N, K]
      up: T[E, N, K]
      down: T[E, K, N]
      expert: int64[..., S]
      share: T[..., S]
    outputs:
      y: T[..., K]
    forward: |
      hidden = silu(sum(x * take(gate, E=expert), K)) * sum(x * take(up, E=expert), K)
      y = sum(share * hidden * take(down, E=expert), N, S)
"""
DROPPING = """
    op: dropping
    inputs:
      x: T[K, H, M]
      w: T[K, N, E, H]
      bias: T[E, N]
      expert: int32[M]
    outputs:
      y: T[N, M, H]
    forward: |
      y = tanh(mean(take(w, E=expert, fill=0) * x, K) + take(bias, E=expert))
"""
ROUTED = """
    op: routed
    inputs:
      x: T[M, K]
      w: T[E, N, K]
      score: T[M, E]
    no_grad: [score]
    outputs:
      y: T[M]
    forward: |
      best = take(argsort(score, E), E=-1)
      y = logsumexp(sum(rms_norm(x, N=K) * take(w, E=best), K), N)
"""
MATRICES = """
    op: matrices
    inputs:
      x: T[J, M, K]
      w: T[E, K, N]
      which: int32[J]
    outputs:
      y: T[J, M, N]
    forward: |
      y = sum(x * take(w, E=which), K)
"""


def picks(count, *shape, low=0):
    return np.random.default_rng(shape).integers(low, count, shape).astype(np.int32)


def experts(x, w, expert):
    return torch.einsum("mk,mnk->mn", x, w[expert.long().clamp(-len(w), len(w) - 1)])


@pytest.mark.parametrize(
    "expert",
    [
        [],
        [3],
        [2, -1, 9, 2, -7],
        pytest.param([4] * 257 + [1] * 128 + [0], marks=slow),
        picks(3, 100) * 2,
        pytest.param(picks(5, 2100), marks=slow),
    ],
    ids=["none", "one", "out of range", "lopsided", "empty groups", "many"],
)
def test_any_groups(make, expert):
    expert = np.asarray(expert, np.int32)
    assert_matches(make(EXPERTS), experts, [floats(len(expert), 19), floats(5, 7, 19), expert])


def test_a_few_long_rows_take_one_launch(make, target):
    op, inputs = make(EXPERTS), (floats(3, 300), floats(8, 9, 300), np.int32([7, 0, 7]))
    assert_close(op(*inputs), experts(*(torch.tensor(x) for x in inputs)))
    assert target != "metal" or len(op.launches) == 1


def test_nan_stays_in_its_row_and_its_group(make):
    x, w, expert = floats(40, 5), floats(4, 3, 5), picks(3, 40)
    x[0], w[3] = np.nan, np.nan
    op = make(EXPERTS)
    assert np.isnan(op(x, w, expert)).any(1).tolist() == [True] + [False] * 39
    grad_x, grad_w, _ = op.vjp([x, w, expert], [floats(40, 3)])
    assert np.isfinite(grad_x).all() and not grad_w[3].any()
    assert np.isnan(grad_w).any((1, 2)).tolist() == [at == expert[0] for at in range(4)]


@slow
def test_a_mixture_of_gated_experts(make):
    def reference(x, gate, up, down, expert, share):
        a, b = (torch.einsum("btk,btsnk->btsn", x, w[expert]) for w in (gate, up))
        return torch.einsum("bts,btsn,btskn->btk", share, a * a.sigmoid() * b, down[expert])

    weights = floats(4, 6, 5), floats(4, 6, 5, seed=1), floats(4, 5, 6)
    expert = picks(4, 2, 11, 2).astype(np.int64)
    assert_matches(make(MIXTURE), reference, [floats(2, 11, 5), *weights, expert, floats(2, 11, 2)])


def test_rows_that_pick_nothing(make):
    def reference(x, w, bias, expert):
        own = expert.long().clamp(max=3)
        y = torch.einsum("khm,knmh->nmh", x, w[:, :, own]) * (own == expert.abs())[:, None]
        return (y / 5 + bias[own].T[..., None]).tanh()

    inputs = [floats(5, 2, 30), floats(5, 3, 4, 2), floats(4, 3), picks(6, 30, low=-2)]
    assert_matches(make(DROPPING), reference, inputs)


@slow
def test_reductions_before_and_after(make):
    def reference(x, w, score):
        return experts(torch.rms_norm(x, (5,), eps=1e-6), w, score.argmax(1)).logsumexp(1)

    assert_matches(make(ROUTED), reference, [floats(21, 5), floats(3, 4, 5), floats(21, 3)], [2])


@slow
@pytest.mark.parametrize(("count", "rows"), [(2, 1), (2, 9), (30, 1), (7, 9), (3, 130), (3, 0)])
def test_a_position_for_each_matrix(make, count, rows):
    inputs = [floats(count, rows, 4), floats(3, 4, 6), picks(3, count)]
    assert_matches(make(MATRICES), lambda x, w, which: x @ w[which.long()], inputs)


@slow
def test_a_term_that_is_switched_off_or_has_no_cotangent(make):
    op = make("""
        op: switched
        inputs:
          x: T[M, K]
          w: T[E, N, K]
          other: int32[M]
          expert: int32[S, M] = 0
        sizes: {S: 2}
        outputs:
          y: T[M, N]
          z: T[M, N]
        forward: |
          z = sum(x * take(w, E=other), K)
          y = mean(x, K) + (sum(x * take(w, E=expert), K, S) if given(expert) else 0)
    """)

    def reference(x, w, other, expert):
        routed = 0 if expert is None else sum(experts(x, w, own) for own in expert)
        return (x.mean(1, keepdim=True) + routed).expand(-1, 3), experts(x, w, other)

    inputs = [floats(37, 5), floats(4, 3, 5), picks(4, 37), picks(4, 2, 37)]
    assert_matches(op, reference, inputs)
    assert_adds_up(op, inputs)
    assert_matches(op, reference, [*inputs[:3], None])


@slow
def test_experts_that_feed_a_cycle(make):
    def reference(x, w, expert):
        states = [0]
        for row in experts(x, w, expert):
            states.append((row + states[-1] / 2).tanh())
        return torch.stack(states[1:])

    text = EXPERTS.replace("y = sum(", "y = tanh(previous(y, M) / 2 + sum(").replace("K)", "K))")
    assert_matches(make(text), reference, [floats(11, 4), floats(3, 2, 4), picks(3, 11)])


@slow
def test_experts_for_each_head(make):
    def reference(x, w, expert):
        return torch.stack([experts(x[:, h], w[h], expert[:, h]) for h in range(2)], 1)

    assert_matches(
        make(BY_HEAD), reference, [floats(21, 2, 4), floats(2, 3, 5, 4), picks(3, 21, 2)]
    )


@slow
def test_overwriting_the_rows(write, target):
    text = EXPERTS.replace("y: T[M, N]", "y: T[M, N]\n    overwrites: {y: old}")
    text = text.replace("x: T", "old: T[M, N]\n      x: T").replace("y = ", "y = old + ")
    inputs = floats(20, 3), floats(20, 4), floats(2, 3, 4), picks(2, 20)
    old, *rest = map(torch.tensor, inputs)
    assert_close(load(write(text), target)(*inputs), old + experts(*rest))


@pytest.mark.parametrize(
    "text", [EXPERTS, MIXTURE, DROPPING, ROUTED, MATRICES, BY_HEAD], ids=range(6)
)
def test_weights_meet_only_tiled_products_and_no_atomics(write, text):
    _, (overload, *_) = plans(find(write(text)))
    weights = {"w", "gate", "up", "down"}
    for plan in overload.all:
        for stage in plan.stages:
            nodes = walk(write.value for write in stage.writes)
            touched = {node.name for node in nodes if node.op == "input"}
            touched |= {write.buffer.like for write in stage.writes}
            assert stage.family == "product" or touched.isdisjoint(weights)
        assert not any({"E", "N", "K"} <= {*buffer.dims} for buffer in plan.scratch)
