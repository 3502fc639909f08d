"""The op under plain autograd, where it can keep what the VJP would otherwise compute again."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from nuvecgen.codegen.runtime.call import _Call
from nuvecgen.codegen.runtime.tensors import _PRIVATE, _is_plain, _Results
from nuvecgen.codegen.runtime.transforms import _derivative, _run


class _Saving(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, is_plain: bool, *inputs: Any) -> _Results:
        if is_plain:
            results = call.run(call.overload.forward, (True,), inputs)
        else:
            results = _run(call, "forward", call.results, inputs)
            ctx.save_for_forward(*inputs)
        ctx.call, ctx.is_plain = call, is_plain
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*call.saved(inputs, results))
        return results[: len(call.op.outputs)]

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> _Results:
        call: _Call = ctx.call
        inputs, needed = call.op.inputs, ctx.needs_input_grad[2:]
        is_final = not (torch.is_grad_enabled() or _PRIVATE.has_duals())
        if ctx.is_plain and is_final and call.overload.vjp and _is_plain(seeds):
            wanted = tuple(itertools.compress(call.active, needed))
            gradients = call.run(call.overload.vjp, (wanted,), ctx.saved_tensors + seeds)
            return None, None, *call.zeros_for_none(inputs, gradients, wanted)
        # Of an input that was not saved, only the shape and dtype matter.
        known = {n: call.allocated((), call.dtype_of(n)).expand(s) for n, s in call.shapes.items()}
        known.update(zip(call.overload.saved, ctx.saved_tensors, strict=True))
        results = () if known.keys() <= {*inputs} else map(known.get, call.results)
        tensors = (*map(known.get, inputs), *seeds, *results)
        return None, None, *_derivative(call, "vjp", needed, *tensors)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> _Results:
        return _derivative(ctx.call, "jvp", ctx.call.op.outputs, *ctx.saved_tensors, *tangents[2:])


# `_Saving.apply`, less its preparations for `torch.func`.
_apply_plainly: Callable[..., _Results] = super(torch.autograd.Function, _Saving).apply
