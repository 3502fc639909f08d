"""What each of two processes checks. Run as: pytorch_ranks.py RANK FOLDER SUBJECT..."""

import datetime
import functools
import json
import sys
import traceback
from pathlib import Path

import pytest
import pytorch_heads
import torch
import torch.distributed as dist
from pytorch_subjects import assert_same, function_of, gradients, loss, module_of, random, subject
from registry_oracles import ORACLES
from torch.autograd import forward_ad
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

from nuvecgen.codegen import load
from nuvecgen.codegen.run.triton_cpu import record_launches


def spread(tensor, mesh, placement):
    return distribute_tensor(tensor, mesh, [placement], src_data_rank=None)


def whole(function):
    return lambda *inputs: [y.full_tensor() for y in function(*inputs)]


def any_placements(name, mesh):
    """Each input sharded along each of its axes, of which some divide unevenly."""
    op = subject(name)
    wanted = gradients(op.oracle, op.leaves())
    for at, sharded in enumerate(op.inputs):
        for axis in range(sharded.ndim):
            placements = [Shard(axis) if i == at else Replicate() for i in range(len(op.inputs))]
            leaves = op.leaves(
                [spread(x, mesh, p) for x, p in zip(op.inputs, placements, strict=True)]
            )
            outputs = whole(op.ours)(*leaves)
            if (total := loss(outputs)).requires_grad:
                total.backward()
                assert_same([leaves[i].grad.full_tensor() for i in op.active], wanted[1])
            assert_same(outputs, wanted[0])


def rows_need_no_communication(mesh):
    op = subject("rms_norm")
    x, weight = op.leaves([*map(spread, op.inputs, [mesh] * 2, [Shard(0), Replicate()])])
    seed = spread(random(3, 6), mesh, Shard(0))
    with CommDebugMode() as communication:
        (y,) = op.ours(x, weight)
        found = torch.autograd.grad(y, (x, weight), seed)
    assert communication.get_total_counts() == 0
    assert [t.placements for t in (y, *found)] == [(Shard(0),), (Shard(0),), (Partial(),)]


def a_column_parallel_weight_stays_sharded(mesh):
    op = subject("linear_gelu.yaml")
    placements = [Replicate(), Shard(0), Shard(0)]
    with CommDebugMode() as communication:
        (y,) = op.ours(*map(spread, op.inputs, [mesh] * 3, placements))
    assert (communication.get_total_counts(), y.placements) == (0, (Shard(1),))


def a_partial_input_is_summed_first(mesh):
    x = random(3, 6)
    parts = DTensor.from_local(x * (0.25, 0.75)[dist.get_rank()], mesh, [Partial()])
    assert_same(function_of("softmax")(parts).full_tensor(), x.softmax(-1))


def a_rank_may_hold_no_rows(mesh):
    op, inputs = subject("rms_norm"), (random(1, 6), random(6))
    leaves = op.leaves([*map(spread, inputs, [mesh] * 2, [Shard(0), Replicate()])])
    loss(whole(op.ours)(*leaves)).backward()
    assert_same([x.grad.full_tensor() for x in leaves], gradients(op.oracle, op.leaves(inputs))[1])


def a_write_through_a_view_reaches_the_shards(mesh):
    expected = random(4, 6)
    x = spread(expected.clone(), mesh, Replicate())
    window = function_of("slice")(x, (1, 0), (1, 2), (2, 3))
    assert_same(window.reshape(-1).full_tensor(), expected[1:3, ::2].reshape(-1))
    window.zero_()
    expected[1:3, ::2] = 0
    assert_same(x.full_tensor(), expected)


def a_plain_tensor_among_them_is_refused(mesh):
    with pytest.raises(TypeError, match="`weight` must be a DTensor"):
        function_of("rms_norm")(spread(random(4, 6), mesh, Shard(0)), random(6))


def the_vjp_function_takes_them(mesh):
    (x, weight), seed = subject("rms_norm").inputs, random(3, 6).cos()
    inputs = spread(x, mesh, Shard(0)), spread(weight, mesh, Replicate())
    found = whole(module_of("rms_norm").rms_norm_vjp)(inputs, [spread(seed, mesh, Replicate())])
    assert_same(found, torch.func.vjp(ORACLES["rms_norm"], x, weight)[1](seed))


