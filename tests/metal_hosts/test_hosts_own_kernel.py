"""Hand-written kernels through MLX and MPS, whose bindings differ from the emulator's own."""

import numpy as np
import torch
from arrays_calls import drawn
from own_kernels import FLIPPED, NORMED, SCATTER_PROD, normed, scatter_prod


def assert_same(host, found, wanted):
    np.testing.assert_allclose(host.numpy(found), wanted, rtol=2e-5, atol=2e-5)


def test_broadcast_strided_and_tiny_inputs(host, op):
    for x, weight in (drawn(40, 3).T, drawn(40)), (drawn(1, 5), drawn(2, 1, 5)):
        arrays = host.array(x.T).T, host.array(weight)
        value, pull_back = torch.func.vjp(normed, torch.tensor(x), torch.tensor(weight))
        assert_same(host, op(NORMED)(*arrays), value)
        found = host.vjp(lambda *own: (op(NORMED)(*own),), arrays, host.arrays([value.numpy()]))
        for ours, theirs in zip(found, pull_back(value), strict=True):
            assert_same(host, ours, theirs)


def test_an_output_that_starts_as_a_number(host, op):
    x, ids = drawn(20), np.arange(20, dtype=np.int32) % 4
    wanted = scatter_prod(torch.tensor(x), torch.tensor(ids), 3)
    assert_same(host, op(SCATTER_PROD)(*host.arrays([x, ids]), 3), wanted)


def test_overwriting_a_view(host, op):
    whole, step = drawn(6, 9), drawn(5, 6, seed=1)
    moved, count = op(FLIPPED)(host.array(whole)[:, :5], host.array(step).T)
    assert_same(host, moved, whole[:, 4::-1] + step.T)
    assert count.item() == (step > 0).sum()
