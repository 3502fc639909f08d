"""Runs one launcher of a Triton file on symbols, and keeps the launches that it asks for."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from unittest import mock

import torch
import triton

from nuvecgen.codegen.bench.workload import Workload
from nuvecgen.codegen.graph import function
from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.ttir.conditions import Conditions
from nuvecgen.codegen.ttir.symbols import Symbol, extreme
from nuvecgen.codegen.ttir.tensors import NoTtir, Tensor, Torch

MODES = ("forward", "forward_saving", "vjp", "jvp")
_MOST_LAUNCHES = 200


@dataclass(frozen=True)
class Launch:
    kernel: triton.JITFunction
    grid: tuple[Any, ...]
    arguments: tuple[Any, ...]
    options: dict[str, Any]


@dataclass
class Trace:
    mode: str
    workload: Workload
    conditions: Conditions = field(default_factory=Conditions)
    fixed: dict[str, Any] = field(default_factory=dict)
    """The params that are no numbers, and so hold for one value only."""
    given: list[Tensor] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    results: dict[str, Tensor] = field(default_factory=dict)


def trace(module: ModuleType, workload: Workload, mode: str) -> Trace:
    """Every input is given and every derivative wanted. A mode that the op lacks has no results."""
    traced = Trace(mode, workload)
    with _on_symbols(module, traced.launches):
        results = _run(module, traced)
    traced.results = {name: tensor for name, tensor in results.items() if tensor is not None}
    return traced


def _run(module: ModuleType, traced: Trace) -> dict[str, Tensor | None]:
    signature, mode = traced.workload.signature, traced.mode
    inputs = traced.given = [_input(traced, tensor) for tensor in signature.inputs]
    if signature.takes_device:
        inputs = [*inputs, Tensor((), torch.bool, "device")]
    call = module._prepare(module._OP, tuple(inputs), *_params(traced))
    overload, call.steps = call.overload, []
    # Whether a wider row would spill is up to a compiler that is not known here.
    call.tries_wide_rows = False
    for tensor in signature.inputs:
        if call.patterns[tensor.name] != call.declared[tensor.name]:
            raise NoTtir(f"its params move the axes of `{tensor.name}`. Set them with --param")
    if mode.startswith("forward"):
        if mode == "forward_saving" and not overload.statistics:
            return {}
        results = overload.forward(call, mode == "forward_saving", *inputs)
        return dict(zip(call.results, results, strict=True))
    if getattr(overload, mode) is None:
        return {}

    def seed(tensor: function.Tensor) -> Tensor | None:
        like = call.empty(tensor.name)
        like.name = seed_prefix(mode) + tensor.name
        return like if traced.workload.takes_derivative(tensor) else None

    if mode == "jvp":
        seeds = [*map(seed, signature.inputs), *[None] * signature.takes_device]
        arguments, targets = [*inputs, *seeds], signature.outputs
        results = overload.jvp(call, *arguments)
    else:
        saved = call.saved(inputs, _forward_results(call, traced, inputs))
        arguments, targets = [*saved, *map(seed, signature.outputs)], signature.inputs
        wanted = {t.name for t in targets if traced.workload.takes_derivative(t)}
        results = overload.vjp(call, wanted, *arguments)[: len(targets)]
    traced.given = [tensor for tensor in arguments if tensor is not None]
    return {seed_prefix(mode) + t.name: r for t, r in zip(targets, results, strict=True)}


def _forward_results(call: Any, traced: Trace, inputs: list[Tensor]) -> list[Tensor | None]:
    results = list(call.overload.forward(call, True, *inputs))
    traced.launches.clear()
    for name, tensor in zip(call.results, results, strict=True):
        if tensor is not None:
            tensor.name = tensor.name or name
    return results


def _input(traced: Trace, tensor: function.Tensor) -> Tensor:
    shape = []
    for axis, size in zip(tensor.axes, traced.workload.shape(tensor), strict=True):
        shape.append(Symbol(size, ("size", axis), traced.conditions))
        traced.conditions.bound(("size", axis), 1, math.inf)
    return Tensor(shape, getattr(torch, traced.workload.example.dtype(tensor.dtype)), tensor.name)


def _params(traced: Trace) -> Iterator[Any]:
    signature, values = traced.workload.signature, traced.workload.params
    for param in signature.params:
        value = values[param.name]
        if param.kind in ("float", "int"):
            number = float(value) if param.kind == "float" else value
            yield Symbol(number, ("param", param.name), traced.conditions)
        else:
            traced.fixed[param.name] = value
            yield value
    if signature.takes_keepdims:
        yield False


class _Recorder:
    def __init__(self, kernel: triton.JITFunction, launches: list[Launch]) -> None:
        self._kernel, self._launches, self.arg_names = kernel, launches, kernel.arg_names

    def __getitem__(self, grid: tuple[Any, ...]) -> Callable[..., None]:
        if len(self._launches) == _MOST_LAUNCHES:
            raise NoTtir(f"a manifest has no loops, and it makes over {_MOST_LAUNCHES} launches")
        return lambda *arguments, **options: self._launches.append(
            Launch(self._kernel, grid, arguments, options)
        )


@contextlib.contextmanager
def _on_symbols(module: ModuleType, launches: list[Launch]) -> Iterator[None]:
    names: dict[str, Any] = {"torch": Torch(), "_torch": Torch()}
    names |= {"min": extreme("minimum"), "max": extreme("maximum")}
    names["_number"] = lambda name, value, kind: value
    names["_aligned"] = lambda call, operand, reuse: operand
    for name, value in vars(module).items():
        if isinstance(value, triton.JITFunction):
            names[name] = _Recorder(value, launches)
        elif hasattr(value, "cache_clear"):
            # A cached answer would come without the conditions that led to it.
            names[name] = value.__wrapped__
    with mock.patch.dict(vars(module), names):
        yield
