"""Threefry, random_bits and dropout, against the published check values and JAX."""

import functools

import jax
import numpy as np
import pytest
import torch
from harness.case import Case
from harness.checks import assert_right
from harness.jax_oracle import Jax
from harness.ops import KERNEL_TARGETS, dtypes_of, op_of
from harness.parameters import matrix, on_kernel_targets
from harness.standards import BY_MEDIAN
from jax.extend.random import threefry_2x32
from numpy.testing import assert_array_equal

from nuvecgen.codegen.run.triton_op import to_tensor


@pytest.mark.parametrize(
    ("dtype", "target"),
    on_kernel_targets(dtypes_of("threefry2x32"), lambda dtype, _: dtype == "uint64"),
)
def test_threefry_is_jaxs(dtype, target):
    def packed(high, low):
        return np.asarray(np.uint64(high) << np.uint64(32) | np.uint64(low)).view(dtype)

    counters = np.random.default_rng(0).integers(2**32, size=(2, 50), dtype=np.uint32)
    for key in np.uint32([[0, 0], [2**32 - 1, 2**32 - 1], [0x13198A2E, 0x03707344]]):
        wanted = packed(*np.asarray(threefry_2x32(key, counters)))
        assert_array_equal(op_of("threefry2x32", target)(packed(*key), packed(*counters)), wanted)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_random_bits_gives_the_check_values(target):
    op, zeros = op_of("random_bits", target), np.uint32([0, 0])
    assert op(zeros, (2,)).tolist() == [0x375F238F, 0xCDDB151D]
    assert op(zeros, (3,), 4).tolist() == [0xF71F4EA9, 0x508EFB2C, 0xA20E4081]
    assert op(np.uint32([0, 42]), (5,), width=1).tolist() == [0x2D, 0xB3, 0xD7, 0x03, 0xF4]


@pytest.mark.parametrize(
    ("width", "target"), on_kernel_targets([1, 2, 4], lambda *values: values == (2, "metal"))
)
def test_random_bits_is_jaxs_for_each_key(width, target):
    keys = np.random.default_rng(0).integers(2**32, size=(2, 2, 3), dtype=np.uint32)
    keys, op = keys.transpose(1, 2, 0), op_of("random_bits", target)
    for shape in ((), (1,), (5,), (2, 3), (0, 4), (3, 1, 687)):
        draw = functools.partial(jax.random.bits, shape=shape, dtype=f"u{width}")
        with jax.threefry_partitionable(False):
            wanted = np.asarray(jax.vmap(jax.vmap(draw))(keys))
        assert_array_equal(op(keys, shape, width), wanted, strict=True)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_random_bits_refuses_bad_arguments(target):
    op, key = op_of("random_bits", target), np.uint32([0, 1])
    with pytest.raises(ValueError, match=r"`width` must be one of \[1, 2, 4\], not 8"):
        op(key, (2,), 8)
    with pytest.raises(ValueError, match="P must be 2"):
        op(np.uint32([0, 1, 2]), (2,))
    with pytest.raises(ValueError, match="-2"):
        op(key, (-2,))


def jax_dropout(p, seed):
    def function(x):
        with jax.threefry_partitionable(True):
            is_kept = jax.random.uniform(jax.random.key(seed), x.shape, np.float32) >= p
        return jax.numpy.where(is_kept, x / (1 - p), 0)

    return Jax(function)


@pytest.mark.parametrize(
    ("dtype", "target"),
    on_kernel_targets(dtypes_of("dropout"), lambda dtype, _: dtype == "bfloat16"),
)
def test_dropout_has_jaxs_mask_in_any_layout_and_in_its_derivatives(dtype, target):
    x = np.random.default_rng(0).normal(size=(3, 4, 700)).astype(dtype)
    for view, p, seed in ((x, 0.25, 1), (x.transpose(2, 0, 1)[::3], 0.5, -(2**40))):
        params = {"p": p, "seed": seed}
        assert_right(Case("dropout", [view], jax_dropout(p, seed), params, BY_MEDIAN), target)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_dropout_at_the_ends_of_p(target):
    op, x = op_of("dropout", target), np.float32([1, -2, np.inf, np.nan])
    assert_array_equal(op(x, 0, 5), x)
    assert_array_equal(op(x, 1, 5), 0)
    assert_array_equal(op.vjp((x,), (x,), p=1, seed=5), 0)
    for p in (-0.1, 1.1, np.nan):
        with pytest.raises(ValueError, match="0 <= p <= 1 must hold"):
            op(x, p, 5)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_a_seed_has_64_bits(target):
    op, x = op_of("dropout", target), np.ones(200, np.float32)
    assert (op(x, 0.5, 2**63 - 1) != op(x, 0.5, 2**32 - 1)).any()
    with pytest.raises(ValueError, match="`seed` is 9223372036854775808, which does not fit"):
        op(x, 0.5, 2**63)


@pytest.mark.triton
def test_dropout_saves_nothing():
    x, saved = to_tensor(np.ones(1000, np.float32)).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        y = op_of("dropout", "triton").module.dropout(x, 0.5, 3)
    y.sum().backward()
    assert saved == []
    assert torch.equal(x.grad, y)
    assert 400 < (y == 0).sum() < 600
