"""What PyTorch's tensors are, and who is watching them."""

import numbers
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from nuvecgen.codegen.host.private_torch import _PrivateTorch

_Tensors = Sequence[torch.Tensor | None]
# An entry is None where a tensor is absent, or a derivative is zero or not wanted.
_Results = tuple[Any, ...]

_NUMBERS = (numbers.Complex, torch.SymInt, torch.SymFloat)
_PRIVATE = _PrivateTorch(torch)
_IS_INTERPRETED: bool = triton.knobs.runtime.interpret


def _has_stand_in() -> bool:
    """A driver that stands in for a GPU compiles kernels and runs none, so it takes any tensor."""
    try:
        return not type(triton.runtime.driver.active).__module__.startswith("triton.backends")
    except RuntimeError:
        return False


def _check_runnable(name: str, device: torch.device) -> None:
    if not (_IS_INTERPRETED or device.type in ("cuda", "meta") or _has_stand_in()):
        raise ValueError(
            f"`{name}` is on {device}, not on a GPU. To run without a GPU, set TRITON_INTERPRET=1 "
            "in the environment before Python starts."
        )


def _kind(dtype: torch.dtype) -> str:
    if dtype.is_floating_point or dtype.is_complex:
        return "complex" if dtype.is_complex else "float"
    return "bool" if dtype == torch.bool else "int"


def _tl_dtype(dtype: torch.dtype) -> tl.dtype:
    name = str(dtype.to_real()).removeprefix("torch.").replace("bool", "int1")
    return getattr(tl, name.replace("_e4m3fn", "e4nv").replace("_e5m2", "e5"))


def _parts(tensor: torch.Tensor | None) -> torch.Tensor | None:
    return tensor if tensor is None else torch.view_as_real(tensor)


def _is_lazy(tensor: torch.Tensor) -> bool:
    """PyTorch can negate, conjugate or zero a tensor in name only, which a kernel would not see."""
    return tensor.is_neg() or tensor.is_conj() or _PRIVATE.is_zero_tensor(tensor)


def _is_sharded(operands: Sequence[Any]) -> bool:
    return any(isinstance(x, torch.Tensor) and hasattr(x, "placements") for x in operands)


def _is_followed(operands: Sequence[Any]) -> bool:
    """Whether a transform or a DTensor must see plain functions of these, which write nothing."""
    return _PRIVATE.is_transformed() or _PRIVATE.has_duals() or _is_sharded(operands)


def _needs_gradient(tensors: _Tensors) -> bool:
    return torch.is_grad_enabled() and _PRIVATE.any_requires_grad(*tensors)


def _is_plain(operands: Sequence[Any]) -> bool:
    """Whether kernels can be launched on these at once, with nothing that needs to see it."""
    if torch.compiler.is_compiling() or _PRIVATE.is_transformed():
        return False
    for x in operands:
        if type(x) is torch.Tensor or type(x) is torch.nn.Parameter:
            if not _PRIVATE.has_storage(x) or (x.is_meta and not _has_stand_in()):
                return False
        elif isinstance(x, torch.Tensor):
            return False
    if _PRIVATE.has_dispatch_modes() or _PRIVATE.is_jit_tracing():
        return False
    return not _PRIVATE.is_dispatching(torch.DispatchKey.PreDispatch)
