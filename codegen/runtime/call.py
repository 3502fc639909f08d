"""What a launcher works with: it allocates tensors and launches kernels through a `_Call`."""

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
import triton

from nuvecgen.codegen.host.dims import Shape
from nuvecgen.codegen.host.tile_sizes import RESIDENT_COLUMNS, WIDEST_COLUMNS
from nuvecgen.codegen.runtime.arguments import _Arguments
from nuvecgen.codegen.runtime.declaration import _Declaration, _Launcher
from nuvecgen.codegen.runtime.interpreter import _interpret
from nuvecgen.codegen.runtime.replay import _Action, _remember, _Replay, _replay
from nuvecgen.codegen.runtime.tensors import (
    _IS_INTERPRETED,
    _check_runnable,
    _is_lazy,
    _Results,
    _Tensors,
)
from nuvecgen.codegen.runtime.tiling import _Tiling

_LAUNCH_OPTIONS = ("num_warps", "num_stages", "enable_fp_fusion")
_USUAL: _Tiling = {"enable_fp_fusion": True, "RAGGED": False}
# A kernel that can take rows in pieces takes them whole, unless it is told otherwise.
_WHOLE_ROWS: _Tiling = {"SPLITS": False, "JOINS": False, "pieces": 1, "width": 1}


class _DoesNotFit(Exception):
    """A row above the usual limit would spill out of the registers."""


