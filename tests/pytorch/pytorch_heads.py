"""What each of two processes checks of ops whose classes are sharded."""

import functools

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from harness.arrays import as_tuple
from pytorch_subjects import assert_same, function_of, module_of, random
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.utils._python_dispatch import TorchDispatchMode

ROWS, WHOLE = 5, Replicate()
TARGET = torch.tensor([0, 6, -100, 3, 4])


class Collectives(TorchDispatchMode):
    """Lists each one's name, how it joins, and its number of elements."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        name = operator.__name__.partition(".")[0]
        if "c10d" in operator.namespace and "wait" not in name and "wrap" not in name:
            self.seen.append((name, args[1], args[0].numel()))
        return operator(*args, **kwargs or {})


def spread(mesh, tensors, placements):
    return [
        distribute_tensor(x, mesh, own if isinstance(own, list) else [own], src_data_rank=None)
        for x, own in zip(tensors, placements, strict=True)
    ]


def leaves(tensors):
    return [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]


def compare(mesh, ours, oracle, inputs, placements):
    """Gives the collectives of each pass, and the placements of the outputs and gradients."""
    plain, sharded = leaves(inputs), leaves(spread(mesh, inputs, placements))
    wanted = as_tuple(oracle(*plain))
    seeds = [random(*y.shape, seed=7) for y in wanted]
    with CommDebugMode() as counted, Collectives() as forward:
        found = as_tuple(ours(*sharded))
    assert counted.get_total_counts() == len(forward.seen)
    cast = [g.to(y.dtype) for g, y in zip(seeds, found, strict=True)]
    parts = spread(mesh, cast, [list(y.placements) for y in found])
    with Collectives() as backward:
        gradients = torch.autograd.grad(found, [x for x in sharded if x.requires_grad], parts)
    expected = torch.autograd.grad(wanted, [x for x in plain if x.requires_grad], seeds)
    assert_same([y.full_tensor() for y in (*found, *gradients)], [*wanted, *expected])
    return forward.seen, backward.seen, [y.placements[-1] for y in (*found, *gradients)]


def joins(maxima, sums):
    return [("all_reduce", "max", maxima), ("all_reduce", "sum", sums)]


def only_statistics(*passes, most):
    return all(name == "all_reduce" and size <= most for own in passes for name, _, size in own)


def loss_of(logits, target, label_smoothing=0.0, softcap=0.0, z_loss=0.0):
    z = softcap * (logits / softcap).tanh() if softcap else logits
    loss = F.cross_entropy(z, target, reduction="none", label_smoothing=label_smoothing)
    return loss + z_loss * z.logsumexp(-1) ** 2 * (target != -100)


def logits_stay_sharded(mesh):
    """Seven classes divide unevenly, and one class leaves a shard empty."""
    options = {"label_smoothing": 0.1, "softcap": 3.0, "z_loss": 0.01}
    for classes, params in ((7, {}), (7, options), (1, options)):
        pair = (functools.partial(f, **params) for f in (function_of("cross_entropy"), loss_of))
        inputs = 9 * random(ROWS, classes), TARGET.clamp(max=classes - 1)
        found = compare(mesh, *pair, inputs, [Shard(1), WHOLE])
        assert found == (joins(ROWS, 3 * ROWS), [], [WHOLE, Shard(1)])


def head(mesh, placements, classes=7):
    ours = functools.partial(function_of("linear_cross_entropy"), label_smoothing=0.1)
    inputs = random(ROWS, 4), random(classes, 4, seed=1), TARGET.clamp(max=classes - 1)
    return compare(
        mesh, ours, lambda x, weight, ids: loss_of(x @ weight.T, ids, 0.1), inputs, placements
    )


def a_head_keeps_its_weight_sharded(mesh):
    for classes in (7, 1):
        found = head(mesh, [WHOLE, Shard(0), WHOLE], classes=classes)
        assert found == (joins(ROWS, 3 * ROWS), [], [WHOLE, Partial(), Shard(0)])


def sharded_rows_give_way_to_the_weight(mesh):
    forward, backward, placements = head(mesh, [Shard(0), Shard(0), WHOLE])
    assert forward == [("all_gather_into_tensor", 2, 3 * 4), *joins(ROWS, 3 * ROWS)]
    assert [name for name, _, _ in backward] == ["reduce_scatter_tensor"]
    assert placements == [WHOLE, Shard(0), Shard(0)]


def a_users_spec_numbers_all_the_classes(mesh):
    def oracle(x, picks, gain):
        z = gain[:, None] * x + torch.arange(7) / 7
        mean = (z.softmax(-1) * torch.arange(7)).sum(-1) / 7
        picked = z.gather(1, picks.long().clamp(max=6)).where(picks < 7, -1)
        spread = x.abs() / x.abs().sum(-1, keepdim=True)
        return mean + gain * x.amin(-1) + (1 + x / 8).prod(-1).detach(), picked, spread

    picks = torch.tensor([[0, 6], [3, 4], [4, 4], [7, 1], [5, 2]], dtype=torch.int32)
    inputs, placements = (random(ROWS, 7), picks, random(ROWS)), [Shard(1), WHOLE, WHOLE]
    forward, backward, _ = compare(mesh, function_of("ordinal"), oracle, inputs, placements)
    assert only_statistics(forward, backward, most=6 * ROWS)


def infinities_and_nan_cross_shards(mesh):
    x = random(6, 7)
    x[0, :4], x[1], x[2, 5], x[3, 1], x[4, 6] = -torch.inf, -torch.inf, torch.inf, *[torch.nan] * 2
    oracles = {"logsumexp": torch.logsumexp, "softmax": torch.softmax, "reduce_max": torch.amax}
    for name, oracle in oracles.items():
        (sharded,) = spread(mesh, [x], [Shard(1)])
        assert_same(function_of(name)(sharded, -1).full_tensor(), oracle(x, -1))


def any_axis_may_be_the_classes(mesh):
    x = random(7, 2, 3)
    for name, oracle, axis, cut, sums in [
        ("softmax", torch.softmax, 0, 0, [("all_reduce", "sum", 6)]),
        ("log_softmax", torch.log_softmax, 2, 2, [("all_reduce", "sum", 14)]),
        ("logsumexp", torch.logsumexp, 0, 0, []),
    ]:
        pair = (lambda x, f=f, axis=axis: f(x, axis) for f in (function_of(name), oracle))
        rows = x.numel() // x.shape[axis]
        assert compare(mesh, *pair, [x], [Shard(cut)])[:2] == (joins(rows, rows), sums)
    for name, oracle in {"reduce_sum": torch.sum, "reduce_max": torch.amax}.items():
        pair = (lambda x, f=f: f(x, (0, 2)) for f in (function_of(name), oracle))
        forward, backward, _ = compare(mesh, *pair, [x.round()], [Shard(2)])
        assert only_statistics(forward, backward, most=2)


def reductions_may_wait_for_others(mesh):
    def oracle(student, weight, teacher, bias=0):
        ours = (student @ weight.T + bias).log_softmax(-1)
        return F.kl_div(ours, teacher.log_softmax(-1), log_target=True, reduction="batchmean")

    inputs = random(ROWS, 4), random(37, 4, seed=1), random(ROWS, 37, seed=2), random(37)
    placements = [WHOLE, Shard(0), Shard(1), Shard(0)]
    for count in (3, 4):
        ours = function_of("distilled")
        forward, backward, _ = compare(mesh, ours, oracle, inputs[:count], placements[:count])
        assert only_statistics(forward, backward, most=3 * ROWS)


def a_maximum_finds_its_product_again(mesh):
    inputs = random(ROWS, 20).float(), random(37, 20, seed=1).float()
    pair = function_of("best_score"), lambda hidden, weight: (hidden @ weight.T).amax(-1).double()
    forward, backward, _ = compare(mesh, *pair, inputs, [WHOLE, Shard(0)])
    assert only_statistics(forward, backward, most=ROWS)


def rows_and_classes_take_a_mesh_dimension_each(mesh):
    for shape in ((1, 2), (2, 1)):
        grid = dist.init_device_mesh("cpu", shape)
        found = head(grid, [[Shard(0), WHOLE], [WHOLE, Shard(0)], [Shard(0), WHOLE]])
        assert only_statistics(*found[:2], most=3 * ROWS)


def a_sharded_head_compiles(mesh):
    ours = torch.compile(function_of("cross_entropy"), backend="aot_eager", fullgraph=True)
    logits, target = leaves(spread(mesh, [random(ROWS, 7), TARGET], [Shard(1), WHOLE]))
    (loss := ours(logits, target).full_tensor()).sum().backward()
    (plain,) = leaves([random(ROWS, 7)])
    (wanted := loss_of(plain, TARGET)).sum().backward()
    assert_same([loss, logits.grad.full_tensor()], [wanted, plain.grad])
    assert logits.grad.placements == (Shard(1),)


def the_vjp_function_keeps_the_shards(mesh):
    x, seed = random(ROWS, 7), random(ROWS).float()
    *inputs, cotangent = spread(mesh, [x, TARGET, seed], [Shard(1), WHOLE, WHOLE])
    with Collectives() as collectives:
        gradient, none = module_of("cross_entropy").cross_entropy_vjp(inputs, [cotangent])
    assert (collectives.seen, none) == (joins(ROWS, 3 * ROWS), None)
    wanted = torch.func.vjp(lambda x: loss_of(x, TARGET), x)[1](seed.double())
    assert_same(gradient.full_tensor(), wanted)


def a_second_derivative_needs_order_2(mesh):
    def twice(function, x):
        (first,) = torch.autograd.grad(function(x, -1).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)[0]

    (x,) = leaves(spread(mesh, [random(ROWS, 7)], [Shard(1)]))
    found = twice(function_of("logsumexp", 2), x).full_tensor()
    assert_same(found, twice(torch.logsumexp, *leaves([random(ROWS, 7)])))
    with pytest.raises(RuntimeError, match="--order 2"):
        twice(function_of("logsumexp"), x)


QUICK = [
    logits_stay_sharded,
    a_head_keeps_its_weight_sharded,
    sharded_rows_give_way_to_the_weight,
    a_users_spec_numbers_all_the_classes,
    infinities_and_nan_cross_shards,
    the_vjp_function_keeps_the_shards,
]
SLOW = [
    any_axis_may_be_the_classes,
    reductions_may_wait_for_others,
    a_maximum_finds_its_product_again,
    rows_and_classes_take_a_mesh_dimension_each,
    a_sharded_head_compiles,
    a_second_derivative_needs_order_2,
]
