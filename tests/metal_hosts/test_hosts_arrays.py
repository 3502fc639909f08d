"""Shape ops, scans and indexing through MLX and MPS; lists, overwriting and `device`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from arrays_calls import CALLS, drawn, each_call
from harness.arrays import as_tuple
from hosts_frameworks import Mps


@pytest.fixture
def function(op):
    return lambda spec: op(spec.read_text() if isinstance(spec, Path) else spec)


def assert_same(host, found, wanted):
    for ours, theirs in zip(host.numpys(as_tuple(found)), as_tuple(wanted), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5)


@each_call("normalized_join", "cache_update", "full", "slice")
def test_value_derivatives_and_vmap(host, function, call):
    op = function(call.spec)
    active = [at for at, x in enumerate(call.inputs) if x.dtype.kind == "f"]

    def of_floats(whole, convert):
        def partial(*floats):
            given = dict(zip(active, floats, strict=True))
            return as_tuple(whole(*(given.get(at, convert(x)) for at, x in enumerate(call.inputs))))

        return partial

    ours = of_floats(lambda *arrays: call.ours(op, *arrays), host.array)
    oracle = of_floats(call.oracle, torch.tensor)
    point = [call.inputs[at] for at in active]
    tensors, arrays = tuple(map(torch.tensor, point)), host.arrays(point)
    values = oracle(*tensors)
    assert_same(host, ours(*arrays), values)
    batches = [np.stack([x, 2 * x]) for x in point]
    wanted = torch.func.vmap(oracle)(*map(torch.tensor, batches))
    assert_same(host, host.vmap(ours)(*host.arrays(batches)), wanted)
    if values[0].is_floating_point():
        seeds = [drawn(*y.shape, seed=1) for y in values]
        wanted = torch.func.vjp(oracle, *tensors)[1](tuple(map(torch.tensor, seeds)))
        assert_same(host, host.vjp(ours, arrays, host.arrays(seeds)), wanted)
        assert_same(
            host, host.jvp(ours, arrays, arrays), torch.func.jvp(oracle, tensors, tensors)[1]
        )


def test_a_lists_own_derivatives(host, launcher):
    module, (a, b, g) = launcher("concatenate"), (drawn(2, 3), drawn(2, 1), drawn(2, 4))
    inputs = (host.arrays([a, b]),)
    (gradients,) = module.concatenate_vjp(inputs, host.arrays([g]), axis=1)
    assert_same(host, gradients, (g[:, :3], g[:, 3:]))
    tangents = module.concatenate_jvp(inputs, (host.arrays([None, b]),), axis=1)
    assert_same(host, tangents, np.c_[0 * a, b])


def test_a_tensor_changes_and_an_mlx_array_does_not(host, function):
    call = CALLS["cache_update"]
    arrays, wanted = host.arrays(call.inputs), call.oracle(*map(torch.tensor, call.inputs))
    found = function(call.spec)(*arrays)
    assert_same(host, found, wanted)
    assert (found is arrays[0]) == isinstance(host, Mps)
    assert_same(host, arrays[0], wanted if isinstance(host, Mps) else call.inputs[0])


def test_a_gradient_that_needs_the_old_values_raises(mps, function):
    call = CALLS["cache_update"]
    cache, slots, keys = mps.arrays(call.inputs)
    loss = cache.requires_grad_().square().sum()
    with pytest.raises(RuntimeError, match="leaf"):
        function(call.spec)(cache, slots, keys)
    with torch.no_grad():
        function(call.spec)(cache, slots, keys)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_device(host, op):
    device = "mps" if isinstance(host, Mps) else host.module.gpu
    assert_same(host, op("arange")(2, 9, device=device), np.arange(2, 9))
    assert_same(host, op("constant")(host.module.float32, 2.5), np.array(2.5))
    assert_same(host, op("full")(3, (2,), "int8", device=device), np.full(2, 3))
    with pytest.raises(ValueError, match='`device` must be "mlx" or "mps"'):
        op("arange")(2, 9, device="cuda")
