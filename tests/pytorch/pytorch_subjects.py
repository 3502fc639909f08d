"""Calls of generated ops, each beside the same function in plain PyTorch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from arrays_cases import CASES
from harness.arrays import as_tuple
from harness.ops import dtypes_of, op_of, spec_of
from registry_cases import sample
from registry_ops import FLOAT_OPS
from registry_oracles import ORACLES
from torch.utils._pytree import tree_leaves

from nuvecgen.codegen import load
from nuvecgen.codegen.run.triton_cpu import device
from nuvecgen.codegen.run.triton_op import to_tensor

SPECS = Path(__file__).parent / "specs"


@dataclass(frozen=True)
class Subject:
    """Both functions take `inputs` and return a tuple."""

    ours: Callable
    oracle: Callable
    inputs: tuple
    frozen: tuple = ()
    """The positions of float inputs that take no derivative."""

    @property
    def active(self):
        inexact = (at for at, x in enumerate(self.inputs) if is_inexact(x))
        return tuple(at for at in inexact if at not in self.frozen)

    def leaves(self, inputs=None):
        pairs = enumerate(inputs or self.inputs)
        return tuple(x.detach().clone().requires_grad_(at in self.active) for at, x in pairs)

    def check(self, way):
        """`way(function)` gives the same tensors for our function as for the oracle."""
        assert_same(way(self.ours), way(self.oracle))


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def assert_same(found, wanted):
    """Most subjects are float64, but a loss is float32 whatever its inputs are."""
    found, wanted = tree_leaves(found), tree_leaves(wanted)
    assert found
    for ours, theirs in zip(found, wanted, strict=True):
        torch.testing.assert_close(
            ours, theirs.to(ours.dtype), rtol=2e-5, atol=2e-5, equal_nan=True
        )


def loss(outputs):
    """Weighs every element differently, so that a misplaced one shows."""
    parts = [torch.view_as_real(y) if y.is_complex() else y for y in outputs]
    ramps = [torch.arange(y.numel(), device=y.device).view(y.shape).cos() for y in parts]
    return sum((y * ramp).sum() for y, ramp in zip(parts, ramps, strict=True))


def gradients(function, leaves):
    """The outputs, and the gradients of their loss. A stepwise oracle has no graph."""
    outputs, active = function(*leaves), [x for x in leaves if x.requires_grad]
    total = loss(outputs) + sum(x.real.sum() * 0 for x in active)
    return outputs, torch.autograd.grad(total, active) if active else ()


def random(*shape, dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed + len(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).to(device())


@functools.cache
def module_of(name, order=1):
    own = SPECS / f"{name}.yaml"
    if own.exists() or order == 2:
        return load(own if own.exists() else name, order=order).module
    return op_of(name, "triton").module


def function_of(name, order=1):
    return getattr(module_of(name, order), name.removesuffix(".yaml"))


def _subject(name, oracle, *inputs, **params):
    function = function_of(name)
    return Subject(
        lambda *tensors: as_tuple(function(*tensors, **params)),
        lambda *tensors: as_tuple(oracle(*tensors)),
        inputs,
    )


def _registered(name, **params):
    spec, dtype = spec_of(name), "float64" if "float64" in dtypes_of(name) else "float32"
    case = sample(name, dtype, batch=(3,), width=6, **params)
    extra = {"stored_as": torch.float64} if name == "add_rms_norm" else {}
    oracle = functools.partial(ORACLES[name], **case.params, **extra)
    frozen = tuple(at for at, tensor in enumerate(spec.inputs) if tensor.name in spec.no_grad)
    return replace(
        _subject(name, oracle, *map(to_tensor, case.inputs), **case.params), frozen=frozen
    )


def _balanced(x):
    return (2 * x).detach() + (x - x.mean(0)) - (x - x.mean(0)).detach()


def _ramp(x, gain):
    return x.sin() * gain * torch.arange(len(x), device=x.device)[:, None, None] / x.shape[-1]


def _with_numbers():
    add, norm = function_of("add"), function_of("layer_norm")
    return Subject(
        lambda x: (norm(add(2.5, x), 3.0, None, 0.5),),
        lambda x: (3 * ORACLES["layer_norm"](2.5 + x, eps=0.5),),
        (random(3, 6),),
    )


_SPECIAL = {
    "batch_centered": lambda: _subject(
        "batch_centered", lambda x, w: (x - x.mean(0)).tanh() * w, random(3, 6), random(6)
    ),
    "balanced": lambda: _subject("balanced", _balanced, random(3, 6)),
    "ramp": lambda: _subject("ramp", _ramp, random(3, 5, 4), random(4)),
    "all axes": lambda: _subject("energy", lambda x: x.logsumexp((0, 1)) / x.numel(), random(3, 6)),
    "two axes": lambda: _subject(
        "energy",
        lambda x: x.logsumexp((0, 2), True),
        random(3, 5, 4),
        axes=(0, -1),
        scale=1,
        keepdims=True,
    ),
    "first axis": lambda: _subject("softmax", lambda x: x.softmax(0), random(3, 6), axis=0),
    "one row": lambda: _subject("softmax", lambda x: x.softmax(0), random(6)),
    "broadcast": lambda: _subject("multiply", torch.multiply, random(3, 1, 6), random(5, 1)),
    "complex": lambda: _subject(
        "multiply", torch.multiply, *(random(3, 6, dtype=torch.complex128, seed=s) for s in (0, 1))
    ),
    "dtype param": lambda: _subject(
        "convert", torch.Tensor.float, random(3, 6), dtype=torch.float32
    ),
    "numbers": _with_numbers,
    "groups": lambda: _subject(
        "group_norm",
        functools.partial(ORACLES["group_norm"], groups=2),
        *(random(3, 4, 5), random(4), random(4, seed=1)),
        groups=2,
    ),
}
_REGISTERED = [
    name
    for name in (*FLOAT_OPS, "capped_attention.yaml", "gated_recurrence.yaml", "linear_gelu.yaml")
    if name in ORACLES
]
_ARRAYS = {
    case.op: case
    for case in reversed(CASES)
    if case.inputs and all(isinstance(x, np.ndarray) for x in case.inputs)
}
NAMES = (*_SPECIAL, *_REGISTERED, *_ARRAYS)
WITH_FLOATS = tuple(
    name for name in NAMES if name not in _ARRAYS or _ARRAYS[name].inputs[0].dtype.kind == "f"
)


def _array_op(case):
    """Its oracle is its own plain call, which tests/arrays holds against JAX."""
    plain = functools.partial(function_of(case.op), **case.params)
    found = _subject(case.op, plain, *map(to_tensor, case.inputs), **case.params)
    return replace(found, frozen=case.constant)


@functools.cache
def subject(name):
    if name in _ARRAYS:
        return _array_op(_ARRAYS[name])
    return _SPECIAL[name]() if name in _SPECIAL else _registered(name)


def each(*quick, among=NAMES):
    """Parametrizes `name`. All but the `quick` ones are exhaustive."""
    marks = {name: () if name in quick else pytest.mark.exhaustive for name in among}
    return pytest.mark.parametrize("name", [pytest.param(n, marks=m) for n, m in marks.items()])
