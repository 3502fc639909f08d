"""Plans whose launches are repeated for each chunk, and write one buffer a part at a time."""

import pytest
import torch
from harness.arrays import floats

from nuvecgen.codegen.schedule import cut_chunks, cut_cycles

CELL = """
op: cell
inputs:
  x: T[S, U]
  w: T[U, J]
require: [J == U]
outputs:
  h: T[S, U]
forward: h = tanh(x + sum(w * take(previous(h, S), U=index(J)), J))
"""
HEAD = """
op: head
inputs:
  x: T[R, D]
  w: T[V, D]
outputs:
  y: T[R]
forward: y = logsumexp(sum(x * w, D), V)
"""


def cell(x, w):
    states = [torch.zeros_like(x[0])]
    for step in x:
        states.append((step + w @ states[-1]).tanh())
    return torch.stack(states[1:])


def head(x, w):
    return (x @ w.T).logsumexp(1)


@pytest.mark.parametrize(
    ("spec", "reference", "shapes"),
    [
        pytest.param(CELL, cell, [(5, 3), (3, 3)], id="cell"),
        pytest.param(HEAD, head, [(11, 3), (13, 3)], id="head", marks=pytest.mark.exhaustive),
    ],
)
def test_value_and_gradients(host, op, monkeypatch, spec, reference, shapes):
    monkeypatch.setattr(cut_cycles, "_LEAST_ELEMENTS", 1)
    monkeypatch.setattr(cut_chunks, "_MOST_ELEMENTS", 50)
    monkeypatch.setattr(cut_chunks, "_TILE", 4)
    inputs, function = [floats(*shape) for shape in shapes], op(spec)
    value, pull_back = torch.func.vjp(reference, *map(torch.tensor, inputs))
    seed, arrays = floats(*value.shape, seed=1), host.arrays(inputs)
    gradients = host.vjp(lambda *own: (function(*own),), arrays, host.arrays([seed]))
    found = host.numpys([function(*arrays), *gradients])
    for ours, theirs in zip(found, (value, *pull_back(torch.tensor(seed))), strict=True):
        torch.testing.assert_close(torch.tensor(ours), theirs)