class _Call(_Arguments):
    def __init__(self, op: _Declaration, inputs: Sequence[Any], params: dict[str, Any]) -> None:
        super().__init__(op, inputs, params)
        self.arguments: Sequence[Any] = ()
        """The params as the caller gave them."""
        self.views: Sequence[tuple[str, str, Mapping[str, Any]]] = ()
        self.stride: dict[str, Any] = {}
        self.results = (*op.outputs, *self.overload.statistics)
        self.kept = [(op.inputs + self.results).index(name) for name in self.overload.saved]
        self.active = [None if name in self.overload.constant else name for name in op.inputs]
        self.blanks: dict[str, tuple[Shape, torch.dtype, list[int]]] = {}
        self.replays: dict[tuple[Any, ...], _Replay | None] = {}
        self.steps: list[_Action] | None = None
        self.tries_wide_rows = True

    def blank(self, name: str) -> tuple[Shape, torch.dtype, list[int]]:
        """A tensor's shape and dtype, and the axes along which it was broadcast."""
        if name not in self.blanks:
            axes = self.stretched_axes(name) if name in self.shapes else []
            self.blanks[name] = self.own_shape(name), self.dtype_of(name), axes
        return self.blanks[name]

    def allocated(self, shape: Shape, dtype: torch.dtype, is_zeroed: bool = False) -> Any:
        allocate = torch.zeros if is_zeroed else torch.empty
        return self.do(functools.partial(allocate, size=shape, dtype=dtype, device=self.device))

    def empty(self, name: str, is_zeroed: bool = False) -> Any:
        shape, dtype, _ = self.blank(name)
        return self.allocated(shape, dtype, is_zeroed)

    def destination(self, name: str, given: torch.Tensor | None) -> Any:
        return self.empty(name) if given is None else given

    def scratch(
        self, size: int, dtype: str = "real", is_zeroed: bool = False, reuse: Any = None
    ) -> Any:
        """`reuse` is a buffer that has served its turn by the time that this one is written."""
        if reuse is not None and reuse.numel() >= size:
            return reuse
        return self.allocated((size,), self.dtype.get(dtype) or getattr(torch, dtype), is_zeroed)

    def empty_gradient(self, name: str) -> Any:
        """The gradient of a broadcast input is made at full size and precision, and then summed."""
        shape, dtype, axes = self.blank(name)
        if axes:
            wide = self.dtype["real"]
            shape, dtype = self.shape(name), wide.to_complex() if dtype.is_complex else wide
        return self.allocated(shape, dtype)

    def unstretch(self, name: str, gradient: torch.Tensor | None) -> Any:
        shape, dtype, axes = self.blank(name)
        if gradient is None or not axes:
            return gradient
        return self.do(lambda full: full.sum(axes).reshape(shape).to(dtype), gradient)

    def can_share(self, first: str, second: str, wanted: Collection[str]) -> bool:
        """Whether one tensor can be both of two equal gradients, as in PyTorch's own addition."""
        return first in wanted and second in wanted and self.blank(first) == self.blank(second)

    def laid_out(self, tensors: Mapping[str, torch.Tensor | None], peel: bool = False) -> "_Call":
        """A copy that also has these tensors' strides, and the sizes that follow from them."""
        call, like = copy.copy(self), self.op.like
        call.size, call.merged = dict(self.size), {}
        layouts = {n: (like(n), t.shape, t.stride()) for n, t in tensors.items() if t is not None}
        call.stride = dict.fromkeys(tensors) | call.strides(layouts, peel)
        return call

    def is_ragged(self, rows: int, cols: int, *tensors: torch.Tensor | None) -> bool:
        """Whether long rows lie end to end in memory, and so start anywhere within a vector."""
        if cols % 16 == 0 or cols < 4096 or self.is_permuted or self.is_crossed:
            return False
        present = [tensor for tensor in tensors if tensor is not None]
        moving = (tensor for tensor in present if any(tensor.stride()))
        is_packed = all(t.is_contiguous() and t.numel() == rows * cols for t in moving)
        return is_packed and all(tensor.data_ptr() % 16 == 0 for tensor in present)

    def widest_row(self, cols: int) -> int:
        """Only a loop realigns a row that ends within a vector, and float64 takes two registers."""
        is_single = self.dtype["real"] == torch.float32
        is_worth_trying = self.tries_wide_rows and is_single and cols % 16 == 0
        return WIDEST_COLUMNS if is_worth_trying else RESIDENT_COLUMNS

    def do(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """All that a launcher does to tensors goes through here or `launch`, to be replayed."""
        result = function(*arguments)
        if self.steps is not None:
            self.steps.append((function, arguments, result))
        return result

    def launch(self, kernel: Any, tiling: _Tiling, tensors: _Tensors, /, **given: Any) -> None:
        """After its tensors, a kernel's parameters are filled by name: from `given`, from the
        tiling, or else by `argument`."""
        grid, arguments, options = self.filled_in(kernel, tiling | given, tensors)
        if _IS_INTERPRETED:
            self.do(functools.partial(_interpret, kernel, grid, options), *arguments)
            return
        try:
            variant = kernel[grid](*arguments, **options)
        except triton.OutOfResources:
            # The tiling's estimate of shared memory fell short on this GPU.
            if tiling.get("num_stages", 1) > 1:
                smaller = {"num_stages": tiling["num_stages"] - 1}
            elif tiling.get("DEPTH", 16) > 16:
                smaller = {"DEPTH": tiling["DEPTH"] // 2}
            else:
                raise
            self.launch(kernel, tiling | smaller, tensors, **given)
            return
        assert self.steps is not None
        if isinstance(variant, triton.compiler.CompiledKernel):
            # A replay goes straight to the variant that Triton compiled or found here.
            self.steps.append((variant[(*grid, 1, 1)[:3]], arguments, None))
        else:
            self.steps.append((functools.partial(kernel[grid], **options), arguments, None))

    def launch_if_fits(
        self, kernel: Any, tiling: _Tiling, tensors: _Tensors, /, **given: Any
    ) -> None:
        """Spills would cost more than the second read that a wide row in registers saves."""
        if tiling["cols"] > RESIDENT_COLUMNS and not _IS_INTERPRETED:
            grid, arguments, options = self.filled_in(kernel, tiling | given, tensors)
            try:
                variant = kernel.run(*arguments, grid=grid, warmup=True, **options)
                # Triton counts spills when it loads a kernel, as it does for a grid.
                variant[(1, 1, 1)]
            except triton.OutOfResources:
                raise _DoesNotFit from None
            if variant.n_spills:
                raise _DoesNotFit
        self.launch(kernel, tiling, tensors, **given)

    def filled_in(
        self, kernel: Any, given: _Tiling, tensors: _Tensors
    ) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """A launch's grid, arguments and options."""
        named = _USUAL | _WHOLE_ROWS | given
        names = kernel.arg_names[len(tensors) :]
        arguments = (*tensors, *(named[n] if n in named else self.argument(n) for n in names))
        if not _IS_INTERPRETED and triton.__version__.startswith("3.6."):
            arguments = tuple(map(_ending_in_one, arguments))
        return named["grid"], arguments, {n: named[n] for n in _LAUNCH_OPTIONS if n in named}

    def argument(self, name: str) -> Any:
        """`COMPUTE`, a tensor's strides, the sizes of a group's axes, a param or a size."""
        stem, _, suffix = name.rpartition("_")
        if name == "COMPUTE":
            return self.tl_dtype["real"]
        if suffix == "strides":
            return self.stride[stem]
        if suffix == "axes":
            return self.merged["..." if stem == "batch" else stem]
        return self.params[name] if name in self.params else self.size[name]

    def run(self, launcher: _Launcher, options: tuple[Any, ...], tensors: _Tensors) -> _Results:
        """Runs the launcher until a layout repeats, and from then on replays what it did."""
        if self.is_gpu and self.device.index != torch.cuda.current_device():
            with torch.cuda.device(self.device):
                return self.run(launcher, options, tensors)
        # With the call's own facts, these are all that Triton specializes a kernel on.
        facts = [t if t is None else (t.stride(), t.data_ptr() % 16, _is_lazy(t)) for t in tensors]
        target = _IS_INTERPRETED or triton.runtime.driver.active.get_current_device()
        key = (launcher, options, target, *facts)
        if replay := self.replays.get(key):
            return replay(tensors)
        call = copy.copy(self)
        call.steps = []
        # A tensor that is passed twice may be two tensors next time.
        own: list[torch.Tensor | None] = []
        for t in tensors:
            own.append(t.detach() if t is not None and any(t is u for u in own) else t)
        eager = [call.do(torch.clone, t) if t is not None and _is_lazy(t) else t for t in own]
        prepared = len(call.steps)
        try:
            results = launcher(call, *options, *eager)
        except _DoesNotFit:
            # That was its first launch, so it has only allocated.
            del call.steps[prepared:]
            call.tries_wide_rows = False
            results = launcher(call, *options, *eager)
        # Many calls never repeat, such as those with a new seed, so the first prepares nothing.
        replay = _replay(own, call.steps, results) if key in self.replays else None
        _remember(self.replays, key, replay)
        return results

    def saved(self, inputs: _Tensors, results: _Tensors) -> Iterable[Any]:
        return map((*inputs, *results).__getitem__, self.kept)

    def zeros_for_none(
        self, names: Sequence[str], tensors: Iterable[Any], wanted: Collection[str | None]
    ) -> list[Any]:
        """Autograd takes None for a broken graph, where a derivative is simply zero."""
        return [
            self.empty(self.op.like(name)).zero_() if t is None and name in wanted else t
            for name, t in zip(names, tensors, strict=True)
        ]


def _ending_in_one(argument: Any) -> Any:
    """Inside a loop, Triton 3.6 forgets a 1 in a nested tuple, unless a constant follows it."""
    is_nested = type(argument) is tuple and any(type(part) is tuple for part in argument)
    return (*argument, 1) if is_nested else argument


def _checked(
    op: _Declaration, inputs: Sequence[Any], params: Sequence[Any], is_plain: bool = True
) -> tuple[_Call, Sequence[Any]]:
    """The call and its tensors. Plain ones are checked once for each shape, dtype and param."""
    if is_plain:
        facts = [(x.shape, x.dtype, x.device) if torch.is_tensor(x) else repr(x) for x in inputs]
        key = (*facts, repr(params))
        call = op.calls.get(key) or _remember(op.calls, key, op.prepare(op, inputs, *params))
    else:
        call = op.prepare(op, inputs, *params)
    call.arguments = params
    if not call.is_gpu:
        _check_runnable(call.first, call.device)
    return call, call.tensors(inputs) if call.has_numbers else inputs


def _traced(op: _Declaration, operands: Sequence[Any], params: Sequence[Any]) -> _Call:
    """The call whose operands start with these inputs, which may be a tracer's or a transform's."""
    return _checked(op, operands[: len(op.inputs)], params, is_plain=False)[0]


def _launch(call: _Call, mode: str, wanted: tuple[str, ...], tensors: _Tensors) -> _Results:
    """Gives the wanted results. After a VJP's operands may come those of the forward pass."""
    op, overload = call.op, call.overload
    if mode == "forward":
        return call.run(overload.forward, (len(wanted) > len(op.outputs),), tensors)[: len(wanted)]
    (names, targets), count = op.modes[mode], len(op.inputs)
    if mode == "vjp":
        inputs, earlier = tensors[:count], tensors[len(names) :]
        if not earlier and not {*overload.saved} <= {*op.inputs}:
            earlier = call.run(overload.forward, (True,), inputs)
        tensors = (*call.saved(inputs, earlier), *tensors[count : len(names)])
    results = [*call.run(getattr(overload, mode), () if mode == "jvp" else (wanted,), tensors)]
    # Equal gradients come as one tensor, which only autograd knows how to share.
    for at, result in enumerate(results):
        if result is not None and any(result is other for other in results[:at]):
            results[at] = result.clone()
    return tuple(results[targets.index(name)] for name in wanted)
