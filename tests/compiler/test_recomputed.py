"""A value that is computed twice, or read back rounded, still gives the mathematics' gradient."""

import numpy as np
import pytest
import torch
from against_torch import assert_matches, floats

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.run.triton_cpu.approximation import approximate
from nuvecgen.codegen.spec.library import find

Q, K, D = 70, 67, 16
KEEP = torch.tensor([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]]).bool()


def chain(*lines):
    return """
        op: chain
        inputs:
          q: T[H, Q, D]
          k: T[H, K, D]
          v: T[H, K, E]
        params:
          heat: float = 1.5
        outputs:
          out: T[H, Q, E]
        forward: |
          s = sum(q * k, D)
    """ + "".join(f"\n          {line}" for line in lines)


def heads(scale=1):
    keys = floats(1, K, D)
    keys[:, 40] = keys[:, 3]
    return scale * floats(1, Q, D), scale * keys, floats(1, K, 5)


PEAKS = {
    "exp(s - max(s, K))": lambda s: (s - s.amax(-1, True)).exp(),
    "tanh(s / min(s * heat, K))": lambda s: (s / (1.5 * s).amin(-1, True)).tanh(),
    "exp(s - max(s, Q))": lambda s: (s - s.amax(-2, True)).exp(),
    "where(s >= max(s, K), s, 0)": lambda s: s * (s == s.amax(-1, True)),
    "s * (index(K) == argmax(s, K))": lambda s: s * (torch.arange(K) == s.argmax(-1, True)),
}


@pytest.mark.parametrize("weight", PEAKS)
def test_scores_that_are_compared_with_their_maximum(make, weight):
    op = make(chain(f"out = sum({weight} * v, K)"))
    assert_matches(op, lambda q, k, v: PEAKS[weight](q @ k.mT) @ v, heads(0.5))


def stored_scores(path):
    _, (own,) = plans(find(path))
    return [[b for b in plan.buffers.values() if {"Q", "K"} <= {*b.dims}] for plan in own.all]


@pytest.mark.parametrize("weight", PEAKS)
def test_such_scores_are_computed_once(write, weight):
    assert all(stored_scores(write(chain(f"out = sum({weight} * v, K)"))))


SOFTMAXES = {
    "plain": (["w = exp(s - max(s, K))", "out = sum(w * v, K) / sum(w, K)"], 1),
    "heated": (["w = exp((s - max(s, K)) / heat)", "out = sum(w / sum(w, K) * v, K)"], 1 / 1.5),
    "logarithms": (
        ["m = max(s, K)", "out = sum(exp(s - (m + log(sum(exp(s - m), K)))) * v, K)"],
        1,
    ),
    "guarded": (
        [
            "m = max(s, K)",
            "w = exp2(s - where(m == -inf, 0, m))",
            "out = sum(w * v, K) / where(sum(w, K) == 0, 1, sum(w, K))",
        ],
        np.log(2),
    ),
}


@pytest.mark.parametrize("name", SOFTMAXES)
def test_a_shift_that_cancels(make, name):
    lines, scale = SOFTMAXES[name]
    assert_matches(make(chain(*lines)), lambda q, k, v: (scale * q @ k.mT).softmax(-1) @ v, heads())


@pytest.mark.parametrize("name", SOFTMAXES)
def test_a_shift_that_cancels_stores_no_scores(write, name):
    assert not any(stored_scores(write(chain(*SOFTMAXES[name][0]))))


@pytest.mark.parametrize(
    ("total", "reference"),
    [
        ("sum(w, K) + 0.5", lambda s, w: w.sum(-1, True) + 0.5),
        ("sum(w * w, K)", lambda s, w: (w * w).sum(-1, True)),
        ("sum(exp((s - max(s, K)) * heat), K)", lambda s, w: (w**1.5).sum(-1, True)),
        ("sum(exp(s - max(s, Q)), K)", lambda s, w: (s - s.amax(-2, True)).exp().sum(-1, True)),
    ],
)
def test_a_shift_that_does_not_cancel(make, total, reference):
    def expected(q, k, v):
        s = q @ k.mT
        w = (s - s.amax(-1, True)).exp()
        return w @ v / reference(s, w)

    op = make(chain("w = exp(s - max(s, K))", f"out = sum(w * v, K) / ({total})"))
    assert_matches(op, expected, heads(0.5))


RULES = {
    "max(p, N)": ("where(p == y, grad_y, 0)", lambda p: p.amax(-1)),
    "min(p, N)": ("where(p > y, 0, grad_y)", lambda p: p.amin(-1)),
    "logsumexp(p, N)": ("exp(p - y) * grad_y", lambda p: p.logsumexp(-1)),
    "tanh(sum(p, N) / 500)": ("(1 - y * y) * grad_y / 500", lambda p: (p.sum(-1) / 500).tanh()),
}


