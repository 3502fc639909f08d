"""The shape of the kernels: how many launches, on what grids, with what memory traffic."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from harness.arrays import FLOATS, as_tuple
from harness.checks import assert_right
from harness.ops import KERNEL_TARGETS, op_of, spec_of
from harness.parameters import matrix
from registry_cases import sample
from registry_ops import (
    DIFFERENTIABLE,
    FLOAT_OPS,
    FUSED,
    NORMS,
    POINTWISE,
    ROW_OPS,
    is_representative,
)

from nuvecgen.codegen.run.triton_cpu import record_launches
from nuvecgen.codegen.run.triton_op import to_tensor


def _triton_launches(case):
    op = op_of(case.op, "triton")
    inputs = [v if v is None else to_tensor(v) for v in case.inputs]
    leaves = [t.requires_grad_() for t in inputs if t is not None and t.is_floating_point()]
    with record_launches() as forward:
        outputs = as_tuple(getattr(op.module, spec_of(case.op).name)(*inputs))
    with record_launches() as backward:
        torch.autograd.grad(outputs, leaves, [*map(to_tensor, case.cotangents)], allow_unused=True)
    with record_launches() as tangent:
        op.jvp(case.inputs, case.tangents)
    return forward, backward, tangent


def _metal_launches(case):
    op = op_of(case.op, "metal")
    op(*case.inputs)
    forward = op.launches
    # This also runs the forward kernels, for the values that they save.
    op.vjp(case.inputs, case.cotangents)
    backward = [launch for launch in op.launches if "_forward" not in launch.entry]
    op.jvp(case.inputs, case.tangents)
    return forward, backward, op.launches


def _counts(case, target):
    """Launches forward, backward and for the JVP."""
    return tuple(map(len, (_triton_launches if target == "triton" else _metal_launches)(case)))


@pytest.mark.parametrize(
    ("name", "target"),
    matrix([n for n in DIFFERENTIABLE if n not in (*ROW_OPS, "group_norm")], KERNEL_TARGETS),
)
def test_a_pointwise_op_is_one_launch_each_way(name, target):
    assert _counts(sample(name, batch=(2, 3)), target) == (1, 1, 1)


@pytest.mark.parametrize(
    ("name", "target", "width"),
    matrix(
        ROW_OPS,
        KERNEL_TARGETS,
        [37, 8192],
        quick=lambda name, target, width: width == 37 or target == "triton" or name == "layer_norm",
    ),
)
def test_a_row_op_is_one_launch_each_way_and_one_for_all_parameters(name, target, width):
    forward, backward, tangent = _counts(sample(name, width=width), target)
    assert (forward, tangent) == (1, 1)
    assert 1 <= backward <= 1 + (name in NORMS)


@pytest.mark.parametrize(("name", "target"), matrix(ROW_OPS, KERNEL_TARGETS))
def test_wide_rows_may_take_one_more_launch(name, target):
    forward, backward, tangent = _counts(sample(name, batch=(2,), width=8193), target)
    assert (forward, tangent) == (1, 1)
    assert 1 <= backward <= 2 + (name in NORMS)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_group_norm_launches_like_a_row_op(target):
    forward, backward, tangent = _counts(sample("group_norm", groups=2), target)
    assert (forward, tangent) == (1, 1)
    assert 1 <= backward <= 2


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS))
def test_an_absent_weight_needs_no_launch_to_finish_it(target):
    assert _counts(sample("rms_norm").with_input(1, None), target) == (1, 1, 1)


@pytest.mark.triton
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_triton_grids_have_one_axis(name):
    """The second and third hold no more than 65,535 programs."""
    for width in (37, 8193) if name in ROW_OPS else (37,):
        phases = _triton_launches(sample(name, batch=(2,), width=width))
        assert {len(launch.grid) for launches in phases for launch in launches} == {1}


@pytest.mark.triton
@pytest.mark.parametrize("name", ROW_OPS)
def test_narrow_rows_share_a_triton_program(name):
    (forward,), _, _ = _triton_launches(sample(name, batch=(64,), width=32))
    assert forward.grid[0] <= 16


@pytest.mark.exhaustive
def test_more_than_65536_threadgroups():
    rows, x = 65_538, np.linspace(-1, 1, 2048).astype(np.float16)
    op = op_of("less", "metal")
    found = op(np.broadcast_to(x, (rows, 2048)), 0)
    assert op.launches[0].groups > 65_536
    assert (found == (x < 0)).all()


@pytest.mark.parametrize(
    ("name", "target"),
    matrix(["logsumexp", "rms_norm"], KERNEL_TARGETS, quick=lambda name, _: name == "logsumexp"),
)
def test_more_than_65536_rows(name, target):
    # One element can dominate a norm's row of three, and then its own slope cancels in float32.
    assert_right(sample(name, batch=(65_538,), width=17 if name in NORMS else 3), target)


@pytest.mark.parametrize(("name", "target"), matrix(FUSED, KERNEL_TARGETS))
def test_no_kernel_uses_atomics(name, target):
    op = op_of(name, target)
    text = op.source if target == "metal" else Path(op.module.__file__).read_text()
    assert not re.search(r"atomic[_<]", text)


@pytest.mark.parametrize("name", FUSED)
def test_metal_never_leaves_a_risky_function_to_fast_math(name):
    code = re.sub(r"//.*", "", op_of(name, "metal").source)
    assert not re.findall(r"(?<![\w:])(?:metal::)?(?:fast::)?(?:tanh|pow|powr)\(", code)


def _bulk_traffic(launch, size):
    """The widest access to each buffer of which `size` bytes or more were moved.

    Every thread reads the sizes, the params and its row's class id, which are not bulk data.
    """
    traffic = launch.traffic
    moved = zip(launch.slots, traffic.loaded, traffic.stored, traffic.widest, strict=True)
    return {
        slot: widest
        for slot, loaded, stored, widest in moved
        if slot not in ("ints", "floats", "target") and max(loaded, stored) >= size
    }


@pytest.mark.parametrize(
    ("name", "dtype", "width"),
    matrix(
        FLOAT_OPS,
        FLOATS[:3],
        [768, 8192, 16_384],
        quick=lambda name, dtype, width: (
            width != 8192 and dtype == "float32" and (width == 768 or is_representative(name))
        ),
    ),
)
def test_metal_moves_four_elements_at_a_time(name, dtype, width):
    case = sample(name, dtype, batch=(2,), width=width)
    least = dict.fromkeys(op_of(name, "metal").outputs, 1) if name not in DIFFERENTIABLE else {}
    # Neighbours in a row share one element of these, as they do a channel's weight.
    first, *others = spec_of(name).inputs
    repeated = [t.name for t in others if t.dims[-1:] != first.dims[-1:]]
    repeated += [f"tangent_{name}" for name in repeated]
    for launches in _metal_launches(case):
        for launch in launches[:1]:
            widest = _bulk_traffic(launch, case.inputs[0].size)
            widest = {slot: found for slot, found in widest.items() if slot not in repeated}
            assert widest, launch.entry
            for slot, found in widest.items():
                assert found >= 4 * least.get(slot, np.dtype(dtype).itemsize), (launch.entry, slot)


@pytest.mark.parametrize("name", [n for n in (*POINTWISE, *ROW_OPS) if n in DIFFERENTIABLE])
def test_metal_reads_a_row_that_fits_once_and_writes_each_output_once(name):
    op, case = op_of(name, "metal"), sample(name, batch=(2,), width=768)
    outputs = as_tuple(op(*case.inputs))
    (launch,) = op.launches
    loaded = dict(zip(launch.slots, launch.traffic.loaded, strict=True))
    stored = dict(zip(launch.slots, launch.traffic.stored, strict=True))
    # Every thread of a loss also reads its row's own class.
    assert loaded[op.inputs[0]] < 1.5 * case.inputs[0].nbytes
    assert [stored[slot] for slot in op.outputs] == [output.nbytes for output in outputs]


def test_an_absent_input_costs_no_traffic():
    op = op_of("layer_norm", "metal")
    op(sample("layer_norm").inputs[0])
    (launch,) = op.launches
    loaded = dict(zip(launch.slots, launch.traffic.loaded, strict=True))
    assert (loaded["weight"], loaded["bias"]) == (0, 0)
