"""Linear attention in chunks, against a plain loop: across chunks, and at hostile decays."""

import numpy as np
import pytest
import torch
from against_torch import assert_adds_up, assert_close, assert_matches, floats

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.spec.library import find

slow = pytest.mark.exhaustive

GATED = """
    op: gated
    inputs:
      q: T[B, L, H, K]
      k: T[B, L, H, K]
      v: T[B, L, H, V]
      g: T[B, L, H]
    outputs:
      o: T[B, L, H, V]
    forward: |
      state = recurrence(exp(g), k * v, L)
      o = sum(q * state, K)
"""
SUMMED = GATED.replace("recurrence(exp(g), k * v, L)", "cumsum(k * v, L)").replace(
    "sum(q * state, K)", "where(index(L) < 60, sum(q * state, K), 0)"
)
RESUMED = """
    op: resumed
    inputs:
      q: T[B, L, H, K]
      k: T[B, L, H, K]
      v: T[B, L, H, V]
      a: T[B, L, H]
      start: float32[B, H, K, V] = 0
    outputs:
      o: T[B, L, H, V]
      last: float32[B, H, K, V]
    forward: |
      state = {state}
      o = sum(state * q / sqrt(K), K)
      last = take(state, L=-1)
"""
SPELLINGS = {
    "previous": "v * k + previous(state, L, initial=start) * a",
    "recurrence": "recurrence(a, k * v, L, initial=start)",
}
SHARED = """
    op: shared
    inputs:
      x: T[H, P, L]
      dt: T[H, L]
      rate: T[H]
      b: T[L, N]
      c: T[L, N]
    params:
      reverse: bool = False
    outputs:
      y: T[H, P, L]
    forward: |
      step = softplus(dt)
      h = recurrence(exp(-step * rate**2), step * b * x, L, reverse=reverse)
      y = rms_norm(sum(h * c, N) + x, N=P)
"""
RETENTION = """
    op: retention
    inputs:
      q: T[..., L, G, K]
      k: T[..., L, K]
      v: T[..., L, V]
    outputs:
      o: T[..., L, G, V]
    forward: |
      o = sum(silu(q) * recurrence(0.9, softmax(k, K) * v, L), K)
"""


def resumed(state):
    return RESUMED.format(state=state)


def loop(q, k, v, a, state=None):
    if state is None:
        state = k.new_zeros(k.shape[0], *k.shape[2:], v.shape[-1])
    outputs = [v[:, :0]]
    for t in range(q.shape[1]):
        state = a[:, t, :, None, None] * state + k[:, t, :, :, None] * v[:, t, :, None]
        outputs.append(torch.einsum("bhk,bhkv->bhv", q[:, t], state)[:, None])
    return torch.cat(outputs, 1), state


def gated(q, k, v, g):
    return loop(q, k, v, g.exp())[0]


def tensors(length, batch=1, heads=2):
    q, k = (floats(batch, length, heads, 3, seed=seed) for seed in (0, 1))
    return [q, k, floats(batch, length, heads, 5), -np.abs(floats(batch, length, heads)) / 9]


@pytest.mark.parametrize("length", [1, 70, *(pytest.param(n, marks=slow) for n in (16, 64, 193))])
def test_lengths_across_chunks(make, length):
    assert_matches(make(GATED), gated, tensors(length, heads=1))


def test_no_steps(make):
    op, inputs = make(GATED), tensors(0)
    assert op(*inputs).shape == (1, 0, 2, 5)
    assert op.vjp(inputs, [floats(1, 0, 2, 5)])[3].shape == (1, 0, 2)


@slow
def test_the_first_decay_is_unused(make):
    inputs = tensors(5)
    expected = gated(*map(torch.tensor, inputs))
    inputs[3][:, 0] = np.nan
    assert_close(make(GATED)(*inputs), expected)


def test_decays_that_underflow_or_reset(make):
    *inputs, g = tensors(70, heads=1)
    g[:, 5:20], g[:, 30], g[:, 40], g[:, 64] = -30, -np.inf, -1e30, -np.inf
    assert_matches(make(GATED), gated, [*inputs, g])


