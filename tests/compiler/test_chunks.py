"""Losses on a head, whose logits exist a chunk at a time, against PyTorch."""

import numpy as np
import pytest
import torch
from against_torch import assert_matches, floats
from torch.nn import functional

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.schedule import cut_chunks
from nuvecgen.codegen.spec.library import builtin, find

slow = pytest.mark.exhaustive

DISTILLED = """
    op: distilled
    inputs:
      x: T[B, S, D]
      w: T[V, D]
      teacher_x: T[B, S, E]
      teacher_w: T[V, E]
    no_grad: [teacher_x, teacher_w]
    outputs:
      loss: float32[B, S]
    forward: |
      student = log_softmax(sum(x * w, D), V)
      teacher = log_softmax(sum(teacher_x * teacher_w, E), V)
      loss = sum(exp(teacher) * (teacher - student), V)
"""
MEAN_ENTROPY = """
    op: mean_entropy
    inputs:
      w: T[D, V]
      bias: T[V]
      x: T[D, R]
    outputs:
      entropy: T[]
    forward: |
      z = sum(w * x, D) + bias
      entropy = -mean(sum(softmax(z, V) * log_softmax(z, V), V), R)
"""
NORMED = """
    op: normed_head
    inputs:
      x: T[R, D]
      w: T[V, D]
      target: int32[R]
    outputs:
      log_probability: T[R]
      log_total: T[R]
    forward: |
      z = sum(x * rsqrt(mean(x**2, D) + 1e-6) * w, D)
      log_total = logsumexp(z, V)
      log_probability = take(z, V=target) - log_total
"""


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """A call of 1,000 logits then takes three chunks or more, and the last is short."""
    monkeypatch.setattr(cut_chunks, "_MOST_ELEMENTS", 400)
    monkeypatch.setattr(cut_chunks, "_TILE", 4)


def classes(count, *shape):
    return np.random.default_rng(0).integers(0, count, shape)


@pytest.mark.parametrize(
    ("rows", "params"),
    [
        ((3, 9), {}),
        pytest.param((27,), {"label_smoothing": 0.1, "softcap": 3.0, "z_loss": 0.01}, marks=slow),
        pytest.param((1,), {}, marks=slow),
        pytest.param((0,), {}, marks=slow),
    ],
)
def test_linear_cross_entropy(target, rows, params):
    def reference(hidden, weight, labels):
        z, cap = (hidden @ weight.T).reshape(-1, len(weight)), params.get("softcap")
        z, smoothing = cap * (z / cap).tanh() if cap else z, params.get("label_smoothing", 0)
        flat = labels.flatten()
        loss = functional.cross_entropy(z, flat, reduction="none", label_smoothing=smoothing)
        return (loss + (flat >= 0) * params.get("z_loss", 0) * z.logsumexp(-1) ** 2).view(rows)

    labels = classes(41, *rows)
    labels[..., 1::4] = -100
    inputs = floats(*rows, 10), floats(41, 10), labels
    op = load("linear_cross_entropy", target)
    assert_matches(op, reference, inputs, **params)


def test_an_ignored_row_may_hold_nan(target):
    hidden, weight, labels = floats(27, 10), floats(41, 10), classes(41, 27)
    labels[5] = -100
    op, seed = load("linear_cross_entropy", target), [floats(27)]
    expected = op.vjp((hidden, weight, labels), seed)
    hidden[5] = np.nan
    for found, own in zip(op.vjp((hidden, weight, labels), seed)[:2], expected, strict=False):
        np.testing.assert_array_equal(found, own)


@slow
def test_two_sets_of_logits(make):
    def reference(x, w, teacher_x, teacher_w):
        student, teacher = (x @ w.T).log_softmax(-1), (teacher_x @ teacher_w.T).log_softmax(-1)
        return functional.kl_div(student, teacher, reduction="none", log_target=True).sum(-1)

    inputs = floats(2, 13, 6), floats(41, 6), floats(2, 13, 5), floats(41, 5)
    assert_matches(make(DISTILLED), reference, inputs, constant=[2, 3])


@slow
def test_a_mean_over_rows_with_a_bias_and_other_axis_orders(make):
    def reference(w, bias, x):
        return torch.distributions.Categorical(logits=x.T @ w + bias).entropy().mean()

    assert_matches(make(MEAN_ENTROPY), reference, (floats(6, 41), floats(41), floats(6, 27)))


@slow
def test_a_norm_before_the_head_and_two_results(make):
    def reference(x, w, labels):
        z = functional.rms_norm(x, x.shape[-1:], eps=1e-6) @ w.T
        return z.log_softmax(-1).gather(1, labels.long()[:, None])[:, 0], z.logsumexp(-1)

    inputs = floats(27, 6), floats(41, 6), classes(41, 27).astype(np.int32)
    assert_matches(make(NORMED), reference, inputs)


@pytest.mark.parametrize(
    ("text", "count"), [(None, 4), (MEAN_ENTROPY, 4), (NORMED, 4), (DISTILLED, 6)]
)
def test_each_pass_makes_the_logits_once_and_never_holds_them_all(write, text, count):
    own = plans(find(write(text)) if text else builtin("linear_cross_entropy"))[1][0]
    launches = (stage for plan in (own.forward, own.vjp) for stage in plan.stages)
    assert sum(bool(stage.contraction) and not stage.role for stage in launches) == count
    for buffer in (buffer for plan in own.all for buffer in plan.buffers.values()):
        is_large = "V" in buffer.dims and not {"R", "S", "..."}.isdisjoint(buffer.dims)
        assert buffer.chunks or not is_large
