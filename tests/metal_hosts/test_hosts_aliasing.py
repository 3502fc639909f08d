"""Results that must share memory or must not, and draws that must differ."""

import numpy as np
import pytest
import torch
import torch_hosts
from torch_hosts import SEEDED, TRANSFORMS, VIEWS

from nuvecgen.codegen import load
from nuvecgen.codegen.run.triton_cpu import device


@pytest.fixture
def to(mps):
    return lambda tensor: mps.array(tensor.numpy())


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", VIEWS)
def test_a_write_through_a_view_reaches_its_base(op, to, name, transform):
    torch_hosts.assert_writes_reach_the_base(op, to, name, TRANSFORMS[transform])


@pytest.mark.parametrize("kind", SEEDED)
def test_vmap_draws_for_each_sample(op, to, kind):
    torch_hosts.assert_a_draw_for_each_sample(op(SEEDED[kind]), to, kind)


@pytest.mark.triton
def test_both_targets_draw_the_same_for_each_sample(op, to):
    def masked(dropout, x):
        return torch.func.vmap(lambda x: dropout(x, 0.5, -7), randomness="different")(x).cpu()

    x = torch.ones(3, 40)
    on_triton = masked(load("dropout").module.dropout, x.to(device()))
    assert torch.equal(masked(op("dropout"), to(x)), on_triton)


def test_a_seed_with_another_use_is_refused(op, to):
    torch_hosts.assert_a_seed_with_another_use_is_refused(op, to)


def test_equal_gradients_are_two_arrays(host, launcher):
    x = host.array(np.ones(3, np.float32))
    first, second = launcher("add").add_vjp((x, x), (x,))
    first *= 2
    assert host.numpy(second).tolist() == [1, 1, 1]


@pytest.mark.parametrize("target", ["numpy", "metal"])
def test_equal_gradients_are_two_numpy_arrays(target):
    x = np.ones(3, np.float32)
    assert not np.shares_memory(*load("add", target).vjp((x, x), (x,)))
