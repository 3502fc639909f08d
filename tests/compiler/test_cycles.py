"""`previous`, and recurrences that feed a reduction, against plain PyTorch loops in float64."""

from pathlib import Path

import numpy as np
import pytest
import torch
from against_torch import assert_close, assert_matches, floats
from torch.nn import functional

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import generate, plans
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.schedule import cut_cycles, phases
from nuvecgen.codegen.spec.library import find

SPECS = Path(__file__).resolve().parents[2] / "benchmarks" / "specs" / "large"
slow = pytest.mark.exhaustive
# Eleven steps make four segments, of which the last is short.
LENGTHS = [11, *(pytest.param(length, marks=slow) for length in (1, 9))]

CELL = """
    op: cell
    inputs:
      x: T[B, S, G*U]
      w: T[G*U, J]
      first: T[B, U] = 0
    sizes: {G: 4, J: U}
    outputs:
      h: T[B, S, U]
    forward: |
      gates = x + sum(w * take(previous(h, S, initial=first), U=index(J)), J)
      kept = sigmoid(take(gates, G=1)) * previous(cell, S)
      cell = kept + sigmoid(take(gates, G=0)) * tanh(take(gates, G=2))
      h = sigmoid(take(gates, G=3)) * tanh(cell)
"""
PATHS = """
    op: paths
    inputs:
      emission: T[B, S, U]
      transition: T[U, J]
      length: int32[B]
    require: [J == U]
    outputs:
      log_total: T[B]
    forward: |
      moved = logsumexp(take(previous(alpha, S), U=index(J)) + transition, J)
      alpha = emission + where(index(S) == 0, 0, moved)
      log_total = logsumexp(take(alpha, S=length - 1), U)
"""
ALIGNED = """
    op: aligned
    inputs:
      score: T[S, U, B]
    outputs:
      alpha: T[S, U, B]
    forward: |
      stays = previous(alpha, S)
      alpha = score + logaddexp(stays, take(stays, U=index(U) - 1, fill=-inf))
"""
GATED_UNIT = """
    op: gated_unit
    inputs:
      x: T[S, U]
      reset_weight: T[J, U]
      weight: T[U, J]
    require: [J == U]
    outputs:
      h: T[S, U]
    forward: |
      before = previous(h, S, reverse=True)
      reset = sigmoid(x + sum(take(before, U=index(J)) * reset_weight, J))
      h = layer_norm(before + tanh(x + sum(take(reset * before, U=index(J)) * weight, J)), N=U)
"""
LAGGED = """
    op: lagged
    inputs:
      x: T[S, ...]
      a: T[...]
    params:
      backward: bool = False
    outputs:
      y: T[S, ...]
      total: T[...]
    forward: |
      last = previous(y, S, initial=a, reverse=backward)
      y = tanh(x + a * last - previous(last, S, reverse=backward, initial=1) / 2)
      total = sum(y * y, S)
"""
NORMED = """
    op: normed
    inputs:
      x: T[B, S, N]
      rate: T[B]
    outputs:
      y: T[B, S]
    forward: |
      mixed = previous(h, S) * previous(size, S, initial=1) * rate + x
      size = rsqrt(mean(mixed**2, N) + 1)
      h = softmax(mixed, N) + mixed / 2
      y = max(h, N) * size
"""
BOTH_WAYS = """
    op: both_ways
    inputs:
      x: T[B, S, N]
    outputs:
      y: T[B, S, N]
    forward: |
      ahead = sin(x + previous(ahead, S))
      scaled = ahead / sqrt(sum(ahead**2, S) + 1)
      behind = cos(scaled - previous(behind, S, reverse=True))
      y = cumsum(behind * ahead, S)
"""
PADDED = """
    op: padded
    inputs:
      x: T[B, S, N]
      length: int32[B]
    outputs:
      y: T[B, S]
    forward: |
      h = tanh(x * previous(h, S, initial=1) + mean(previous(h, S), N))
      y = where(index(S) < length, sum(h * x, N), 0)
"""
SPIKES = """
    op: spikes
    inputs:
      x: T[S, N]
    outputs:
      potential: T[S, N]
      count: int64[S, N]
    forward: |
      has_fired = previous(fires, S, initial=False)
      potential = where(has_fired, 0, previous(potential, S) * 0.9) + x
      fires = potential > 1
      count = previous(count, S) + fires
"""
ROTATING = """
    op: rotating
    inputs:
      u: T[D, L]
      angle: T[D, N]
      c: T[N]
    outputs:
      y: T[D, L]
    forward: |
      h = recurrence(0.9 * exp(complex(0, angle)), u, L, reverse=True)
      y = sum(real(h) * c, N)
"""


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(cut_cycles, "_LEAST_ELEMENTS", 1)