def the_jvp_function_takes_them(mesh):
    x, seed = random(3, 6), random(3, 6).cos()
    arguments = [spread(x, mesh, Shard(0))], [spread(seed, mesh, Shard(1))]
    found = whole(module_of("softmax").softmax_jvp)(*arguments)
    assert_same(found, torch.func.jvp(ORACLES["softmax"], (x,), (seed,))[1])


def transforms_that_cannot_take_them_raise(mesh):
    softmax, x = function_of("softmax"), spread(random(4, 6), mesh, Shard(0))
    with pytest.raises(RuntimeError), forward_ad.dual_level():
        softmax(forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError):
        torch.func.grad(lambda x: softmax(x).sin().sum())(x)


def they_compile(mesh):
    op = subject("rms_norm")
    leaves = op.leaves([*map(spread, op.inputs, [mesh] * 2, [Shard(0), Shard(0)])])
    loss(whole(torch.compile(op.ours, backend="aot_eager", fullgraph=True))(*leaves)).backward()
    assert_same([x.grad.full_tensor() for x in leaves], gradients(op.oracle, op.leaves())[1])


class Block(torch.nn.Module):
    def __init__(self, find):
        super().__init__()
        self.norm, self.gate = find("rms_norm"), find("swiglu")
        self.weight = torch.nn.Parameter(random(6))
        self.matrix = torch.nn.Parameter(random(6, 12))

    def forward(self, x):
        return x + self.gate(*(self.norm(x, self.weight) @ self.matrix).chunk(2, -1))


def _trains(wrap):
    """Two steps on half a batch each match plain PyTorch on the whole batch."""
    ours, plain = (torch.nn.Sequential(Block(f), Block(f)) for f in (function_of, ORACLES.get))
    batch = random(4, 6)
    for model, x in ((wrap(ours), batch.chunk(2)[dist.get_rank()]), (plain, batch)):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(2):
            optimizer.zero_grad()
            model(x).sin().mean().backward()
            optimizer.step()
    found = [p.full_tensor() if isinstance(p, DTensor) else p for p in ours.parameters()]
    assert_same(found, list(plain.parameters()))


def ddp(mesh):
    _trains(torch.nn.parallel.DistributedDataParallel)


def fsdp2(mesh):
    _trains(lambda model: [fully_shard(part, mesh=mesh) for part in (*model, model)][-1])


def an_optimizer_steps_the_shards(mesh):
    adamw = load(Path(__file__).parents[1] / "arrays/specs/optimizers/adamw.yaml").module.adamw
    plain = [random(*shape).float() for shape in ((5, 3), (1, 2), (7,))]
    p, g = ([spread(f(x), mesh, Shard(0)) for x in plain] for f in (torch.clone, torch.cos))
    m, v = ([torch.zeros_like(x) for x in p] for _ in "mv")
    with CommDebugMode() as communication, record_launches() as launches:
        adamw(p, g, m, v, 0.1, 1)
    assert (communication.get_total_counts(), len(launches)) == (0, 1)
    for x in plain:
        x.grad = x.cos()
    torch.optim.AdamW(plain, lr=0.1).step()
    assert_same([x.full_tensor() for x in p], plain)


CHECKS = [
    rows_need_no_communication,
    a_column_parallel_weight_stays_sharded,
    a_partial_input_is_summed_first,
    a_rank_may_hold_no_rows,
    a_write_through_a_view_reaches_the_shards,
    a_plain_tensor_among_them_is_refused,
    the_vjp_function_takes_them,
    the_jvp_function_takes_them,
    transforms_that_cannot_take_them_raise,
    they_compile,
    ddp,
    fsdp2,
    an_optimizer_steps_the_shards,
    *pytorch_heads.QUICK,
]


def main(rank, folder, *names):
    store, timeout = dist.FileStore(f"{folder}/store", 2), datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", store=store, rank=int(rank), world_size=2, timeout=timeout)
    mesh = dist.init_device_mesh("cpu", (2,))
    checks, failures = {check.__name__: check for check in (*CHECKS, *pytorch_heads.SLOW)}, {}
    for name in names:
        try:
            checks.get(name, functools.partial(any_placements, name))(mesh)
            failures[name] = ""
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
    Path(folder, f"{rank}.json").write_text(json.dumps(failures))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