@pytest.mark.parametrize("formula", RULES)
def test_a_rule_that_names_a_rounded_output(make, formula):
    rule, reference = RULES[formula]
    op = make(f"""
        op: ruled
        inputs:
          x: T[M, N]
          w: T[M, N]
        outputs:
          y: T[M]
        forward: |
          p = x * w
          y = {formula}
        vjp: |
          grad_x = {rule} * w
          grad_w = {rule} * x
    """)
    x, w = np.float16([[30.3, 30.7, 30.2]]), np.float16([[20.9, 20.66, 21]])
    wide = torch.tensor(x).double().requires_grad_()
    (expected,) = torch.autograd.grad(reference(wide * torch.tensor(w)), wide)
    found = op.vjp((x, w), [np.ones(1, np.float16)])[0]
    np.testing.assert_allclose(found, expected, rtol=2e-3)


def test_a_maximum_of_a_formula_that_has_a_stable_form(make):
    op = make("""
        op: softest
        inputs:
          x: T[M, N]
        outputs:
          y: T[M]
        forward: y = max(log(1 + exp(x)), N)
    """)
    assert_matches(op, lambda x: torch.nn.functional.softplus(x).amax(-1), [floats(50, 3)])


@pytest.mark.triton
@pytest.mark.parametrize("score", ["x * scale", "x * scale + 1", "-(scale * x)"])
def test_no_product_is_fused_into_its_distance_from_its_maximum(write, score):
    spec = f"""
        op: tempered
        inputs:
          x: T[M, N]
        params:
          scale: float = 0.3
        outputs:
          y: T[M, N]
        forward: y = softmax({score}, N)
    """
    x = 1e12 * floats(20, 9)
    with approximate():
        found = load(write(spec), "triton")(x)
    expected = eval(score, {"x": torch.tensor(x).double(), "scale": 0.3}).softmax(-1)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_attention_with_huge_scores(target, dtype):
    inputs = [(3e4 * np.tanh(x)).astype(dtype) for x in (floats(1, 1, Q, 32), floats(1, 1, K, 32))]
    inputs.append(floats(1, 1, K, 32, seed=1).astype(dtype))
    wide = [torch.tensor(x).double().requires_grad_() for x in inputs]
    expected = torch.nn.functional.scaled_dot_product_attention(*wide)
    op = load("scaled_dot_product_attention", target)
    np.testing.assert_allclose(op(*inputs), expected.detach(), atol=1e-3)
    gradients = op.vjp(inputs, [np.ones(expected.shape, dtype)])
    assert all(np.isfinite(gradient).all() for gradient in gradients[:3])
    np.testing.assert_allclose(
        gradients[2], torch.autograd.grad(expected.sum(), wide[2])[0], rtol=1e-3
    )


@pytest.mark.parametrize(
    ("term", "x", "w", "expected"),
    [
        ("x**2 * w", 300, 0.001, 360),
        ("w * exp(x)", 12, 0.001, 4 * np.exp(12) / 1000),
        ("x * x * w", 2.0**-13, 2.0**15, 2.0**-9),
        ("sigmoid(x) * w", -18, 1e4, 4e4 / (1 + np.exp(18))),
        ("x * (1 / w)", 2.0**-10, 2.0**-20, 2.0**12),
    ],
)
def test_a_computed_operand_may_leave_the_range_of_float16(make, term, x, w, expected):
    op = make(f"""
        op: ranged
        inputs:
          x: T[M, K]
          w: T[N, K]
        outputs:
          y: T[M, N]
        forward: y = sum({term}, K)
    """)
    found = op(np.full((3, 4), x, np.float16), np.full((3, 4), w, np.float16))
    np.testing.assert_allclose(found, expected, rtol=2e-3)


@pytest.mark.parametrize(
    ("result", "reference"),
    [
        ("m + log(where(t == 0, 1, t))", lambda m, e, t: m + t.where(t != 0, 1).log() + 0 * e),
        ("e / where(t > 0, t, 1)", lambda m, e, t: e / t.where(t > 0, 1)),
        ("where(keep, e, 0) / where(t > 0, 1, t + 1)", lambda m, e, t: e * KEEP),
    ],
)
def test_a_shift_that_cancels_only_in_rows_that_keep_something(make, result, reference):
    op = make(f"""
        op: guarded
        inputs:
          x: T[M, N]
          keep: bool[M, N]
        outputs:
          y: T[M, N]
        forward: |
          m = max(x, N)
          e = exp(x - m)
          t = sum(where(keep, e, 0), N)
          y = {result}
    """)

    def expected(x, keep):
        m = x.amax(-1, True)
        return reference(m, (x - m).exp(), ((x - m).exp() * keep).sum(-1, True))

    assert_matches(op, expected, (floats(3, 4), KEEP.numpy()))


def test_a_rule_whose_output_underflows(make):
    op = make("""
        op: tiny_product
        inputs:
          x: T[M, N]
        outputs:
          y: T[M]
        forward: y = prod(x, N)
        vjp: grad_x = grad_y * y / x
    """)
    x = np.float16([[1e-4, 2e-4]])
    np.testing.assert_allclose(op.vjp([x], [np.ones(1, np.float16)])[0], x[:, ::-1], rtol=2e-3)