@pytest.fixture(params=["one launch", pytest.param("a launch for each step", marks=slow)])
def at_either_size(request, monkeypatch):
    if request.param != "one launch":
        monkeypatch.setattr(phases, "_MOST_TERMS", 1)


def unrolled(step, state, *sequences, axis=1, reverse=False):
    """Each step's result, stacked, and the last state."""
    order = range(sequences[0].shape[axis])
    results = {}
    for at in reversed(order) if reverse else order:
        state, results[at] = step(state, *(x.select(axis, at) for x in sequences))
    return torch.stack([results[at] for at in order], axis), state


def delta_rule(q, k, v, gate, beta, start=0):
    def step(state, q, k, v, gate, beta):
        state = gate[..., None, None] * state + torch.zeros(*v.shape, k.shape[-1])
        error = v - torch.einsum("bhvk,bhk->bhv", state, k)
        state = state + torch.einsum("bh,bhv,bhk->bhvk", beta, error, k)
        return state, torch.einsum("bhvk,bhk->bhv", state, q)

    return unrolled(step, start, q, k, v, gate, beta)


def delta_inputs(length, width=5):
    q, k = (floats(2, length, 2, width, seed=n) / width**0.5 for n in range(2))
    gate, beta = (abs(floats(2, length, 2, seed=n)).clip(max=1) for n in range(2))
    return q, k, floats(2, length, 2, 3), gate, beta, floats(2, 2, 3, width)


@pytest.mark.parametrize("length", LENGTHS)
def test_the_delta_rule(target, length):
    assert_matches(load(SPECS / "delta_rule.yaml", target), delta_rule, delta_inputs(length))


@slow
def test_the_delta_rule_with_no_start_and_one_cotangent(target):
    inputs, op = delta_inputs(11)[:5], load(SPECS / "delta_rule.yaml", target)
    tensors = [torch.tensor(x).double() for x in inputs]
    outputs, pull_back = torch.func.vjp(delta_rule, *tensors)
    for at, output in enumerate(outputs):
        seeds = [floats(*output.shape) if own is output else None for own in outputs]
        zeros = [torch.zeros_like(own) for own in outputs]
        zeros[at] += torch.tensor(seeds[at])
        for found, expected in zip(op.vjp(inputs, seeds), pull_back(tuple(zeros)), strict=False):
            assert_close(found, expected)


@slow
def test_a_state_too_wide_for_registers(target):
    inputs = [x[:1, :, :1] for x in delta_inputs(5, width=8200)[:5]]
    inputs.append(floats(1, 1, 3, 8200))
    assert_matches(load(SPECS / "delta_rule.yaml", target), delta_rule, inputs)


@pytest.mark.parametrize("length", LENGTHS)
def test_a_selective_scan(target, length):
    def reference(u, dt, a, b, c, skip, z):
        def step(h, u, dt, b, c):
            h = (dt[..., None] * a).exp() * h + (dt * u)[..., None] * b[:, None]
            return h, torch.einsum("bdn,bn->bd", h, c)

        y, _ = unrolled(step, 0, u, functional.softplus(dt), b, c, axis=2)
        return (y + skip[:, None] * u) * functional.silu(z)

    u, dt, z = (floats(2, 5, length, seed=n) for n in range(3))
    b, c = (floats(2, 3, length, seed=n) for n in range(2))
    inputs = u, dt, -abs(floats(5, 3)), b, c, floats(5), z
    assert_matches(load(SPECS / "state_space.yaml", target), reference, inputs)


def linear_attention(q, k, v, g):
    def step(state, q, k, v, g):
        state = g.exp()[..., None, None] * state + k[..., None] * v[..., None, :]
        return state, torch.einsum("bhk,bhkv->bhv", q, state)

    return unrolled(step, 0, q, k, v, g)[0]