@pytest.mark.parametrize("spelling", ["previous", pytest.param("recurrence", marks=slow)])
@pytest.mark.parametrize("length", [pytest.param(1, marks=slow), 67])
def test_a_first_and_a_last_state_with_decays_of_any_sign(make, spelling, length):
    def reference(q, k, v, a, start):
        return loop(q / 3**0.5, k, v, a, start)

    *inputs, g = tensors(length, heads=1)
    a = np.sign(floats(*g.shape)) * np.exp(g / 4)
    a[:, 9:10] = 0
    op = make(resumed(SPELLINGS[spelling]))
    assert_matches(op, reference, [*inputs, a, floats(1, 1, 3, 5)])
    assert_close(op(*inputs, a)[1], reference(*map(torch.tensor, (*inputs, a)), None)[1])


@slow
def test_one_seed_at_a_time(make):
    *inputs, g = tensors(67, heads=1)
    assert_adds_up(make(resumed(SPELLINGS["recurrence"])), [*inputs, np.exp(g), floats(1, 1, 3, 5)])


@slow
def test_a_plain_running_sum_whose_dropped_queries_hold_nan(make):
    def reference(q, k, v, g):
        return loop(q.nan_to_num(), k, v, 1 + 0 * g)[0] * (torch.arange(70) < 60)[:, None, None]

    q, *rest = tensors(70, heads=1)
    q[:, 60:] = np.nan
    assert_matches(make(SUMMED), reference, [q, *rest], constant=[3])


@slow
@pytest.mark.parametrize("reverse", [False, True])
def test_keys_that_heads_share(make, reverse):
    def reference(x, dt, rate, b, c):
        step, h, ys = torch.nn.functional.softplus(dt), 0, {}
        for t in sorted(range(len(b)), reverse=reverse):
            gain = (step[:, t, None] * x[..., t])[..., None] * b[t]
            h = (-step[:, t] * rate**2).exp()[:, None, None] * h + gain
            ys[t] = torch.rms_norm(h @ c[t] + x[..., t], (3,), eps=1e-6)
        return torch.stack([ys[t] for t in range(len(b))], -1)

    inputs = [floats(2, 3, 75), floats(2, 75), floats(2) / 4, floats(75, 4), floats(75, 4, seed=1)]
    assert_matches(make(SHARED), reference, inputs, reverse=reverse)


@slow
def test_a_constant_decay_and_queries_that_share_a_state(make):
    def reference(q, k, v):
        gaps = torch.arange(66)[:, None] - torch.arange(66)
        decay = (0.9 ** gaps.double()).tril()
        return torch.einsum("bigk,bjk,ij,bjv->bigv", q * q.sigmoid(), k.softmax(-1), decay, v)

    inputs = [floats(2, 66, 2, 3), floats(2, 66, 3), floats(2, 66, 4)]
    assert_matches(make(RETENTION), reference, inputs)


@pytest.mark.parametrize(
    "text", [GATED, SUMMED, SHARED, RETENTION, *map(resumed, SPELLINGS.values())], ids=range(6)
)
def test_no_pass_takes_a_long_sequence_a_step_at_a_time(write, text):
    _, (overload, *_) = plans(find(write(text)))
    for plan in overload.all:
        stepping = (stage for stage in plan.stages if stage.steps or stage.chunks)
        assert all("short" in {node.name for node in walk([own.when])} for own in stepping)
        assert sum(stage.family == "product" for stage in plan.stages) >= 3


@slow
@pytest.mark.triton
def test_second_derivatives(write):
    inputs, direction = tensors(66, heads=1), floats(1, 66, 1, 5, seed=3)
    op = load(write(GATED), "triton", order=2).module.gated

    def curvature(function, dtype):
        leaves = [torch.tensor(x, dtype=dtype, requires_grad=True) for x in inputs]
        loss = (function(*leaves) * torch.tensor(direction)).sum()
        slopes = torch.autograd.grad(loss, leaves, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), leaves)

    for found, expected in zip(
        curvature(op, torch.float32), curvature(gated, torch.float64), strict=True
    ):
        assert_close(found.numpy(), expected)
