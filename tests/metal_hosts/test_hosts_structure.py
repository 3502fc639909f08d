"""Ops whose plans have views, repeated launches or scatters, under each framework's transforms."""

import numpy as np
import pytest
import torch
from harness.bounds import assert_close

IDS = np.int64([[2, 0, 2], [1, 1, 3]])


def updated(x):
    return torch.cat([x[:, :1], x[:, :2], x[:, 3:]], 1)


# The op, its arguments after `x`, the shape of `x`, and the same in PyTorch.
CASES = {
    "transpose": (lambda h, x: [(1, 0)], (2, 4), lambda x: x.T),
    "slice": (lambda h, x: [(1, 0), (1, 2), (1, 2)], (2, 4), lambda x: x[1:, ::2]),
    "reshape": (lambda h, x: [(-1,)], (2, 4), lambda x: x.reshape(-1)),
    "broadcast_in_dim": (lambda h, x: [(3, 2), (1,)], (2,), lambda x: x.expand(3, 2)),
    "tril": (lambda h, x: [0, (0, 1)], (3, 4), torch.tril),
    "cumsum": (lambda h, x: [0], (3, 4), lambda x: x.cumsum(0)),
    "sort": (lambda h, x: [], (9000,), lambda x: x.sort().values),
    "slice_update": (lambda h, x: [x[:, :2], (0, 1), (1, 1)], (2, 4), updated),
    "take_along_axis": (
        lambda h, x: [h.array(IDS), 1],
        (2, 4),
        lambda x: x.gather(1, torch.tensor(IDS)),
    ),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n != "transpose")) for n in CASES]
)
def test_value_derivatives_and_vmap(host, op, name):
    arguments, shape, oracle = CASES[name]
    random = np.random.default_rng(0)
    pair = random.permutation(2 * np.prod(shape)).reshape(2, *shape).astype(np.float32)
    x, tangent = torch.tensor(pair).double()
    y, tangent_y = torch.func.jvp(oracle, (x,), (tangent,))
    seed = (y + 1).float().numpy()
    (gradient,) = torch.func.vjp(oracle, x)[1](y + 1)

    def function(x):
        return (op(name)(x, *arguments(host, x)),)

    primals = host.arrays([pair[0]])
    for (found,), wanted in (
        (function(*primals), y),
        (host.vjp(function, primals, host.arrays([seed])), gradient),
        (host.jvp(function, primals, host.arrays([pair[1]])), tangent_y),
        (host.vmap(function)(host.array(pair)), torch.stack([y, oracle(tangent)])),
    ):
        assert_close(host.numpy(found), wanted.numpy())


def test_a_view_takes_a_dual_tensor(mps, op):
    x, tangent = mps.arrays(np.arange(12, dtype=np.float32).reshape(2, 2, 3))
    with torch.autograd.forward_ad.dual_level():
        y = op("transpose")(torch.autograd.forward_ad.make_dual(x, tangent), (1, 0))
        assert torch.equal(torch.autograd.forward_ad.unpack_dual(y).tangent, tangent.T)
    assert op("transpose")(x, (1, 0)).data_ptr() == x.data_ptr()