@slow
@pytest.mark.parametrize("length", [1, 11, 150])
def test_linear_attention_with_decays_that_underflow(target, length):
    q, k, v, g, *_ = delta_inputs(length)
    g = -g
    g[0, 3::5] = -200
    g[1, 4::70] = -np.inf
    assert_matches(
        load(SPECS / "gated_linear_attention.yaml", target), linear_attention, (q, k, v, g)
    )


@slow
def test_no_steps_at_all(target):
    inputs, op = delta_inputs(0)[:4], load(SPECS / "gated_linear_attention.yaml", target)
    assert op(*inputs).shape == (2, 0, 2, 3)
    assert [x.shape for x in op.vjp(inputs, [op(*inputs)])] == [x.shape for x in inputs]


@pytest.mark.parametrize("length", LENGTHS)
def test_a_cell_with_a_weight_matrix(make, length, at_either_size):
    def reference(x, w, first):
        def step(state, x):
            i, f, g, o = (x + state[0] @ w.T).chunk(4, -1)
            cell = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
            return (h := o.sigmoid() * cell.tanh(), cell), h

        return unrolled(step, (first, 0), x)[0]

    assert_matches(make(CELL), reference, (floats(3, length, 20), floats(20, 5) / 2, floats(3, 5)))


@slow
def test_a_dynamic_program(make, at_either_size):
    def reference(emission, transition, length):
        def step(alpha, x):
            alpha = x if alpha is None else x + (alpha[:, None] + transition).logsumexp(-1)
            return alpha, alpha

        alphas, _ = unrolled(step, None, emission)
        return alphas[torch.arange(3), length.long() - 1].logsumexp(-1)

    assert_matches(make(PATHS), reference, (floats(3, 11, 4), floats(4, 4), np.int32([11, 1, 6])))


@slow
@pytest.mark.parametrize("width", [5, 1100])
def test_a_step_that_reads_its_neighbour(make, width):
    def reference(score):
        def step(alpha, x):
            alpha = x + torch.cat([alpha[:1], torch.logaddexp(alpha[1:], alpha[:-1])])
            return alpha, alpha

        return unrolled(step, torch.zeros(width, 2), score, axis=0)[0]

    assert_matches(make(ALIGNED), reference, [floats(7, width, 2)])


@slow
@pytest.mark.parametrize("width", [6, 150])
def test_a_step_with_one_product_after_another(make, width):
    def reference(x, reset_weight, weight):
        def step(h, x):
            reset = (x + h @ reset_weight).sigmoid()
            h = functional.layer_norm(h + (x + weight @ (reset * h)).tanh(), (width,))
            return h, h

        return unrolled(step, torch.zeros(width).double(), x, axis=0, reverse=True)[0]

    weights = (floats(width, width, seed=seed) / width for seed in (0, 1))
    assert_matches(make(GATED_UNIT), reference, [floats(5, width), *weights])


def test_a_small_cell_takes_no_launch_for_each_step(write, monkeypatch):
    monkeypatch.setattr(cut_cycles, "_LEAST_ELEMENTS", 2**22)
    op = load(write(PATHS), "metal")

    def launches(length):
        op(floats(2, length, 4), floats(4, 4), np.int32([length, 1]))
        return len(op.launches)

    assert launches(40) == launches(2)


@slow
@pytest.mark.parametrize("backward", [False, True])
def test_two_steps_back_in_either_direction(make, backward):
    def reference(x, a):
        def step(state, x):
            y = (x + a * state[0] - state[1] / 2).tanh()
            return (y, state[0]), y

        y, _ = unrolled(step, (a, 1), x, axis=0, reverse=backward)
        return y, (y * y).sum(0)

    assert_matches(make(LAGGED), reference, (floats(11, 2, 3), floats(2, 3) / 2), backward=backward)


@slow
@pytest.mark.parametrize("width", [7, 8200])
def test_states_of_two_shapes_with_reductions_that_wait_for_each_other(make, width):
    def reference(x, rate):
        def step(state, x):
            mixed = state[0] * state[1] * rate[:, None] + x
            size = (mixed.square().mean(-1, keepdim=True) + 1).rsqrt()
            h = mixed.softmax(-1) + mixed / 2
            return (h, size), h.amax(-1) * size[:, 0]

        return unrolled(step, (0, 1), x)[0]

    assert_matches(make(NORMED), reference, (floats(2, 5, width), floats(2)))


