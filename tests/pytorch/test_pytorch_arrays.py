"""Shape ops, scans and indexing under PyTorch's transforms; lists, overwriting and `device`."""

import functools
from pathlib import Path

import pytest
import torch
from arrays_calls import CALLS, SPECS, each_call
from harness.arrays import as_tuple
from pytorch_subjects import Subject, assert_same, gradients, is_inexact, random
from torch.autograd import forward_ad, gradgradcheck

from nuvecgen.codegen import load
from nuvecgen.codegen.run.triton_cpu import device

pytestmark = pytest.mark.triton

CACHE, MOMENTUM = SPECS / "cache_update.yaml", SPECS / "momentum_step.yaml"


@pytest.fixture(autouse=True)
def _nothing_compiled():
    torch.compiler.reset()


@functools.cache
def module_of(spec, order=1):
    return load(spec, order=order).module


def function_of(spec, suffix="", order=1):
    return getattr(module_of(spec, order), Path(spec).stem + suffix)


def subject(call):
    op = function_of(call.spec)
    return Subject(
        lambda *tensors: as_tuple(call.ours(op, *tensors)),
        lambda *tensors: as_tuple(call.oracle(*tensors)),
        tuple(torch.tensor(x, device=device()) for x in call.inputs),
    )


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


@each_call("normalized_join", "momentum_step", "full", "slice")
def test_autograd(call):
    op = subject(call)
    op.check(lambda function: function(*op.inputs))
    op.check(lambda function: gradients(function, op.leaves()))


@each_call("normalized_join", "momentum_step", "slice")
def test_forward_mode(call):
    def tangents(function):
        with forward_ad.dual_level():
            duals = [forward_ad.make_dual(x, x.cos()) if is_inexact(x) else x for x in op.inputs]
            found = map(forward_ad.unpack_dual, function(*duals))
            return [own if own.tangent is not None else own.primal for own in found]

    op = subject(call)
    op.check(tangents)


@each_call("normalized_join", "momentum_step", "full")
def test_vmap(call):
    op = subject(call)
    batches = [torch.stack([x, 2 * x if is_inexact(x) else x], -1) for x in op.inputs]
    op.check(lambda function: torch.func.vmap(function, -1)(*batches))
    op.check(lambda function: gradients(torch.func.vmap(function, -1), op.leaves(batches)))


@pytest.mark.parametrize("dynamic", [pytest.param(False, marks=pytest.mark.exhaustive), True])
@each_call("normalized_join", "momentum_step", "reduce_max")
def test_compile(call, dynamic):
    op = subject(call)
    function = compiled(op.ours, dynamic=dynamic)
    assert_same(gradients(function, op.leaves()), gradients(op.oracle, op.leaves()))
    assert_same(function(*op.inputs), op.oracle(*op.inputs))


@each_call("normalized_join", "momentum_step", "full", "slice")
def test_meta_tensors(call):
    op = subject(call)
    for leaves in (op.leaves([x.to("meta") for x in op.inputs]), [x.to("meta") for x in op.inputs]):
        found, wanted = op.ours(*leaves), op.oracle(*op.inputs)
        assert [(y.shape, y.is_meta) for y in found] == [(y.shape, True) for y in wanted]
    for gradient, at in zip(gradients(op.ours, op.leaves(leaves))[1], op.active, strict=False):
        assert gradient.shape == op.inputs[at].shape


def test_concatenate_keeps_no_input_for_its_gradient():
    x = random(2, 3).requires_grad_()
    member = x * 2
    y = function_of("concatenate")([member, x])
    member.zero_()
    assert_same(torch.autograd.grad(y.sum(), x), torch.full_like(x, 3))


@pytest.mark.exhaustive
def test_a_list_has_second_derivatives():
    pile = function_of(SPECS / "pile.yaml", order=2)
    leaves = [random(2, seed=seed).requires_grad_() for seed in (0, 1)]
    assert gradgradcheck(lambda *xs: pile(xs), leaves)
    with pytest.raises(RuntimeError, match="--order 2"):
        gradgradcheck(lambda *xs: function_of(SPECS / "pile.yaml")(xs), leaves)


@pytest.mark.exhaustive
def test_a_lists_own_derivatives_compile():
    vjp, jvp = (function_of("concatenate", suffix) for suffix in ("_vjp", "_jvp"))
    a, b, g = random(2, 3), random(1, 3), random(3, 3)
    found = compiled(lambda: (vjp(([a, b],), (g,)), jvp(([a, b],), ([None, b],))))()
    assert_same(found, (g.split([2, 1]), torch.cat([0 * a, b])))


@pytest.mark.parametrize(
    "way",
    [
        lambda f: f,
        compiled,
        pytest.param(lambda f: compiled(f, "inductor"), marks=pytest.mark.exhaustive),
    ],
    ids=["eager", "aot_eager", "inductor"],
)
def test_the_callers_tensor_changes(way):
    cache, slots, keys = (torch.tensor(x, device=device()) for x in CALLS["cache_update"].inputs)
    expected, update = CALLS["cache_update"].oracle(cache, slots, keys), function_of(CACHE)
    assert way(lambda *tensors: update(*tensors))(cache, slots, keys) is cache
    assert_same(cache, expected)


def test_a_gradient_that_needs_the_old_values_raises():
    weight, velocity = (random(4, seed=seed).requires_grad_(not seed) for seed in (0, 1))
    loss = weight.square().sum()
    with torch.no_grad():
        function_of(MOMENTUM)(weight, velocity, velocity + 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_leaf_is_refused_and_nothing_changes():
    weight, velocity = random(4), random(4, seed=1).requires_grad_()
    with pytest.raises(RuntimeError, match="leaf"):
        function_of(MOMENTUM)(weight, velocity, random(4))
    assert_same(weight, random(4))


def test_a_change_through_a_view_reaches_its_base():
    def through_views(step, base, slope):
        base = base * 1
        step(base[0], base[1], slope)
        return (base,)

    def oracle(weight, velocity, slope):
        new = CALLS["momentum_step"].oracle(weight.clone(), velocity.clone(), slope)
        weight.copy_(new[0]), velocity.copy_(new[1])

    ours, theirs = (functools.partial(through_views, f) for f in (function_of(MOMENTUM), oracle))
    op = Subject(ours, theirs, (random(3, 4), random(4)))
    op.check(lambda function: function(*op.inputs))
    op.check(lambda function: gradients(function, op.leaves()))


def test_tensors_that_share_memory():
    step, weight, velocity = function_of(MOMENTUM), random(70, 70), random(70, 70, seed=1)
    expected = CALLS["momentum_step"].oracle(weight, velocity, weight.T)
    assert_same(step(weight, velocity, weight.T), expected)
    with pytest.raises(ValueError, match="are overwritten, and share memory"):
        step(weight, weight, velocity)
    with pytest.raises(ValueError, match="its elements cannot share memory"):
        step(weight, velocity[0].expand(70, 70), weight + 1)
    assert_same(weight, expected[0])


def test_device():
    arange, full = function_of("arange"), function_of("full")
    expected = torch.arange(2, 9, device=device())
    assert_same(arange(2, 9, torch.int64), expected)
    assert_same(compiled(lambda: arange(2, 9, torch.int64, device=expected.device) * 1)(), expected)
    assert_same(compiled(lambda: full(2, (3,), torch.int64) * 1)(), expected[:1].expand(3))
    assert arange(2, 9, device="meta").is_meta
    with torch.device("meta"):
        assert full(1.5, (2, 3), "float16").is_meta
    with pytest.raises(ValueError, match="`device` is on meta, and `v` on"):
        full(random(), (2,), torch.float64, device="meta")
