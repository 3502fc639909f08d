"""A written rule may scan its gradients or tangents with any combiner that is linear in them."""

import pytest
import torch
from against_torch import assert_matches, floats

from nuvecgen.codegen import load
from nuvecgen.codegen.errors import SpecError


def ruled(forward, rule, output="T[B, N]"):
    inputs = "inputs: {x: 'T[B, N]', a: 'T[B, N]'}\nno_grad: [a]"
    return f"op: ruled\n{inputs}\noutputs: {{y: '{output}'}}\nforward: y = {forward}\n{rule}"


def decayed(x, a):
    states = [x[:, 0]]
    for step in range(1, x.shape[1]):
        states.append(a[:, step] * states[-1] + x[:, step])
    return torch.stack(states, 1)


AFFINE = "lambda p, g, q, h: (p * q, q * g + h), identity=(1, 0)"
RULES = {
    "add": (
        ruled("cumsum(x, N)", "vjp: grad_x = scan(grad_y, N, add, identity=0, reverse=True)"),
        lambda x, a: x.cumsum(1),
    ),
    "exclusive lambda": (
        ruled(
            "cumsum(x * a, N) - x * a",
            "jvp: |\n  tangent_y = scan(tangent_x * a, N, lambda p, q: q + p, identity=0, "
            "inclusive=False)",
        ),
        lambda x, a: (x * a).cumsum(1) - x * a,
    ),
    "reduce": (
        ruled("sum(x, N)", "jvp: tangent_y = reduce(tangent_x, N, add, identity=0)", "T[B]"),
        lambda x, a: x.sum(1),
    ),
    "callee": (
        ruled("cumsum(x, N)", "vjp: grad_x = cumsum(grad_y, N, reverse=True)"),
        lambda x, a: x.cumsum(1),
    ),
    "pair": (
        ruled("recurrence(a, x, N)", f"jvp: |\n  tangent_y = scan((a, tangent_x), N, {AFFINE})[1]"),
        decayed,
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_against_torch(make, name):
    text, reference = RULES[name]
    assert_matches(make(text), reference, (floats(3, 21), floats(3, 21, seed=1)), constant=[1])


@pytest.mark.parametrize("join", ["maximum, identity=-inf", "add, identity=1"])
def test_another_combiner_is_not_linear(write, join):
    with pytest.raises(SpecError, match="must be linear"):
        load(write(ruled("cumsum(x, N)", f"vjp: grad_x = scan(grad_y, N, {join})")), "numpy")