@slow
def test_cycles_in_both_directions_with_work_along_the_steps_between(make):
    def reference(x):
        ahead, _ = unrolled(lambda h, x: ((x + h).sin(),) * 2, 0, x)
        scaled = ahead / (ahead.square().sum(1, keepdim=True) + 1).sqrt()
        behind, _ = unrolled(lambda h, x: ((x - h).cos(),) * 2, 0, scaled, reverse=True)
        return (behind * ahead).cumsum(1)

    assert_matches(make(BOTH_WAYS), reference, (floats(2, 11, 3),))


@slow
def test_complex_states(make):
    def reference(u, angle, c):
        def step(h, u):
            h = torch.polar(torch.full_like(angle, 0.9), angle) * h + u[:, None]
            return h, h.real @ c

        return unrolled(step, 0, u, reverse=True)[0]

    assert_matches(make(ROTATING), reference, (floats(2, 11), floats(2, 3), floats(3)))


@slow
def test_states_that_are_no_floats(make):
    def step(state, x):
        potential = torch.where(state[0] > 1, 0, state[0] * 0.9) + x
        return (potential, count := state[1] + (potential > 1)), torch.stack([potential, count])

    x = floats(11, 6) + 0.5
    expected, _ = unrolled(step, (torch.zeros(6).double(), 0), torch.tensor(x).double(), axis=0)
    for found, own in zip(make(SPIKES)(x), expected.unbind(1), strict=True):
        assert_close(found, own)


def test_steps_that_a_where_drops_may_hold_nan(make):
    x, lengths, op = floats(2, 11, 3), np.int32([11, 4]), make(PADDED)
    seed = [floats(2, 11)]
    expected = op(x, lengths), op.vjp((x, lengths), seed)[0]
    x[1, 4:] = np.nan
    for found, own in zip((op(x, lengths), op.vjp((x, lengths), seed)[0]), expected, strict=True):
        np.testing.assert_array_equal(found, own)


@slow
@pytest.mark.parametrize("text", [CELL, PATHS, LAGGED, (SPECS / "delta_rule.yaml").read_text()])
def test_the_derivative_file_is_a_spec_whose_rules_pass_the_check(write, text):
    spec = find(write(text))
    written = generate(spec, targets=["metal"])[f"derivatives/{spec.name}.yaml"]
    assert "previous(" in written.partition("\nvjp:")[2]
    path = write(text)
    path.write_text(written)
    assert plans(find(path))


@pytest.mark.parametrize("name", ["delta_rule", "state_space", "gated_linear_attention"])
def test_no_buffer_holds_a_state_for_every_step(name):
    signature, (own, *_) = plans(find(SPECS / f"{name}.yaml"))
    tensors = [{*tensor.dims} for tensor in (*signature.inputs, *signature.outputs)]
    for buffer in (buffer for plan in own.all for buffer in plan.buffers.values()):
        is_for_every_step = not {"S", "L"}.isdisjoint(buffer.dims) and not buffer.chunks
        assert not is_for_every_step or any({*buffer.dims} <= dims for dims in tensors)


BAD = """
    op: bad
    inputs:
      x: T[S, N]
    outputs:
      y: T[S, N]
    forward: |
      a = {}
      y = tanh(a + x)
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y * 2", r"cycle `y` -> `a` -> `y` needs a step between: write `previous\(y, N\)`"),
        ("sum(previous(y, S), S)", "cycle .*`y`.* reduces along `S`"),
        ("cumsum(previous(y, S), S)", "cycle .*`a` -> `y` -> `a` scans along `S`"),
        ("take(previous(y, S), S=index(S) // 2)", "cycle .* takes along `S`"),
        ("previous(y, S) + previous(y, S, reverse=True)", "cycle .* runs both ways along `S`"),
        ("previous(y, S) + previous(y, N)", "cycle .* runs along two dimensions"),
        ("previous(y + 1, S)", "Give this value a name"),
        ("previous(z, S)", "`z` is not defined"),
        ("previous(y, S, initial=x)", "initial value cannot have `S`"),
    ],
)
def test_a_bad_cycle_is_shown(write, line, message):
    with pytest.raises(SpecError, match=message):
        plans(find(write(BAD.format(line))))
