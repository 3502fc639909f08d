"""Strides, alignment, offsets past 32 bits, empty tensors, and arguments left as they were."""

import functools
import mmap
from dataclasses import replace

import numpy as np
import pytest
import torch
from harness.checks import assert_matches, assert_right
from harness.ops import KERNEL_TARGETS, TARGETS
from harness.parameters import matrix
from registry_cases import sample
from registry_ops import FLOAT_OPS, FUSED, NORMS, ROW_OPS, is_representative

from nuvecgen.codegen import load
from nuvecgen.codegen.run.triton_cpu import device
from nuvecgen.codegen.run.triton_op import to_array, to_tensor


def _dense(shape):
    return np.array([np.prod(shape[axis + 1 :], dtype=int) for axis in range(len(shape))], int)


# From a shape to strides and an offset, in elements.
LAYOUTS = {
    "transposed": lambda shape: (_dense(shape[::-1])[::-1], 0),
    "sliced": lambda shape: (_dense(np.add(shape, 3)), 0),
    "stepped": lambda shape: (2 * _dense(shape), 0),
    "misaligned": lambda shape: (_dense(shape), 1),
}


def _place(array, memory, strides, offset):
    """Copies `array` into `memory`, a flat array or tensor of bytes, and returns the view."""
    if isinstance(memory, torch.Tensor):
        source = to_tensor(array)
        view = memory.view(source.dtype).as_strided(array.shape, [*map(int, strides)], offset)
        return view.copy_(source)
    steps = [stride * array.itemsize for stride in strides]
    view = np.ndarray(array.shape, array.dtype, memory, offset * array.itemsize, steps)
    view[...] = array
    return view


def _laid_out(array, layout, target):
    """A view with NaN in its gaps. Triton's is made on the device, as a copy would realign it."""
    strides, offset = LAYOUTS[layout](array.shape)
    extent = offset + 1 + int(np.dot(np.subtract(array.shape, 1), strides))
    memory = np.full(extent * array.itemsize, 0xFF, np.uint8)
    return _place(array, to_tensor(memory) if target == "triton" else memory, strides, offset)


@pytest.mark.parametrize(
    ("name", "target", "layout"), matrix(FUSED, KERNEL_TARGETS, LAYOUTS, quick=is_representative)
)
def test_strided_inputs_and_seeds(name, target, layout):
    case = sample(name, batch=(2, 3), width=48)
    assert_matches(case.map(lambda array: _laid_out(array, layout, target)).run(target), case)


@pytest.mark.parametrize(
    ("name", "target", "layout"),
    matrix(
        ROW_OPS,
        KERNEL_TARGETS,
        LAYOUTS,
        quick=lambda name, _, layout: is_representative(name) and layout == "transposed",
    ),
)
def test_strided_wide_rows(name, target, layout):
    case = sample(name, batch=(2,), width=16_400)
    assert_matches(case.map(lambda array: _laid_out(array, layout, target)).run(target), case)


@pytest.mark.parametrize(("name", "target"), matrix(FUSED, KERNEL_TARGETS))
def test_each_argument_may_have_a_layout_of_its_own(name, target):
    case, layouts = sample(name, batch=(2, 3), width=48), [*LAYOUTS] * 2
    mixed = case.map(lambda array: _laid_out(array, layouts.pop(), target))
    assert_matches(mixed.run(target), case)


@pytest.mark.parametrize(("name", "target"), matrix(FUSED, KERNEL_TARGETS))
def test_expanded_inputs(name, target):
    case = sample(name, batch=(2, 3))
    inputs = [np.broadcast_to(v[:1], v.shape) if v.ndim > 1 else v for v in case.inputs]
    assert_right(replace(case, inputs=tuple(inputs)), target)


@pytest.mark.parametrize(("name", "target"), matrix(FLOAT_OPS, KERNEL_TARGETS))
def test_cotangents_of_stride_zero(name, target):
    case = sample(name, batch=(2, 3))
    seeds = [v if v is None else np.broadcast_to(v[:1, :1], v.shape) for v in case.cotangents]
    assert_right(replace(case, cotangents=tuple(seeds)), target)


# Every stride fits in 31 bits, and the last offset does not fit in 32.
_REACH = 2**32 + 2**20
_ROOM = 2**16


@pytest.fixture(scope="module")
def vast_memory():
    """Gives a target room for `_REACH` 16-bit elements. Pages that nobody writes cost nothing."""

    @functools.cache
    def allocate(target):
        size = 2 * (_REACH + 16 * _ROOM)
        if target == "triton" and device().type == "cuda":
            return torch.empty(size, dtype=torch.uint8, device=device())
        memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
        return torch.from_numpy(memory) if target == "triton" else memory

    yield allocate
    allocate.cache_clear()


