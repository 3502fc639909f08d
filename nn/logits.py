"""The `logits` of a model whose loss did not need them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_map_only

# What Accelerate, DDP and FSDP ask of every output, and what they do to it.
_PROPERTIES = ("shape", "dtype", "device", "ndim", "layout", "requires_grad", "grad_fn", "_base")
_DESCRIBING = (
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES),
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.is_floating_point, torch.is_floating_point),
    *(Tensor.__len__, Tensor.register_hook),
)
_COPYING = (Tensor.float, Tensor.clone)


def capped(logits: Tensor, softcap: float) -> Tensor:
    return torch.tanh(logits / softcap) * softcap if softcap else logits


class _Linked(torch.autograd.Function):
    """The result of `make`, with the gradient of `function(*inputs)`, which runs only for that."""

    @staticmethod
    def forward(ctx: Any, make: Callable[[], Tensor], function: Any, *inputs: Tensor) -> Tensor:
        ctx.function, ctx.inputs = function, inputs if function else ()
        return make()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.function is None:
            return None, None, gradient
        return None, None, *torch.func.vjp(ctx.function, *ctx.inputs)[1](gradient)


_link: Callable[..., Tensor] = _Linked.apply


class DeferredLogits(Tensor):
    """Takes no memory until it is first used. Gradients pass through it as through real logits."""

    _compute: Callable[[], Tensor]
    _value: Tensor | None

    @classmethod
    def of(cls, hidden: Tensor, weight: Tensor, dtype: torch.dtype, softcap: float) -> Tensor:
        # An update through `.data` leaves the version as it was, but shows in any column.
        version, column = weight._version, weight.detach()[:, 0].clone()

        def head(hidden: Tensor, weight: Tensor) -> Tensor:
            with torch.autocast("cpu" if hidden.is_meta else hidden.device.type, enabled=False):
                return capped(functional.linear(hidden.to(dtype), weight.to(dtype)), softcap)

        def compute() -> Tensor:
            is_kept = weight.untyped_storage().size() and weight._version == version
            if not (is_kept and torch.allclose(weight[:, 0], column, 0, 0, equal_nan=True)):
                raise RuntimeError(
                    "These logits are computed when first used, and the head's weight has since "
                    "been updated or resharded. Use them earlier, or patch with head=False."
                )
            return head(hidden, weight).detach()

        blank = cls._blank((*hidden.shape[:-1], len(weight)), dtype, hidden.device, compute)
        return _link(lambda: blank, head, hidden, weight)

    @classmethod
    def _blank(
        cls, shape: tuple[int, ...], dtype: Any, device: Any, compute: Callable[[], Tensor]
    ) -> Tensor:
        # Code that gets past __torch_function__ reads NaN, and never a plausible number.
        nans = torch.full((), torch.nan, dtype=dtype, device=device).expand(shape)
        blank = Tensor._make_subclass(cls, nans)
        blank._compute, blank._value = compute, None
        return blank

    def _computed(self) -> Tensor:
        if self._value is None:
            with torch.inference_mode(False), torch.enable_grad():
                self._value = _link(self._compute, None, self)
        return self._value

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.retain_grad:
            raise RuntimeError(
                "The fused loss does not pass through these logits, so their `grad` would lack "
                "its gradient. Patch with head=False."
            )
        if args and isinstance(first := args[0], cls) and first._value is None:
            if func in _DESCRIBING:
                with torch._C.DisableTorchFunctionSubclass():
                    return func(*args, **kwargs or {})
            if func in _COPYING and len(args) == 1 and not kwargs:
                dtype = torch.float32 if func is Tensor.float else first.dtype
                compute = first._compute
                copy = cls._blank(first.shape, dtype, first.device, lambda: compute().to(dtype))
                return _link(lambda: copy, None, first)
        args, kwargs = tree_map_only(cls, cls._computed, (args, kwargs or {}))
        return func(*args, **kwargs)
