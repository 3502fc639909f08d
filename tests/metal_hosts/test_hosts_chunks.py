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


def test_mlx_copies_no_more_for_more_chunks(copied, monkeypatch):
    import mlx.core as mx
    from hosts_mlx import traced

    monkeypatch.setattr(cut_cycles, "_LEAST_ELEMENTS", 1)
    names, real = [], mx.fast.metal_kernel

    def metal_kernel(**definition):
        kernel = real(**definition)
        return lambda **options: names.append(definition["name"]) or kernel(**options)

    monkeypatch.setattr(mx.fast, "metal_kernel", metal_kernel)
    module, counts = copied(CELL), []
    for steps in 16, 64:
        names.clear()
        x, w = mx.ones((steps, 3)), mx.ones((3, 3))
        traced(lambda x, w: module.cell_vjp((x, w), (x,)), x, w)
        counts.append((len(names), names.count("nuvecgen_copy")))
    assert counts[0][0] < counts[1][0]
    assert counts[0][1] == counts[1][1]
