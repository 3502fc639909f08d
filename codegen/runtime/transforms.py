"""The op and its derivatives as functions of their operands alone, which `torch.func` needs."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from nuvecgen.codegen.runtime.call import _Call, _launch
from nuvecgen.codegen.runtime.declaration import _Names
from nuvecgen.codegen.runtime.tensors import _PRIVATE, _is_plain, _Results, _Tensors
from nuvecgen.codegen.runtime.vmap import _Mapped, _mapped


def _run(call: _Call, mode: str, wanted: _Names, tensors: _Tensors) -> _Results:
    """Launches, through an operator if a tracer, a mode or a subclass has to see it."""
    if _is_plain(tensors):
        return _launch(call, mode, wanted, tensors)
    # `is_grads_batched` and `vectorize=True` use a vmap that is older than `torch.func`.
    batched = [t is not None and _PRIVATE.is_legacy_batched(t) for t in tensors]
    if any(batched):
        pairs: list[tuple[Any, int | None]] = [
            (_PRIVATE.remove_legacy_batch_dim(t, 1, 0, 0), 0) if is_batched else (t, None)
            for t, is_batched in zip(tensors, batched, strict=True)
        ]
        info = SimpleNamespace(batch_size=len(pairs[batched.index(True)][0]), randomness="same")
        results = zip(*_mapped(_Step.apply, info, call, mode, wanted, pairs), strict=True)
        return tuple(
            t if t is None else _PRIVATE.add_legacy_batch_dim(t, at, 1) for t, at in results
        )
    with _PRIVATE.below_autograd():
        params = call.op.for_operator(call.arguments)
        return tuple(call.op.launch_operator(mode, " ".join(wanted), tensors, *params))


def _derivative(
    call: _Call,
    mode: str,
    needed: Iterable[Any],
    *tensors: Any,
    fill: bool = True,
    tripwire: torch.Tensor | None = None,
) -> _Results:
    """A result for each of the mode's targets. `fill` gives zeros where a derivative is zero."""
    targets, found = call.op.modes[mode][1], {}
    asked = itertools.compress(targets, needed)
    wanted = tuple(name for name in asked if call.op.like(name) not in call.overload.constant)
    if wanted and getattr(call.overload, mode):
        apply = _Step.apply if tripwire is None else functools.partial(_Second.apply, tripwire)
        found = dict(zip(wanted, apply(call, mode, wanted, *tensors), strict=True))
    return tuple(call.zeros_for_none(targets, map(found.get, targets), wanted if fill else ()))


class _Step(torch.autograd.Function):
    """The op, or a first derivative."""

    @staticmethod
    def forward(call: _Call, mode: str, wanted: _Names, *tensors: Any) -> _Results:
        return _run(call, mode, wanted, tensors)

    @staticmethod
    def vmap(
        info: Any, axes: Any, call: _Call, mode: str, wanted: _Names, *tensors: Any
    ) -> _Mapped:
        pairs = list(zip(tensors, axes[3:], strict=True))
        return _mapped(_Step.apply, info, call, mode, wanted, pairs)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.call, ctx.mode, ctx.wanted, *tensors = inputs
        ctx.set_materialize_grads(False)
        if ctx.call.op.is_differentiable:
            ctx.save_for_backward(*tensors)
            ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> _Results:
        needed, held = ctx.needs_input_grad[3:], ctx.saved_tensors
        if ctx.mode == "forward":
            return None, None, None, *_derivative(ctx.call, "vjp", needed, *held, *seeds)
        gradients = _gradients(ctx, f"{ctx.mode}_vjp", needed, _behind_tripwire(ctx, held), seeds)
        return None, None, None, *gradients, *[None] * (len(held) - len(gradients))

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> _Results:
        # PyTorch turns forward mode off here, which would hide a second derivative.
        with _PRIVATE.forward_mode(True):
            held = [t if t is None else _PRIVATE.unpack_dual(t, 0)[0] for t in ctx.saved_tensors]
            if ctx.mode == "forward":
                return _derivative(ctx.call, "jvp", ctx.call.op.outputs, *held, *tangents[3:])
            return _tangents(ctx, f"{ctx.mode}_jvp", _behind_tripwire(ctx, held), tangents[3:])


class _Second(torch.autograd.Function):
    """Differentiable in its seeds, in which it is linear: `functional.hvp` relies on that.

    The other tensors arrive detached, and `tripwire` stands for them.
    """

    @staticmethod
    def forward(tripwire: Any, call: _Call, mode: str, wanted: _Names, *tensors: Any) -> _Results:
        return _run(call, mode, wanted, tensors)

    @staticmethod
    def vmap(info: Any, axes: Any, *arguments: Any) -> _Mapped:
        tripwire, call, mode, wanted, *tensors = arguments
        pairs = list(zip(tensors, axes[4:], strict=True))
        return _mapped(functools.partial(_Second.apply, tripwire), info, call, mode, wanted, pairs)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        tripwire, ctx.call, ctx.mode, ctx.wanted, *tensors = inputs
        count = len(ctx.call.op.modes[ctx.mode[:3]][0])
        ctx.skipped = 4 + count
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(tripwire, *tensors[:count])
        ctx.save_for_forward(tripwire, *tensors[:count])

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> _Results:
        transposed = ctx.mode[:4] + ("jvp" if ctx.mode.endswith("vjp") else "vjp")
        needed = ctx.needs_input_grad[ctx.skipped :]
        return *[None] * ctx.skipped, *_gradients(ctx, transposed, needed, ctx.saved_tensors, seeds)

    @staticmethod
    def jvp(ctx: Any, *seeds: Any) -> _Results:
        return _tangents(ctx, ctx.mode, ctx.saved_tensors, seeds[ctx.skipped :])


class _Tripwire(torch.autograd.Function):
    """Depends on some tensors, and refuses a derivative in them, which would silently be zero."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*tensors: Any) -> torch.Tensor:
        return torch.empty(0)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> NoReturn:
        raise RuntimeError("These kernels have no third derivative.")

    jvp = backward


def _behind_tripwire(ctx: Any, tensors: _Tensors) -> _Results:
    """What the forward pass saved is only a cache: derivatives go to the inputs it came from."""
    if ctx.call.op.order < 2:
        raise RuntimeError("For a second derivative, build this op with `--order 2`.")
    operands = tensors[: len(ctx.call.op.modes[ctx.mode][0])]
    return _Tripwire.apply(*operands), *(t if t is None else t.detach() for t in operands)


def _gradients(
    ctx: Any, mode: str, needed: Sequence[bool], held: _Tensors, seeds: _Tensors
) -> _Results:
    """From a seed for each result that a step gave, a gradient for each of its operands."""
    given = dict(zip(ctx.wanted, seeds, strict=True))
    cotangents = map(given.get, ctx.call.op.modes[ctx.mode][1])
    return _derivative(ctx.call, mode, needed, *held[1:], *cotangents, tripwire=held[0])


def _tangents(ctx: Any, mode: str, held: _Tensors, seeds: _Tensors) -> _Results:
    """From a seed for each operand of a step, a tangent for each result that it gave."""
    needed = [name in ctx.wanted for name in ctx.call.op.modes[ctx.mode][1]]
    tensors = (*held[1:], *seeds)[: len(ctx.call.op.modes[mode][0])]
    tangents = _derivative(ctx.call, mode, needed, *tensors, tripwire=held[0])
    return tuple(itertools.compress(tangents, needed))