def _spread(case, axis, memory):
    """Lays every 16-bit argument out so that one of its axes spans the whole of `memory`."""
    offsets = iter(range(0, 8 * _ROOM, _ROOM))

    def spread(array):
        if array.itemsize != 2:
            return array
        shape = list(array.shape)
        length, shape[axis] = shape[axis], 1
        strides = _dense(shape)
        strides[axis] = _REACH // (length - 1)
        return _place(array, memory, strides, next(offsets))

    return case.map(spread)


@pytest.mark.parametrize(
    ("name", "target", "axis"),
    matrix(
        FUSED,
        KERNEL_TARGETS,
        [0, -1],
        quick=lambda name, *rest: is_representative(name) or rest == ("triton", 0),
    ),
)
def test_offsets_past_32_bits(name, target, axis, vast_memory):
    case = sample(name, "float16" if name in FLOAT_OPS else "int16", batch=(5,))
    assert_matches(_spread(case, axis, vast_memory(target)).run(target), case)


@pytest.mark.parametrize(
    ("name", "target", "axis"),
    matrix(
        ROW_OPS,
        KERNEL_TARGETS,
        [0, -1],
        quick=lambda name, _, axis: (name, axis) == ("rms_norm", 0),
    ),
)
def test_offsets_past_32_bits_in_wide_rows(name, target, axis, vast_memory):
    case = sample(name, "float16", batch=(5,), width=8193)
    assert_matches(_spread(case, axis, vast_memory(target)).run(target), case)


@pytest.mark.parametrize(("name", "target", "batch"), matrix(FUSED, TARGETS, [(0,), (2, 0, 3)]))
def test_no_rows(name, target, batch):
    assert_right(sample(name, batch=batch), target)


@pytest.mark.parametrize(
    ("name", "target"), matrix([name for name in FUSED if "entropy" not in name], TARGETS)
)
def test_rows_of_no_elements(name, target):
    case = sample(name, width=0)
    found = case.run(target)
    if name == "logsumexp":
        np.testing.assert_array_equal(found.pop("y"), [-np.inf] * 3)
        assert found.pop("tangent_y").shape == (3,)
    if name == "kl_div":
        np.testing.assert_array_equal([found.pop("loss"), found.pop("tangent_loss")], [[0] * 3] * 2)
    shapes = {array.shape for array in case.inputs}
    assert all(value is None or value.shape in shapes for value in found.values())


@pytest.mark.parametrize(("name", "target", "width"), matrix(NORMS, TARGETS, [37, 8193]))
def test_a_weight_gradient_over_no_rows_is_zero(name, target, width):
    found = sample(name, batch=(0,), width=width).run(target)
    np.testing.assert_array_equal(found["grad_weight"], np.zeros(width, np.float32), strict=True)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_an_input_broadcast_to_nothing_has_a_zero_gradient(target):
    assert_right(sample("multiply", batch=(0,), shapes={"b": (1, 37)}), target)


@pytest.mark.parametrize(
    ("row", "target"),
    matrix([("sum", 0), ("mean", np.nan), ("prod", 1), ("max", -np.inf)], TARGETS),
)
def test_reductions_of_nothing(row, target, tmp_path):
    reduction, value = row
    path = tmp_path / "reduced.yaml"
    path.write_text(
        "op: reduced\ninputs:\n  x: T[..., N]\noutputs:\n  y: T[...]\n"
        f"forward: |\n  y = {reduction}(x, N)\n"
    )
    np.testing.assert_array_equal(load(path, target)(np.zeros((2, 0), np.float32)), [value] * 2)


def _assert_untouched_and_unshared(case, target):
    passed = case.map(np.copy)
    passed = passed.map(to_tensor) if target == "triton" else passed
    results = [value for value in passed.run(target).values() if value is not None]
    after = passed.map(to_array) if target == "triton" else passed
    assert [array.tobytes() for array in after.arrays] == [array.tobytes() for array in case.arrays]
    assert not any(np.shares_memory(a, b) for a in results for b in after.arrays)


@pytest.mark.parametrize(("name", "target"), matrix(FUSED, KERNEL_TARGETS))
def test_no_argument_is_overwritten(name, target):
    _assert_untouched_and_unshared(sample(name), target)


@pytest.mark.parametrize(("name", "target"), matrix(ROW_OPS, KERNEL_TARGETS))
def test_no_argument_is_overwritten_in_wide_rows(name, target):
    _assert_untouched_and_unshared(sample(name, batch=(2,), width=8193), target)
