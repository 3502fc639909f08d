"""Lists that are overwritten: one call steps an optimizer over many tensors, in few launches."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from nuvecgen.codegen import load
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.run.triton_cpu import device, record_launches

SPECS = Path(__file__).parent / "specs/optimizers"
SHAPES = [(3, 5), (16,), (), (0, 4), (2, 3, 8), (2100,), (1,), (64, 2), (7, 1)]
TARGETS = ["numpy", pytest.param("triton", marks=pytest.mark.triton), "metal"]
COMPILE = """
import sys, torch
from nuvecgen.codegen import load
from nuvecgen.codegen.run.triton_cpu import compile_only

state = [
    [torch.empty(16 * n, 1024, dtype=dtype, device="meta") for n in range(1, 129)]
    for dtype in (torch.bfloat16, torch.bfloat16, torch.float32, torch.float32)
]
with compile_only("sm_90") as launches:
    load(f"{sys.argv[1]}/adamw.yaml", "triton").module.adamw(*state, 0.1, 1)
first, second = launches
assert first.key == second.key
assert (first.spill_bytes, [*first.global_stores]) == (0, [128]), first.global_stores
assert first.global_loads.keys() == {128, 32} and first.global_loads[32] == 2, first.global_loads
"""


@functools.cache
def op_of(name, target):
    return load(SPECS / f"{name}.yaml", target)


def function_of(name):
    return getattr(op_of(name, "triton").module, name)


def drawn(shapes=SHAPES, seed=0):
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape).astype(np.float32).reshape(shape) for shape in shapes]


def zeros(shapes=SHAPES):
    return [np.zeros(shape, np.float32) for shape in shapes]


def tensors(arrays, **options):
    return [torch.tensor(x, device=device(), **options) for x in arrays]


def stepped(optimizer, shapes=SHAPES, steps=2, **options):
    """What PyTorch makes of `drawn(shapes)`, when the gradients of step n have the seed n."""
    params = [torch.tensor(x, dtype=torch.float64) for x in drawn(shapes)]
    own = optimizer(params, **options)
    for step in range(1, steps + 1):
        for p, g in zip(params, drawn(shapes, step), strict=True):
            p.grad = torch.tensor(g, dtype=torch.float64)
        own.step()
    return params


def assert_close(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        ours, theirs = (torch.as_tensor(x).detach().cpu().double() for x in (ours, theirs))
        torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5)


def adamw_steps(op, p, m, v, shapes=SHAPES, convert=lambda arrays: arrays):
    for step in (1, 2):
        results = op(p, convert(drawn(shapes, step)), m, v, 0.1, step)
    assert_close(p, stepped(torch.optim.AdamW, shapes, lr=0.1))
    return results


@pytest.mark.parametrize("target", TARGETS)
def test_adamw(target):
    state = drawn(), zeros(), zeros()
    results = adamw_steps(op_of("adamw", target), *state)
    assert [[*map(id, own)] for own in results] == [[*map(id, own)] for own in state]


@pytest.mark.parametrize("target", TARGETS)
def test_sgd_with_a_new_output(target):
    p, velocity = drawn(), zeros()
    for step in (1, 2):
        before = [x.copy() for x in p]
        *_, change = op_of("sgd", target)(p, drawn(seed=step), velocity, 0.1, nesterov=True)
    assert_close(p, stepped(torch.optim.SGD, lr=0.1, momentum=0.9, nesterov=True))
    assert_close(change, [old - new for old, new in zip(before, p, strict=True)])


@pytest.mark.parametrize("target", TARGETS)
def test_adamax_with_a_step_for_each(target):
    shapes = [(3, 5), (4, 8), (1, 1), (40, 60)]
    op, p, m, u = op_of("adamax", target), drawn(shapes), zeros(shapes), zeros(shapes)
    op(p[:2], drawn(shapes, 1)[:2], m[:2], u[:2], [np.array(1, np.int32)] * 2, lr=0.1)
    gradients = drawn(shapes, 2)[:2] + drawn(shapes, 1)[2:]
    op(p, gradients, m, u, [np.array(n, np.int32) for n in (2, 2, 1, 1)], lr=0.1)
    once, twice = (stepped(torch.optim.Adamax, shapes, steps, lr=0.1) for steps in (1, 2))
    assert_close(p, twice[:2] + once[2:])


@pytest.mark.parametrize("target", TARGETS)
def test_lars_reduces_each_member(target):
    p, g = drawn(), drawn(seed=1)
    pairs = zip(tensors(p), tensors(g), strict=True)
    ratios = [a.norm() / (b.square().sum() + 1e-9).sqrt() for a, b in pairs]
    wanted = [a - 0.1 * float(r) * b for a, b, r in zip(p, g, ratios, strict=True)]
    assert_close(op_of("lars", target)(p, g, 0.1)[1], ratios)
    assert_close(p, wanted)


@pytest.mark.parametrize("target", TARGETS)
def test_derivatives_go_member_by_member(target):
    shapes = [(3, 5), (4,)]
    inputs = (*(drawn(shapes, seed) for seed in range(3)), np.array(0.1, np.float32))
    seeds = drawn(shapes, 3)

    def plain(p, g, velocity, lr):
        return [a - lr * (0.9 * c + b) for a, b, c in zip(p, g, velocity, strict=True)]

    primals = (*map(tensors, inputs[:3]), *tensors(inputs[3:]))
    wanted = torch.func.vjp(plain, *primals)[1](tensors(seeds))
    *found, lr, scale = op_of("sgd", target).vjp(inputs, (seeds, None, None))
    assert_close(
        [*found[0], *found[1], *found[2], lr], [*wanted[0], *wanted[1], *wanted[2], wanted[3]]
    )
    assert scale is None
    tangents = op_of("sgd", target).jvp(inputs, (None, seeds))
    assert_close(tangents[0], [-0.1 * x for x in seeds])
    assert_close(inputs[0], drawn(shapes))


@pytest.mark.parametrize("target", TARGETS)
def test_a_bad_member_changes_nothing(target):
    op, p, m, v = op_of("adamw", target), drawn(), zeros(), zeros()
    with pytest.raises(ValueError, match="In member 8: `g` has shape"):
        op(p, [*drawn()[:-1], *drawn([(2, 2)])], m, v, 0.1, 1)
    with pytest.raises(ValueError, match="takes 9 members, not 8"):
        op(p, drawn()[:-1], m, v, 0.1, 1)
    assert_close(p + m, drawn() + zeros())


def test_metal_fills_the_slots_of_each_launch():
    op, shapes = op_of("adamw", "metal"), [(n, 3) for n in range(1, 25)]
    adamw_steps(op, drawn(shapes), zeros(shapes), zeros(shapes), shapes)
    assert len(op.launches) == 4
    stored = sum(sum(launch.traffic.stored) for launch in op.launches)
    assert stored == 3 * sum(x.nbytes for x in drawn(shapes))


@pytest.mark.triton
def test_triton_launches_once_for_aligned_members_and_once_for_others():
    state = [tensors(own) for own in (drawn(), zeros(), zeros())]
    with record_launches() as launches:
        adamw_steps(function_of("adamw"), *state, convert=tensors)
    assert [launch.name for launch in launches] == ["_adamw_forward_members"] * 4
    assert all(x._version for own in state for x in own)


@pytest.mark.triton
def test_members_may_differ_in_layout_and_dtype():
    shapes = [(4, 8), (4, 8), (6, 4), (33,), (16,)]

    def laid_out(arrays, dtype=torch.float32):
        permuted, mixed, gapped, shifted, wide = tensors(arrays)
        gapped = torch.cat([gapped, gapped], 1)[:, :4]
        shifted = torch.cat([shifted[:1], shifted])[1:]
        return [permuted.T.contiguous().T, mixed, gapped, shifted, wide.to(dtype)]

    p, m, v = laid_out(drawn(shapes), torch.float64), *map(laid_out, [zeros(shapes)] * 2)
    m[1] = m[1].T.contiguous().T
    adamw_steps(function_of("adamw"), p, m, v, shapes, laid_out)


@pytest.mark.triton
def test_members_that_share_memory():
    a, b, *velocity = tensors(drawn([(16,), (17,)]) + zeros([(16,), (17,)]))
    first, second, sgd = a.clone(), b.clone(), function_of("sgd")
    with pytest.raises(ValueError, match=r"`p\[0\]` and `p\[1\]` are overwritten, and share"):
        sgd([b[:16], b], [a, second], velocity, 0.5)
    sgd([a, b], [b[1:], a[0].expand(17)], velocity, 0.5)
    assert_close([a, b], [first - 0.5 * second[1:], second - 0.5 * first[0]])


@pytest.mark.triton
def test_autograd_follows_a_step():
    p = tensors(drawn([(3,), (2, 2)]), requires_grad=True)
    lr = torch.tensor(0.1, device=device(), requires_grad=True)
    g, velocity = tensors(drawn([(3,), (2, 2)], 1)), tensors(zeros([(3,), (2, 2)]))
    with pytest.raises(RuntimeError, match="no_grad"):
        function_of("sgd")(p, g, velocity, lr)
    new, *_ = function_of("sgd")([x.clone() for x in p], g, velocity, lr)
    sum(x.sum() for x in new).backward()
    assert_close([lr.grad, p[0].grad], [-sum(x.sum() for x in g), torch.ones(3)])


@pytest.mark.triton
@pytest.mark.exhaustive
def test_a_compiled_step_launches_as_few():
    adamw = function_of("adamw")
    step = torch.compile(lambda *own: adamw(*own), backend="aot_eager", fullgraph=True)
    state = [tensors(own) for own in (drawn(), zeros(), zeros())]
    with record_launches() as launches:
        adamw_steps(step, *state, convert=tensors)
    assert len(launches) == 4


@pytest.mark.exhaustive
def test_a_model_takes_few_launches_that_move_128_bits():
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    subprocess.run([sys.executable, "-c", COMPILE, SPECS], check=True, env=environment)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("m: list[float32[...]]", "m: float32[...]", "Every member would overwrite `m`"),
        ("overwrites: {p2: p, m2: m, v2: v}", "", "or `overwrites` to keep them apart"),
    ],
)
def test_a_bad_spec_is_refused(tmp_path, old, new, message):
    (tmp_path / "adamw.yaml").write_text((SPECS / "adamw.yaml").read_text().replace(old, new))
    with pytest.raises(SpecError, match=message):
        load(tmp_path / "adamw.yaml", "numpy")
